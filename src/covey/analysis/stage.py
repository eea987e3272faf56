"""One environment, with one set of settings, in which several policies play the same episodes."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from covey.envs.source import Environment
from covey.play.evaluate import Evaluator
from covey.play.opening import Dotted, Opened, is_run, open_beside, open_for_play
from covey.play.result import Result
from covey.statistics import Estimate, mean, total
from covey.studies.seeds import each_run, holds_seeds, seeds_to_pool
from covey.system.keys import Purpose


def lead(ahead: tuple[Result, np.ndarray], behind: tuple[Result, np.ndarray]) -> Estimate | None:
    """By how much the first outscores the second, episode by episode. None if they share none."""
    ours, theirs = (np.ma.masked_invalid(scores) for _, scores in (ahead, behind))
    if not (gaps := (ours.mean(0) - theirs.mean(0)).compressed()).size:
        return None
    paired = mean(gaps, max(ahead[0].independent, behind[0].independent))
    signed = (ahead[0], ours), (behind[0], -theirs)
    seeds = [mean(scores.mean(1).compressed()) for result, scores in signed if result.are_seeds]
    return total(seeds, paired).moved_to(paired.value) if seeds else paired


def open_stage(policies: Sequence[str], env: Environment | None, settings: Dotted | None) -> Opened:
    """The first run's environment and settings, unless others are given."""
    first = next(filter(is_run, policies), policies[0])
    return open_for_play(each_run(first)[0], env, settings)


def play_on(stage: Opened, policy: str, episodes: int, seed: int, sample: bool) -> Result:
    are_seeds, played = is_run(policy) and holds_seeds(policy), []
    with ExitStack() as stack:
        evaluator: Evaluator | None = None
        for name in seeds_to_pool(policy) if are_seeds else [policy]:
            opened = open_beside(stage, name)
            # Seeds share a compiled program. A Python environment may remember its past.
            if not (evaluator and stage.source.compiled):
                stack.close()
                evaluator = stack.enter_context(opened.evaluator(episodes))
            played.append(evaluator.play(opened.policy.policies, seed, Purpose.EVALUATE, sample))
    return Result(played, are_seeds)

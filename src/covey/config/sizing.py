"""Lowers the defaults of a run in a large environment, so that it fits and takes minutes."""

from covey.config.file import RunSettings
from covey.config.memory import fit_replay, halved, rows_that_fit
from covey.envs.source import Source
from covey.settings.text import Table
from covey.types import EnvSpec
from covey.workers import cluster

RUN_SECONDS, EVALUATION_SECONDS, UNKNOWN_EPISODE, FEWEST_STEPS = 600, 10, 500, 10_000
WORK_OF_AN_AGENT, USUAL_WORK = 64, 1000  # in numbers observed at a step
AGENTS_AT_ONCE, COPIES_OF_A_CROWD, FEWEST_COPIES = 1024, 8, 2


def fit_run(
    source: Source, read: EnvSpec, steps: int, run: RunSettings, cores: int, from_data: bool
) -> Table:
    """Returns the steps and `run.*` sizes that fit. `read` is the spec as the run reads it.

    Time goes by a rough cost and not by a clock, so that one command always makes one config.
    """
    spec, rows = source.spec, rows_that_fit(read)
    copies = halved(run.num_envs, rows // run.rollout_length, FEWEST_COPIES)
    numbers = sum(group.size * group.observation_size for group in spec.groups)
    # The networks take the time, unless Python steps the environment for training.
    most_steps = steps * USUAL_WORK // (numbers + WORK_OF_AN_AGENT * len(spec.agents))
    if source.compiled:
        # A large team gets fewer steps, which must still bring enough updates.
        copies = halved(copies, AGENTS_AT_ONCE // len(spec.agents), COPIES_OF_A_CROWD)
        episodes = halved(run.eval_episodes, rows, FEWEST_COPIES)  # they are played side by side
    else:
        agent_seconds = 5e-4 if spec.images else 5e-6 if source.recipe.steps_at_once else 1e-4
        step_seconds = agent_seconds * len(spec.agents) + 1e-8 * numbers
        most_steps = most_steps if from_data else int(RUN_SECONDS / step_seconds)
        episode_seconds = step_seconds * (spec.max_steps or UNKNOWN_EPISODE)
        episodes = halved(run.eval_episodes, int(EVALUATION_SECONDS / episode_seconds), 2)
    workers = run.workers if cluster.in_use() else min(run.workers, cores)
    sizes = {"num_envs": copies, "workers": workers, "eval_episodes": episodes}
    return {"steps": halved(steps, most_steps, FEWEST_STEPS), "run": sizes}


def fit_workers(source: Source, run: RunSettings) -> Table:
    """Gives every worker a copy, or on a cluster two: it steps one while the other travels."""
    if fixed := source.recipe.fixed_copies:
        return {"num_envs": fixed * max(run.workers, 1)}
    fewest = 0 if source.compiled else run.workers * (2 if cluster.in_use() else 1)
    return {"num_envs": fewest} if fewest > run.num_envs else {}


def fit_algo(read: EnvSpec, algo: Table, steps: int) -> Table:
    if "replay_size" not in algo:
        return {}
    return fit_replay(read, algo) | {"warmup": min(algo["warmup"], steps // 10)}


def fit_minibatches(algo: Table, run: RunSettings) -> Table:
    """Allows no more minibatches than copies, since sequences can't be cut."""
    copies = run.num_envs // 2 if run.self_play else run.num_envs  # the pool may play the others
    if "minibatches" not in algo:
        return {}
    return {"minibatches": min(algo["minibatches"], max(copies, 1))}

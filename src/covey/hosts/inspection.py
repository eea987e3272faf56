"""Plays a Python environment at random, and notes what would break or hurt training.

`covey train` runs the quick part before it starts, and `covey check` runs all of it.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from time import perf_counter

import numpy as np

from covey.errors import InputError
from covey.hosts.adapters.base import ParallelEnv, close, unwrapped
from covey.hosts.episode import Episode
from covey.hosts.findings import Findings
from covey.hosts.recipe import RENDERING, Recipe
from covey.spaces.agents import AgentCodec
from covey.system.importing import blame
from covey.types import EnvSpec, TimeStep

QUICK_STEPS, QUICK_SECONDS = 16, 0.5  # for each of the quick part's plays
EPISODES, MOST_STEPS, MOST_SECONDS = 5, 10_000, 10.0
SEEDED_STEPS = 200
MUST_RENDER = (
    "Its images change only when it renders, so training makes it with render_mode='rgb_array'. "
    "Do the same wherever you play the policy."
)
IGNORES_SEED = (
    "reset(seed=...) is ignored: the same seed and actions gave two different episodes, so runs "
    "won't repeat. Draw all randomness from that seed."
)
ONE_PROCESS_EACH = (
    "Give each copy a process of its own: set run.workers equal to run.num_envs, as in "
    "--set run.workers=2 --set run.num_envs=2. Or keep all of a copy's state in its own object."
)


@dataclass
class Trace:
    """What one play showed, step by step, to compare with a replay."""

    steps: list[np.ndarray] = field(default_factory=list)
    pictures: set[bytes] = field(default_factory=set)

    def add(self, step: TimeStep) -> None:
        images = [image for each in (step.images or {}).values() for image in each.values()]
        self.pictures.add(b"".join(image.tobytes() for image in images))
        parts = *step.features.values(), *images, step.reward, step.acting
        self.steps.append(np.concatenate([part.ravel() for part in parts]))

    def agrees_with(self, other: "Trace") -> bool:
        pairs = zip(self.steps, other.steps, strict=False)
        return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


class Inspection:
    """Makes copies of an environment, plays them at random, and gathers `Findings`."""

    def __init__(self, recipe: Recipe, spec: EnvSpec) -> None:
        self._recipe, self._codec = recipe, AgentCodec(spec)
        self._found = Findings()
        self._envs: list[ParallelEnv] = []
        self._most_steps, self._share_a_process = QUICK_STEPS, False

    def open(self) -> None:
        self._envs.append(self._recipe.make())

    def run(self, share_a_process: bool, whole_episodes: bool) -> Findings:
        """Inspect the open copy. `share_a_process` says whether training puts several in one."""
        found, self._share_a_process = self._found, share_a_process
        self._most_steps = MOST_STEPS if whole_episodes else QUICK_STEPS
        try:
            first = self._record()
            if found.respawns:  # found out part-way, so a replay would differ
                first = self._record_anew()
            if self._codec.spec.images and len(first.pictures) == 1:
                first = self._try_rendering(first)
            if share_a_process and not found.faults:
                self._try_beside_another(first)
            if whole_episodes:
                self._play_whole_episodes(first)
                self._try_seeds()
        except InputError as error:
            found.faults["input"] = str(error)
        except Exception as error:
            found.faults["raised"] = f"The environment raised {blame(error)}."
        for name in (x for x in self._codec.spec.infos if x not in found.infos):
            found.risks[f"info {name}"] = (
                f"run.infos names {name!r}, which no step's infos had in a short random play. "
                "It counts as 0 wherever it is missing."
            )
        found.conclude(whole_episodes)
        return found

    def close(self) -> None:
        while self._envs:
            close(self._envs.pop())

    def _renew(self) -> None:
        self.close()
        self.open()

    def _try_rendering(self, still: Trace) -> Trace:
        """Some environments, such as pistonball, draw what agents see only when they render."""
        plain = self._recipe
        offered = getattr(self._envs[0], "metadata", {}).get("render_modes", ())
        if "rgb_array" not in offered or getattr(self._envs[0], "render_mode", None):
            return still
        self.close()
        self._recipe = replace(plain, arguments=RENDERING | plain.arguments)
        drawn = None
        with suppress(Exception):  # rendering was only covey's idea, so its failure is no fault
            self.open()
            drawn = self._record()
        if drawn and len(drawn.pictures) > 1:
            self._found.must_render = True
            return drawn
        if not drawn or "render_mode" in plain.arguments:
            self._found.risks["still"] = (
                "Its images didn't change as random actions were taken. If it draws them only "
                "when it renders, make it with render_mode='rgb_array'."
            )
        self._recipe = plain
        self._renew()
        return still

    def _try_beside_another(self, alone: Trace) -> None:
        """If a new copy repeats the play alone, but not beside a second copy, they share state.

        The copies are new, since an episode may depend a little on the one before.
        """
        self._renew()
        try:
            self.open()
        except InputError as error:
            told = f"A second copy can't be made in the same process. {error}"
            raise InputError(f"{told.rstrip('.')}. {ONE_PROCESS_EACH}") from None
        env, other = self._envs
        beside = self._play(other, seed=1, action_seed=1)

        def step_the_other() -> None:
            with _own_generators(1):  # copies may share the global generators without harm
                next(beside, None)

        shared = unwrapped(env) is unwrapped(other)
        try:
            shared = shared or not alone.agrees_with(self._record(step_the_other))
        except Exception:
            shared = True  # unless it fails alone too, just below
        if shared and (env is other or alone.agrees_with(self._record_anew())):
            self._found.faults = {
                "shared": "Two copies in one process disturb each other: stepping one changed "
                f"what the other saw. {ONE_PROCESS_EACH}"
            }
        elif shared:
            self._found.risks["seed"] = (
                f"{IGNORES_SEED} Until then, covey can't tell whether copies in one process "
                "disturb each other. If they share a simulator, set run.workers to run.num_envs."
            )

    def _play_whole_episodes(self, first: Trace) -> None:
        found, spent = self._found, 0.0
        if not first.agrees_with(self._record_anew(global_seed=1)):
            found.risks.setdefault("seed", IGNORES_SEED)
        for seed in range(EPISODES):
            play = self._play(self._envs[0], seed, action_seed=seed)
            next(play)  # however slow reset() is, it isn't the episode's time
            started = perf_counter()
            for steps, step in enumerate(play, 1):
                if step.last.all():
                    found.lengths.append(steps)
                elif steps == MOST_STEPS or spent + perf_counter() - started > MOST_SECONDS:
                    found.stopped_early(steps, at_limit=steps == MOST_STEPS)
                    return
            spent += perf_counter() - started

    def _try_seeds(self) -> None:
        """Count the different episodes that several seeds give, with the same actions."""
        self._most_steps = SEEDED_STEPS
        distinct: list[Trace] = []
        for seed in range(EPISODES):
            played = self._record_anew(global_seed=seed, seed=seed)
            if not any(map(played.agrees_with, distinct)):
                distinct.append(played)
        self._found.distinct = len(distinct)

    def _record_anew(self, global_seed: int = 0, seed: int = 0) -> Trace:
        """Record in a new copy, free of earlier episodes, unless a process gets only one copy."""
        if self._share_a_process:
            self._renew()
        return self._record(global_seed=global_seed, seed=seed)

    def _record(
        self, between: Callable[[], None] = lambda: None, global_seed: int = 0, seed: int = 0
    ) -> Trace:
        """Play the start of an episode in the first copy, always with the same random actions."""
        record, started = Trace(), 0.0
        with _own_generators(global_seed):
            for step in islice(
                self._play(self._envs[0], seed, action_seed=0), self._most_steps + 1
            ):
                record.add(step)
                if len(record.steps) <= 2:  # a first step may load or compile something
                    started = perf_counter()
                elif perf_counter() - started > QUICK_SECONDS:
                    break
                between()
        return record

    def _play(self, env: ParallelEnv, seed: int, action_seed: int) -> Iterator[TimeStep]:
        found, choices = self._found, np.random.default_rng(action_seed)
        episode = Episode(env, self._codec, seed, found.respawns)
        step = found.read(episode, [])
        yield step
        while episode.alive:
            acted, actions = episode.acting, self._codec.random_actions(step, choices)
            started = perf_counter()
            episode.step(actions, 0)
            found.seconds += perf_counter() - started
            step = found.read(episode, acted)
            yield step


@contextmanager
def _own_generators(seed: int) -> Iterator[None]:
    """Seed the global generators of `random` and NumPy, and then put them back."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)

"""Steps the copies of a batched simulator together, and gives the same time steps as `Copies`."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from covey.hosts.adapters.base import ByAgent
from covey.hosts.adapters.joint import PER_AGENT_INFOS
from covey.hosts.adapters.vector import SAME_STEP, WHEN_ASKED, Outcome, Seen, Vector
from covey.hosts.copies import StepResult, next_seed
from covey.hosts.infos import mean_metrics, read_info
from covey.hosts.recipe import Recipe
from covey.hosts.rules import Rule, RulePlay
from covey.hosts.showing import as_picture, shown_metadata
from covey.hosts.state import read_sized_state
from covey.spaces.agents import EVERY_COPY, AgentCodec
from covey.spaces.batches import each_array, put
from covey.types import Actions, EnvSpec, TimeStep


class Batch:
    """Plays `count` copies of a batched simulator, which may have more.

    An episode's last observation has a row of its own, and so has the next episode's first. A
    simulator that resets in the same step shows both at once. So the second row is a pause: the
    simulator isn't stepped, and the agents of the other copies wait.
    """

    def __init__(self, recipe: Recipe, spec: EnvSpec, count: int) -> None:
        self.codec, self._count = AgentCodec(spec), count
        self._vector: Vector = recipe.make_batch(count)
        self._agents, self._copies = self._vector.possible_agents, self._vector.copies
        self._columns = np.array([self.codec.place(agent).column for agent in self._agents])

    def reset(self, seeds: Sequence[int], rules: Sequence[Rule] = ()) -> StepResult:
        """Start an episode in each copy that has a seed."""
        self._used = np.arange(self._copies) < len(seeds)
        self._alive = np.zeros((self._copies, len(self._agents)), bool)
        self._plays = [RulePlay(rules, self.codec) for _ in range(self._copies) if rules]
        self._ruled: dict[int, ByAgent] = {}  # by copy, the next actions that rules have chosen
        self._held: Actions | None = None  # the actions that were chosen before a pause
        self._random = [np.random.default_rng(seed) for seed in seeds]
        step = self.codec.blank_step(self._copies)
        if seeds:
            self._vector.reset([seed or 0 for seed in self._next_seeds(self._used)])
            self._begin(step, self._used)
        return self._result(step, np.ones(self._copies, bool), {})

    def step(self, actions: Actions, restart: bool) -> StepResult:
        """Step every copy. One whose episode is over starts another if `restart`, or else rests."""
        vector, step = self._vector, self.codec.blank_step(self._copies)
        playing = np.asarray(self._alive.any(-1))
        starting = self._used & ~playing & restart
        actions = self._with_held(self._padded(actions))
        if vector.restarts == SAME_STEP and starting.any():
            self._held, self._paused = actions, playing
            np.asarray(step.waiting)[:, self._columns] = self._alive
            self._begin(step, starting)
            return self._result(step, ~playing, {})
        metrics = {}
        if playing.any() or (starting.any() and vector.restarts != WHEN_ASKED):
            metrics = self._advance(step, vector.step(self._chosen(actions), ~playing), playing)
        if starting.any():
            if vector.restarts == WHEN_ASKED:
                vector.restart(starting, self._next_seeds(starting))
            self._begin(step, starting)
        return self._result(step, ~playing, metrics)

    def pictures(self, copies: Sequence[int]) -> list[np.ndarray | None]:
        """None for a copy that isn't drawn, or that already shows its next episode."""
        drawn = self._vector.pictures(copies)
        has_reset = np.asarray(~self._alive.any(-1)) & (self._vector.restarts == SAME_STEP)
        return [as_picture(drawn[i]) if i in drawn and not has_reset[i] else None for i in copies]

    def metadata(self) -> dict[str, Any]:
        return shown_metadata(self._vector)

    def close(self) -> None:
        self._vector.close()

    def _next_seeds(self, which: np.ndarray) -> list[int | None]:
        """A seed for each of `which` copies, or for the first if the simulator takes only one."""
        drawn = which if self._vector.seeds_each else np.arange(len(which)) == 0
        return [next_seed(self._random[i]) if x else None for i, x in enumerate(drawn)]

    def _padded(self, actions: Actions) -> Actions:
        """Add blank actions for the simulator's spare copies."""
        if spare := self._copies - self._count:
            return each_array(lambda x: np.pad(x, [(0, spare), (0, 0), (0, 0)]), actions)
        return actions

    def _with_held(self, actions: Actions) -> Actions:
        """Give the copies that have just paused the actions that they chose before the pause."""
        held, self._held = self._held, None
        if held is None:
            return actions
        paused = self._paused[:, None, None]
        return each_array(lambda old, new: np.where(paused, old, new), held, actions)

    def _chosen(self, actions: Actions) -> ByAgent:
        chosen = self.codec.read_actions(actions, EVERY_COPY, self._agents)
        for copy, ruled in self._ruled.items():
            for agent, action in ruled.items():
                put(chosen[agent], copy, action)
        return chosen

    def _begin(self, step: TimeStep, starting: np.ndarray) -> None:
        """Fill in the first rows of the `starting` copies' episodes, and leave the other rows."""
        self._alive[starting] = True
        for play in compress(self._plays, starting):
            play.reset()
        fresh = self.codec.blank_step(self._copies)
        self._write(fresh, starting, np.zeros_like(starting), stepped=False)
        each_array(lambda old, new: put(old, starting, new[starting]), step, fresh)
        self._ask_rules(starting)

    def _advance(
        self, step: TimeStep, outcome: Outcome, playing: np.ndarray
    ) -> dict[int, dict[str, float]]:
        """Fill in the rows of the copies that were `playing`, and return any episodes' metrics."""
        before = self._alive
        self._alive = before & ~(outcome.terminated | outcome.truncated)
        ended = playing & ~self._alive.any(-1)
        self._write(step, playing, ended, stepped=True)
        present = np.zeros_like(before)
        present[:, self._columns] = before & ~outcome.terminated
        self.codec.keep_present(step, present)
        step.reward[:, self._columns] = np.where(playing[:, None], outcome.reward, 0)
        for numbers in (step.infos or {}).values():
            numbers[:, self._columns] *= before
        self._ask_rules(playing & ~ended)
        vector, copies = self._vector, np.flatnonzero(ended).tolist()
        return {copy: mean_metrics(vector.joint.infos(vector.final(copy).info)) for copy in copies}

    def _write(self, step: TimeStep, which: np.ndarray, ended: np.ndarray, stepped: bool) -> None:
        """Write what `which` copies show into `step`. The other copies' rows may be filled too."""
        vector = self._vector
        if self._comes_in_arrays(vector.seen.info):
            self._write_seen(step, EVERY_COPY, vector.seen, stepped)
            which = ended & (vector.restarts == SAME_STEP)  # their last observations come apart
        for copy in np.flatnonzero(which).tolist():
            seen = vector.final(copy) if ended[copy] else vector.of(copy)
            self._write_seen(step, copy, seen, stepped)
        if step.state.size:
            step.state[:] = read_sized_state(vector, *step.state.shape)
        step.acting[:, self._columns] = self._alive

    def _comes_in_arrays(self, info: Any) -> bool:
        """Whether every copy has each info that is read, in a plain array."""
        if self._vector.seeds_each or not isinstance(info, Mapping):
            return False
        return all(
            getattr(each.get(key), "dtype", None) != "O" and np.all(each.get(f"_{key}", True))
            for each in (info, *(x for x in info.values() if isinstance(x, Mapping)))
            for key in (*PER_AGENT_INFOS, *self.codec.spec.infos)
        )

    def _write_seen(self, step: TimeStep, copy: Any, seen: Seen, stepped: bool) -> None:
        joint, outer = self._vector.joint, (self._copies,) if copy is EVERY_COPY else ()
        infos = joint.infos(seen.info, batched=bool(outer))
        for agent, observation in joint.split(seen.observation).items():
            self.codec.write_observation(step, copy, agent, observation, infos[agent] or {})
        if stepped and step.infos:
            shared = seen.info if isinstance(seen.info, Mapping) else {}
            for name, numbers in step.infos.items():
                numbers[copy] = 0
                for agent, x in read_info(name, self._agents, infos, shared, outer).items():
                    numbers[copy, self.codec.place(agent).column] = x

    def _ask_rules(self, which: np.ndarray) -> None:
        joint = self._vector.joint
        for copy, play in compress(enumerate(self._plays), which):
            observation, info = each_array(np.copy, self._vector.of(copy))
            acting = list(compress(self._agents, self._alive[copy]))
            self._ruled[copy] = play.choose(joint.split(observation), joint.infos(info), acting)

    def _result(self, step: TimeStep, first: np.ndarray, metrics: Mapping[int, dict]) -> StepResult:
        if self._plays:
            ruled = self.codec.blank_actions(self._copies)
            for copy, play in enumerate(self._plays):
                play.write(ruled, copy)
            step = step._replace(ruled=ruled)
        if self._count < self._copies:
            step, first = each_array(lambda x: x[: self._count], (step, first))
        return StepResult(step, first, [metrics.get(copy, {}) for copy in range(self._count)])

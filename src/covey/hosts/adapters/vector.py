"""Batched simulators, which step many copies in one call. Their values have the copies first."""

import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from covey.errors import InputError
from covey.hosts.adapters.base import ByAgent, unwrapped
from covey.hosts.adapters.joint import PER_AGENT_INFOS, Joint, JointAdapter, is_one_agent
from covey.hosts.episode import check_reset, check_step
from covey.hosts.showing import rendered
from covey.spaces import kinds
from covey.spaces.batches import pick, put, repeated
from covey.spaces.masks import find_mask, first_legal

# When a copy whose episode is over starts another. The values are Gymnasium's `AutoresetMode`s.
WHEN_ASKED, NEXT_STEP, SAME_STEP = "Disabled", "NextStep", "SameStep"


class Seen(NamedTuple):
    """An observation and an info, in the simulator's own form."""

    observation: Any
    info: Any


class Outcome(NamedTuple):
    """What a step gave, as arrays [copies, agents]."""

    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Vector(JointAdapter):
    """The interface through which covey steps any batched simulator."""

    copies: int
    seen: Seen  # of all copies, after the latest reset or step
    restarts = WHEN_ASKED
    seeds_each = False  # whether each copy takes a seed of its own

    def reset(self, seeds: Sequence[int]) -> None:
        raise NotImplementedError

    def restart(self, which: np.ndarray, seeds: Sequence[int | None]) -> None:
        """Start new episodes in some copies. Only what those show is then read."""
        raise NotImplementedError

    def step(self, actions: ByAgent, idle: np.ndarray) -> Outcome:
        """Step every copy. Nobody has chosen the actions of the `idle` ones."""
        raise NotImplementedError

    def final(self, copy: int) -> Seen:
        """What a copy showed as its episode ended, in the latest step."""
        return self.of(copy)

    def pictures(self, copies: Sequence[int]) -> dict[int, Any]:
        """By copy, what it draws of them. It may draw others too."""
        raise NotImplementedError

    def render(self) -> Any:
        return self.pictures([0])[0]

    def of(self, copy: int) -> Seen:
        """What one copy shows now."""
        return Seen(*pick(tuple(self.seen), copy, self.copies))

    def _outcome(self, rewards: Any, terminations: Any, truncations: Any) -> Outcome:
        return Outcome(
            self._table(rewards, "rewards"),
            self._table(terminations, "terminations").astype(bool),
            self._table(truncations, "truncations").astype(bool),
        )

    def _table(self, values: Any, what: str) -> np.ndarray:
        """An array [copies, agents], from one value for each copy, or each copy and agent."""
        shape = self.copies, len(self.possible_agents)
        # A list with an entry for each copy is read by copy, even if the agents are as many.
        is_other_list = isinstance(values, list) and len(values) != self.copies
        if isinstance(values, Mapping | tuple) or is_other_list:
            columns = list(self.joint.by_agent(values).values())
            if columns and np.ndim(columns[0]):
                values = np.stack(columns, -1)
        table = np.asarray(values)
        if table.shape not in (shape, shape[:1], (shape[0], 1)) or table.dtype == object:
            raise InputError(
                f"step() gave {what} of shape {table.shape}. They must be an array of shape "
                f"{shape[:1]}, one for each copy, or {shape}, one for each copy and agent."
            )
        return np.broadcast_to(table.reshape(self.copies, -1), shape)


class GymVector(Vector):
    """A Gymnasium `VectorEnv`, in any of its reset modes."""

    def __init__(self, env: Any) -> None:
        spaces = env.single_observation_space, env.single_action_space
        super().__init__(env, Joint(*spaces, is_one_agent(env)))
        self.copies, self.mode = int(env.num_envs), _mode_of(env)
        self._ended = np.zeros(self.copies, bool)
        # These two hold single copies. They reset any on request, so each episode gets its seed.
        holds_copies = kinds.is_a(self.unwrapped, "SyncVectorEnv", "AsyncVectorEnv")
        self.seeds_each = holds_copies and hasattr(self.unwrapped, "autoreset_mode")
        self.restarts = WHEN_ASKED if self.seeds_each else self.mode
        self._has_mask_method = self.copies_have("action_masks")
        described = self.unwrapped.get_attr("spec")[0] if holds_copies else env.spec
        self.max_cycles = getattr(described, "max_episode_steps", None)

    def reset(self, seeds: Sequence[int]) -> None:
        given = self.env.reset(seed=seeds if self.seeds_each else seeds[0])
        self.seen = self._before_restart = self._read(*check_reset(given))
        self._ended[:], self._restarted = False, np.ones(self.copies, bool)
        self._masked = any(map(self._masks_of, range(self.copies)))

    def restart(self, which: np.ndarray, seeds: Sequence[int | None]) -> None:
        given = self.env.reset(
            seed=seeds if self.seeds_each else None, options={"reset_mask": which.copy()}
        )
        self.seen = self._read(*check_reset(given))
        self._restarted, self._ended = which.copy(), self._ended & ~which

    def step(self, actions: ByAgent, idle: np.ndarray) -> Outcome:
        if self.mode == WHEN_ASKED and self._ended.any():  # or it might refuse to step them
            self.restart(self._ended, [0] * self.copies)
        ignored = self._ended & (self.mode == NEXT_STEP)
        joint = self.joint.join(self._with_legal(actions, idle & ~ignored))
        observation, *rest, info = check_step(self.env.step(joint))
        self.seen = self._before_restart = self._read(observation, info)
        self._restarted[:] = False
        outcome = self._outcome(*rest)
        if self.restarts == NEXT_STEP and any(each[ignored].any() for each in outcome):
            raise InputError(
                "A copy was paid, or ended again, in the step after its episode's end. In "
                "Gymnasium's default mode, that step only resets it. If the simulator resets at "
                "another time, say so in metadata['autoreset_mode']."
            )
        self._ended = (outcome.terminated | outcome.truncated).all(-1)
        return outcome

    def final(self, copy: int) -> Seen:
        if self.mode != SAME_STEP:
            return self.of(copy)
        info = self.of(copy).info
        if (observation := info.get("final_obs", info.get("final_observation"))) is None:
            raise InputError(
                "A simulator that resets in the same step must give each episode's last "
                "observation in infos['final_obs']."
            )
        # Infos outside `final_info` describe the last step too, except masks and positions.
        common = {k: x for k, x in info.items() if not (self.seeds_each or k in PER_AGENT_INFOS)}
        return Seen(observation, common | dict(info.get("final_info") or {}))

    def copies_have(self, name: str) -> bool:
        return self.seeds_each and self.unwrapped.call("has_wrapper_attr", name)[0]

    def _read(self, observation: Any, info: Any) -> Seen:
        if self.joint.several and isinstance(observation, np.ndarray):
            observation = observation.swapaxes(0, 1)  # it has the copies first
        if self.joint.several and not isinstance(observation, Mapping):
            observation = tuple(observation)
        if self._has_mask_method and isinstance(info, Mapping):  # as Stable-Baselines3 asks
            info = {"action_mask": list(self.unwrapped.call("action_masks"))} | dict(info)
        return Seen(observation, info or {})

    def _with_legal(self, actions: ByAgent, idle: np.ndarray) -> ByAgent:
        """Give `idle` copies legal actions, since a simulator may refuse what its mask bars."""
        for copy in np.flatnonzero(idle & self._masked).tolist():
            for agent, mask in self._masks_of(copy).items():
                put(actions[agent], copy, first_legal(kinds.read(self.action_spaces[agent]), mask))
        return actions

    def _masks_of(self, copy: int) -> ByAgent:
        latest = self.seen if self._restarted[copy] else self._before_restart
        observation, info = pick(tuple(latest), copy, self.copies)
        observations, infos = self.joint.split(observation), self.joint.infos(info)
        masks = {agent: find_mask(x, infos[agent] or {}) for agent, x in observations.items()}
        return {agent: mask for agent, mask in masks.items() if mask is not None}

    def state(self) -> Any:
        """A simulator that resets in the same step keeps no state of an episode's end."""
        return None if self.mode == SAME_STEP else self.unwrapped.state()

    def pictures(self, copies: Sequence[int]) -> dict[int, Any]:
        pictures = rendered(self.env)
        return dict(enumerate([None] if pictures is None or not len(pictures) else pictures))


def _mode_of(env: Any) -> str:
    mode = (getattr(env, "metadata", None) or {}).get("autoreset_mode")
    mode = getattr(unwrapped(env), "autoreset_mode", mode) or mode
    if mode is None:  # until Gymnasium named the modes, each of its versions had only one
        version = getattr(sys.modules.get("gymnasium"), "__version__", "0")
        return SAME_STEP if version.startswith("0") else NEXT_STEP
    if (mode := getattr(mode, "value", mode)) not in (WHEN_ASKED, NEXT_STEP, SAME_STEP):
        raise InputError(f"metadata['autoreset_mode'] is {mode!r}, and no AutoresetMode.")
    return mode


class OneCopy(JointAdapter):
    """The first copy of a batched simulator, as a PettingZoo environment."""

    def __init__(self, vector: Vector) -> None:
        super().__init__(vector, vector.joint)
        self.vector, self.max_cycles = vector, vector.max_cycles
        self._actions: ByAgent = {}
        self._random = np.random.default_rng()

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        seed = int(self._random.integers(2**31)) if seed is None else seed
        self.vector.reset([seed] * self.vector.copies)
        self.agents = list(self.possible_agents)
        return self._split(self.vector.of(0))

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        vector, self._actions = self.vector, self._actions | actions
        outcome = vector.step(repeated(self._actions, vector.copies), np.arange(vector.copies) > 0)
        rewards, terminated, truncated = (vector.joint.by_agent(x[0].tolist()) for x in outcome)
        self.agents = [a for a in self.agents if not (terminated[a] or truncated[a])]
        observations, infos = self._split(vector.of(0) if self.agents else vector.final(0))
        return observations, rewards, terminated, truncated, infos

    def state(self) -> Any:
        return pick(self.vector.state(), 0, self.vector.copies)

    def _split(self, seen: Seen) -> tuple[ByAgent, ByAgent]:
        self.shared_info = seen.info if isinstance(seen.info, Mapping) else {}
        return self.joint.split(deepcopy(seen.observation)), self.joint.infos(seen.info)

"""VMAS: batched scenarios in PyTorch."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from importlib import import_module
from typing import Any

import numpy as np

from covey.errors import InputError, require_extra, unknown
from covey.hosts.adapters.base import ByAgent
from covey.hosts.adapters.joint import Joint
from covey.hosts.adapters.vector import Outcome, Seen, Vector
from covey.system.importing import find_factory

MAX_STEPS = 100  # VMAS has no limit of its own, and this is BenchMARL's for most scenarios
UNUSED = "Scenario kwargs"  # begins VMAS's warning of settings that a scenario didn't read


def make_vmas(
    target: str, /, num_envs: int = 1, render_mode: str | None = None, **arguments: Any
) -> Any:
    """`target` is one of VMAS's scenarios, or FILE.py with a class named Scenario."""
    require_extra("vmas:", "vmas", "vmas")
    vmas = import_module("vmas")
    known = [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]
    if not (is_users := ":" in target or "." in target) and target not in known:
        raise unknown("VMAS scenario", target, known, "vmas:")
    scenario = find_factory(target, "Scenario")() if is_users else target
    with warnings.catch_warnings():
        warnings.filterwarnings("error", UNUSED)
        try:
            return vmas.make_env(scenario, num_envs, **{"max_steps": MAX_STEPS} | arguments)
        except UserWarning as warning:
            unread = str(warning).removeprefix(f"{UNUSED}: ").partition(" passed")[0]
            raise InputError(f"The scenario {target} has no settings {unread}.") from None


class Vmas(Vector):
    def __init__(self, env: Any) -> None:
        self._torch = import_module("torch")
        self.copies, self.max_cycles = env.num_envs, env.max_steps
        observations, actions = {}, {}
        for i, agent in enumerate(env.agents):
            name, key = agent.name.replace(" ", "_"), agent.name if env.dict_spaces else i
            observations[name], actions[name] = env.observation_space[key], env.action_space[key]
        super().__init__(env, Joint(observations, actions, one_agent=False))
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / env.world.dt}
        env.dict_spaces, env.terminated_truncated = False, True
        self._random = deepcopy(env.vmas_random_state)

    def reset(self, seeds: Sequence[int]) -> None:
        with self._own_generators():
            self._note(*self.env.reset(seed=seeds[0], return_info=True))

    def restart(self, which: np.ndarray, seeds: Sequence[int | None]) -> None:
        with self._own_generators():
            if which.all():
                self.env.reset(return_observations=False)
            else:
                for copy in np.flatnonzero(which).tolist():
                    self.env.reset_at(copy, return_observations=False)
            self._note(*self.env.get_from_scenario(True, False, True, False))

    def step(self, actions: ByAgent, idle: np.ndarray) -> Outcome:
        tensors = [self._torch.as_tensor(actions[agent]) for agent in self.possible_agents]
        with self._own_generators():
            observations, rewards, terminated, truncated, infos = self.env.step(tensors)
        self._note(observations, infos)
        return self._outcome(tuple(_arrays(rewards)), _arrays(terminated), _arrays(truncated))

    def pictures(self, copies: Sequence[int]) -> dict[int, Any]:
        return {copy: self.env.render(mode="rgb_array", env_index=copy) for copy in copies}

    def close(self) -> None:
        pass

    def _note(self, observations: list, infos: list) -> None:
        self.seen = Seen(*(self.joint.by_agent(_arrays(each)) for each in (observations, infos)))

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        """Use this batch's own random state. VMAS shares one, so evaluating would alter a run."""
        shared = self.env.vmas_random_state
        shared[:] = self._random
        with self._torch.no_grad():
            yield
        self._random = list(shared)


def _arrays(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _arrays(part) for key, part in value.items()}
    return [*map(_arrays, value)] if isinstance(value, list) else value.cpu().numpy()

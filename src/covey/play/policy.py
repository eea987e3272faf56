"""A trained policy that plays through PettingZoo's dictionaries."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from covey.errors import InputError
from covey.play.collect import first_frame
from covey.play.collect_hosted import act
from covey.spaces.agents import AgentCodec
from covey.store.policies import StoredPolicy
from covey.types import Frame


class Policy:
    """The policies of all of a run's agents, for one episode at a time. `covey.load` makes one."""

    def __init__(self, stored: StoredPolicy) -> None:
        self._teams = jax.device_put(stored.policies)
        self._codec = AgentCodec(stored.teams.spec)
        self._noise_size = sum(team.noise_size for team in stored.policies)
        self._placed = {
            a for team in stored.policies if team.needs_positions for a in team.team.agents
        }
        self._random = np.random.default_rng()
        self.reset()

    @property
    def agents(self) -> tuple[str, ...]:
        """The agents that it can act for."""
        return self._codec.spec.agents

    def reset(self, seed: int | None = None) -> None:
        """Clear the memory, as before each episode. A seed makes `sample=True` repeatable."""
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._carries = tuple(team.initial_carry(1) for team in self._teams)
        self._last = first_frame(self._codec, self._codec.blank_step(1))

    def act(
        self,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any] | None = None,
        *,
        sample: bool = False,
    ) -> dict[Any, Any]:
        """An action for each agent in `observations`: the likeliest, or one drawn if `sample`.

        `infos[agent]` may hold an `action_mask`, and must hold a `position` for a graph network
        that was trained with them.
        """
        if not isinstance(observations, Mapping):
            raise InputError("observations must be a dict by agent, as env.reset()[0] is.")
        step = self._codec.blank_step(1)
        for agent, observation in observations.items():
            info = (infos or {}).get(agent) or {}
            if str(agent) in self._placed and "position" not in info:
                raise InputError(
                    f"This policy's graph network needs the position of {agent}. "
                    "Pass infos, with infos[agent]['position'] for every agent."
                )
            self._codec.write_observation(step, 0, agent, observation, info)
        step = step._replace(acting=step.present)
        frame = Frame(step, ~self._last.step.present, self._last.previous)
        noise = self._random.random((1, self._noise_size), np.float32)
        self._carries, actions, _ = act(
            self._teams, self._carries, frame, noise, explore=bool(sample)
        )
        self._last = frame._replace(previous=jax.tree.map(np.asarray, actions))
        return self._codec.read_actions(self._last.previous, 0, observations)

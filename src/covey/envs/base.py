"""The base class of compiled environments."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.errors import InputError
from covey.types import Actions, EnvSpec, TimeStep, Tree


class Env(ABC):
    """One copy of an environment, as pure JAX functions. covey maps them over many copies."""

    spec: EnvSpec

    @abstractmethod
    def reset(self, key: Array) -> tuple[Tree, TimeStep]:
        """Start an episode, and return its state and first time step."""

    @abstractmethod
    def step(self, state: Tree, actions: Actions, key: Array) -> tuple[Tree, TimeStep]:
        """Move every agent once. Continuous actions come within the bounds of their space."""

    def draw(self, state: Tree) -> np.ndarray:
        """Draw a state of NumPy arrays as an RGB picture, uint8 [height, width, 3]."""
        raise InputError(f"{type(self).__name__} can't be rendered: give it a draw method.")

    def places_in_picture(self, state: Tree) -> np.ndarray:
        """Where `draw` puts each agent [agents, 2], as parts of the width and of the height."""
        return np.zeros((0, 2))

    def observation_names(self, agent: str) -> list[str] | None:
        """For the viewer, a name for each number of the agent's flat observation."""
        return None

    def action_names(self, agent: str) -> list[str] | None:
        """For the viewer, a name for each discrete choice, and then for each continuous number."""
        return None

    @property
    def innermost(self) -> "Env":
        """Itself, without any of covey's wrappers."""
        return self

    def innermost_state(self, state: Tree) -> Tree:
        return state

    def time_step(
        self,
        features: Mapping[str, Array],
        *,
        reward: Any = 0.0,
        terminated: Any = False,
        truncated: Any = False,
        masks: Mapping[str, Array] | None = None,
        state: Array | None = None,
        position: Array | None = None,
        metrics: Mapping[str, Array] | None = None,
        infos: Mapping[str, Any] | None = None,
    ) -> TimeStep:
        """Build a time step. Rewards, endings and infos are one for all, or one for each agent.

        `features` are by role, with a row for each agent. A picture may keep its shape.
        `terminated` must stay true for as long as an agent is out of the episode.
        """
        agents = len(self.spec.agents)

        def for_each(value: Any) -> Array:
            return jnp.broadcast_to(jnp.asarray(value, jnp.float32), agents)

        present = ~jnp.broadcast_to(jnp.asarray(terminated, bool), agents)
        return TimeStep(
            features={name: _flat_rows(each) for name, each in features.items()},
            masks={name: jnp.asarray(each, bool) for name, each in (masks or {}).items()},
            state=jnp.asarray(() if state is None else state, jnp.float32),
            position=jnp.asarray(
                np.zeros((agents, 0)) if position is None else position, "float32"
            ),
            present=present,
            acting=present & ~jnp.asarray(truncated, bool),
            reward=for_each(reward),
            metrics={name: jnp.asarray(each, "float32") for name, each in (metrics or {}).items()},
            infos={k: for_each(x) for k, x in infos.items()} if infos else None,
        )


class Wrapper(Env):
    """An environment that steps another, and by default has that one's spec and state."""

    def __init__(self, env: Env) -> None:
        self.env, self.spec = env, env.spec

    @property
    def innermost(self) -> Env:
        return self.env.innermost

    def innermost_state(self, state: Tree) -> Tree:
        return self.env.innermost_state(state)


def _flat_rows(features: Array) -> Array:
    rows = jnp.asarray(features, jnp.float32)
    return rows.reshape(len(rows), -1) if rows.ndim > 2 else rows

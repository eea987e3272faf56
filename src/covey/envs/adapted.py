"""Wraps a compiled environment to match a run's spec, which may regroup agents or hold images."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.base import Env
from covey.spaces.images import split_flat
from covey.types import Actions, EnvSpec, Group, TimeStep, Tree


def can_adapt(env: Env, spec: EnvSpec) -> bool:
    """Whether `spec` splits actions into the same heads as `env`, and subtracts no offsets."""

    def actions(of: EnvSpec) -> dict:
        return {agent: group.action for group in of.groups for agent in group.agents}

    return actions(env.spec) == actions(spec) and not spec.origins


def adapted(env: Env, spec: EnvSpec) -> Env:
    return env if spec.groups == env.spec.groups and not spec.images else Adapted(env, spec)


class Adapted(Env):
    def __init__(self, env: Env, spec: EnvSpec) -> None:
        self._env, self.spec = env, spec

    def reset(self, key: Array) -> tuple[Tree, TimeStep]:
        state, step = self._env.reset(key)
        return state, self._converted(step)

    def step(self, state: Tree, actions: Actions, key: Array) -> tuple[Tree, TimeStep]:
        own = {g.name: _restacked(actions, self.spec, g) for g in self._env.spec.groups}
        state, step = self._env.step(state, own, key)
        return state, self._converted(step)

    def _converted(self, step: TimeStep) -> TimeStep:
        own, spec = self._env.spec, self.spec
        parts = {
            g.name: split_flat(_restacked(step.features, own, g), spec.images_in(g))
            for g in spec.groups
        }
        masks = {
            g.name: jnp.ones((g.size, g.action.choices), bool) for g in own.groups
        } | step.masks
        masked = [g for g in spec.groups if step.masks and g.action.heads]
        order = np.array([own.agents.index(agent) for agent in spec.agents])
        names = "position", "present", "acting", "reward", "shaping", "infos"
        by_agent = {name: getattr(step, name) for name in names}
        return step._replace(
            features={name: vector for name, (vector, _) in parts.items()},
            images={name: images for name, (_, images) in parts.items() if images},
            masks={g.name: _restacked(masks, own, g) for g in masked},
            **jax.tree.map(lambda x: x[order], by_agent),
        )


def _restacked(by_group: Mapping[str, Tree], spec: EnvSpec, group: Group) -> Tree:
    """Collect the rows of `group`'s agents from arrays that are stacked by `spec`'s groups."""
    if group in spec.groups:
        return by_group[group.name]
    places = {agent: (g.name, row) for g in spec.groups for row, agent in enumerate(g.agents)}
    rows = [
        jax.tree.map(lambda x, row=row: x[row], by_group[name])
        for name, row in map(places.__getitem__, group.agents)
    ]
    return jax.tree.map(lambda *xs: jnp.stack(xs), *rows)

"""Wraps a compiled environment to match a run's spec, which may regroup agents or hold images."""

from jax import Array

from covey.envs.base import Env, Wrapper
from covey.spaces.images import split_flat
from covey.spaces.regroup import act_alike, regrouped, restacked
from covey.types import Actions, EnvSpec, TimeStep, Tree


def can_adapt(env: Env, spec: EnvSpec) -> bool:
    """Whether `spec` splits actions into the same heads as `env`, and subtracts no offsets."""
    return act_alike(env.spec, spec) and not spec.origins


def adapted(env: Env, spec: EnvSpec) -> Env:
    return env if spec.groups == env.spec.groups and not spec.images else Adapted(env, spec)


class Adapted(Wrapper):
    def __init__(self, env: Env, spec: EnvSpec) -> None:
        self.env, self.spec = env, spec

    def reset(self, key: Array) -> tuple[Tree, TimeStep]:
        state, step = self.env.reset(key)
        return state, self._converted(step)

    def step(self, state: Tree, actions: Actions, key: Array) -> tuple[Tree, TimeStep]:
        own = restacked(actions, self.spec, self.env.spec.groups, 0)
        state, step = self.env.step(state, own, key)
        return state, self._converted(step)

    def _converted(self, step: TimeStep) -> TimeStep:
        spec = self.spec
        step = regrouped(step, self.env.spec, spec, 0)
        parts = {g.name: split_flat(step.features[g.name], spec.images_in(g)) for g in spec.groups}
        return step._replace(
            features={name: vector for name, (vector, _) in parts.items()},
            images={name: images for name, (_, images) in parts.items() if images},
        )

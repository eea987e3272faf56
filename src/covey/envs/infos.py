"""Keeps those of a compiled environment's infos that `run.infos` names, and sums them."""

import jax.numpy as jnp
from jax import Array

from covey.envs.base import Env, Wrapper
from covey.errors import unknown
from covey.types import Actions, TimeStep, Tree


def keeping_infos(env: Env, names: tuple[str, ...]) -> Env:
    return WithInfoSums(env, names) if names else WithoutInfos(env)


class WithoutInfos(Wrapper):
    """Drops the infos. The state is the environment's own, so a run stores nothing more."""

    def reset(self, key: Array) -> tuple[Tree, TimeStep]:
        state, step = self.env.reset(key)
        return state, step._replace(infos=None)

    def step(self, state: Tree, actions: Actions, key: Array) -> tuple[Tree, TimeStep]:
        state, step = self.env.step(state, actions, key)
        return state, step._replace(infos=None)


class WithInfoSums(Wrapper):
    """Keeps the named infos. Each one's sum over the episode, averaged over agents, is a metric."""

    def __init__(self, env: Env, names: tuple[str, ...]) -> None:
        super().__init__(env)
        self.names = names

    def innermost_state(self, state: Tree) -> Tree:
        return self.env.innermost_state(state[0])

    def reset(self, key: Array) -> tuple[Tree, TimeStep]:
        state, step = self.env.reset(key)
        nothing = dict.fromkeys(self.names, jnp.zeros_like(step.reward))
        return self._summed(state, step, nothing, dict.fromkeys(self.names, jnp.float32(0)))

    def step(self, state: Tree, actions: Actions, key: Array) -> tuple[Tree, TimeStep]:
        inner, sums, were_in = state
        inner, step = self.env.step(inner, actions, key)
        given = step.infos or {}
        if missing := [name for name in self.names if name not in given]:
            raise unknown("info in run.infos,", missing[0], given)
        infos = {name: jnp.where(were_in | step.acting, given[name], 0) for name in self.names}
        return self._summed(inner, step, infos, sums)

    def _summed(
        self, state: Tree, step: TimeStep, infos: dict, sums: dict
    ) -> tuple[Tree, TimeStep]:
        sums = {name: sums[name] + x.mean() for name, x in infos.items()}
        return (state, sums, step.acting), step._replace(infos=infos, metrics=step.metrics | sums)

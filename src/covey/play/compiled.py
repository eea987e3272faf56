"""The back end for compiled environments: playing is traced, and runs as one program."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.base import Env
from covey.hosts.showing import as_picture
from covey.nn.noise import uniform
from covey.play.stepper import (
    Backend,
    Drawing,
    Move,
    Policies,
    Randomness,
    RolloutState,
    act,
    noise_size,
)
from covey.system.compiler import across_seeds, branch, program
from covey.system.keys import Integer, Purpose, key_for
from covey.types import Actions, TimeStep, Tree


class CompiledBackend(Backend):
    def __init__(self, env: Env, copies: int) -> None:
        self.env, self.spec, self.copies = env, env.spec, copies
        self._reset = jax.jit(jax.vmap(env.reset))  # so that it is traced once for all its uses

    def program(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        return program(function, **options)

    def shapes(self, policies: Policies) -> tuple[Tree, TimeStep]:
        return jax.eval_shape(self.start_training, (), np.uint32(0), 0)

    def start_training(
        self, policies: Policies, seed: Integer, iteration: Integer
    ) -> tuple[Tree, TimeStep]:
        return self._reset(jax.random.split(key_for(seed, Purpose.START, iteration), self.copies))

    def start_evaluation(
        self, policies: Policies, seed: Integer, purpose: Purpose, first: Integer, count: Integer
    ) -> tuple[Tree, TimeStep, Randomness]:
        keys = jax.vmap(lambda i: key_for(seed, purpose, i))(first + jnp.arange(self.copies))

        def randomness(time: Integer) -> tuple[Array, Array]:
            noise_key, world_key = jax.random.split(jax.random.fold_in(keys[0], time + 2**20))
            return uniform(noise_key, self.copies, noise_size(policies)), self._one_each(world_key)

        world, step = self._reset(keys)
        return world, step, randomness

    def act(self, policies: Policies, state: RolloutState, noise: Array, explore: bool) -> Move:
        return act(policies, state.carries, state.frame, noise, explore, self.spec)

    def step(
        self, state: RolloutState, actions: Actions, keys: Array, restart: bool
    ) -> tuple[Tree, TimeStep, Array]:
        bounded = {
            g.name: actions[g.name]._replace(
                continuous=g.action.to_bounds(actions[g.name].continuous)
            )
            for g in self.spec.groups
        }
        over = state.frame.step.last
        result = jax.vmap(self.env.step)(state.world, bounded, keys)

        def start_anew(stepped: Tree) -> Tree:
            choose = jax.vmap(jnp.where)
            return jax.tree.map(lambda new, old: choose(over, new, old), self._reset(keys), stepped)

        if restart:
            result = branch(across_seeds(over.any()), start_anew, lambda x: x, result)
        return *result, ~over

    def metrics(self, step: TimeStep) -> dict[str, Array]:
        return step.metrics

    def scan(self, body: Callable[..., Any], start: Tree, noise: Array, key: Array) -> Tree:
        keys = jax.vmap(self._one_each)(jax.random.split(key, len(noise)))
        return jax.lax.scan(body, start, (noise, keys))

    def while_loop(self, going: Callable[..., Any], body: Callable[..., Any], start: Tree) -> Tree:
        return jax.lax.while_loop(going, body, start)

    def draw(self, state: RolloutState, copies: np.ndarray) -> list[Drawing]:
        env, worlds = self.env.innermost, jax.device_get(self.env.innermost_state(state.world))
        drawings = []
        for copy in copies:
            world = jax.tree.map(itemgetter(copy), worlds)
            places = zip(env.spec.agents, env.places_in_picture(world), strict=False)
            drawings.append(Drawing(as_picture(env.draw(world)), dict(places)))
        return drawings

    def metadata(self) -> dict[str, Any]:
        env = self.env.innermost
        return {
            "observation_names": {a: env.observation_names(a) for a in env.spec.agents},
            "action_names": {a: env.action_names(a) for a in env.spec.agents},
        }

    def _one_each(self, key: Array) -> Array:
        return jax.random.split(key, self.copies)

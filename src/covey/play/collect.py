"""Collects rollouts from a compiled environment, in one compiled program."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from covey.compiler import Purpose, compiled, key_for
from covey.envs.base import Env
from covey.learners.base import TeamPolicy, act_together
from covey.nn.noise import uniform
from covey.spaces.agents import AgentCodec
from covey.types import Actions, Array, Frame, Rollout, TimeStep, Tree

Policies = Sequence[TeamPolicy]


class RolloutState(NamedTuple):
    """Where the copies stand between rollouts."""

    world: Tree  # a compiled environment's state
    frame: Frame
    carries: tuple  # by team


class Experience(NamedTuple):
    frames: Frame
    carries: tuple  # by team, before the first frame
    extras: tuple

    def rollout(self, team: int) -> Rollout:
        return Rollout(self.frames, self.carries[team], self.extras[team])


def draw_noise(policies: Policies, key: Array, *shape: int) -> Array:
    return uniform(key, *shape, sum(policy.noise_size for policy in policies))


def first_frame(codec: AgentCodec, step: TimeStep) -> Frame:
    copies = len(step.acting)
    return Frame(step, np.ones(step.acting.shape, bool), codec.blank_actions(copies))


def start_episodes(env: Env, policies: Policies, keys: Array) -> RolloutState:
    world, step = jax.vmap(env.reset)(keys)
    carries = tuple(policy.initial_carry(len(keys)) for policy in policies)
    return RolloutState(world, first_frame(AgentCodec(env.spec), step), carries)


def step_copies(env: Env, world: Tree, actions: Actions, key: Array) -> tuple[Tree, TimeStep]:
    bounded = {
        g.name: actions[g.name]._replace(continuous=g.action.to_bounds(actions[g.name].continuous))
        for g in env.spec.groups
    }
    copies = len(bounded[env.spec.groups[0].name].discrete)
    return jax.vmap(env.step)(world, bounded, jax.random.split(key, copies))


def step_or_restart(
    env: Env, world: Tree, over: Array, actions: Actions, key: Array
) -> tuple[Tree, TimeStep]:
    """Copies whose episodes are `over` start new ones, and the others take a step."""

    def restart(stepped: Tree) -> Tree:
        started = jax.vmap(env.reset)(jax.random.split(key, len(over)))
        return jax.tree.map(lambda new, old: jax.vmap(jnp.where)(over, new, old), started, stepped)

    return jax.lax.cond(over.any(), restart, lambda x: x, step_copies(env, world, actions, key))


class CompiledCollector:
    resumes_episodes = True

    def __init__(self, env: Env, copies: int, length: int) -> None:
        self.env, self.copies, self.length = env, copies, length
        self.start = jax.jit(self._start)
        self._collect = compiled(self.roll_out)

    def shapes(self, policies: Policies) -> RolloutState:
        return jax.eval_shape(self.start, policies, np.uint32(0), 0)

    def collect(
        self, policies: Policies, rollout_state: RolloutState, seed: Array, iteration: int
    ) -> tuple[RolloutState, Experience, list[dict[str, float]]]:
        """Its episodes' metrics are in the frames, so the list of them is empty."""
        rollout_state, experience = self._collect(policies, rollout_state, seed, iteration)
        return rollout_state, experience, []

    def close(self) -> None:
        pass

    def _start(self, policies: Policies, seed: Array, iteration: Array) -> RolloutState:
        keys = jax.random.split(key_for(seed, Purpose.START, iteration), self.copies)
        return start_episodes(self.env, policies, keys)

    def roll_out(
        self, policies: Policies, start: RolloutState, seed: Array, iteration: Array
    ) -> tuple[RolloutState, Experience]:
        noise_key, world_key = jax.random.split(key_for(seed, Purpose.COLLECT, iteration))

        def move(now: RolloutState, row: tuple[Array, Array]) -> tuple[RolloutState, tuple]:
            noise, key = row
            carries, actions, extras = act_together(policies, now.carries, now.frame, noise, True)
            world, step = step_or_restart(self.env, now.world, now.frame.step.last, actions, key)
            frame = Frame(step, ~now.frame.step.acting, actions)
            return RolloutState(world, frame, carries), (frame, extras)

        noise = draw_noise(policies, noise_key, self.length, self.copies)
        end, (frames, extras) = jax.lax.scan(
            move, start, (noise, jax.random.split(world_key, self.length))
        )
        frames = jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), start.frame, frames)
        return end, Experience(frames, start.carries, extras)

"""Collects the rollouts that teams learn from."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.nn.noise import uniform
from covey.play.stepper import Backend, Policies, RolloutState, advance, begin, noise_size
from covey.system.keys import Integer, Purpose, key_for
from covey.types import Frame, Rollout


class Experience(NamedTuple):
    frames: Frame
    carries: tuple  # by team, before the first frame
    extras: tuple
    playing: tuple

    def rollout(self, team: int) -> Rollout:
        others = self.playing[:team] + self.playing[team + 1 :]
        return Rollout(self.frames, self.carries[team], self.extras[team], others)


class Returns(NamedTuple):
    """The episodes' returns at each transition of a rollout."""

    so_far: Array  # [T, copies, agents]
    ended: Array  # bool [T, copies]

    @classmethod
    def of(cls, rollout: Rollout, before: Array) -> "Returns":
        def add(so_far: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            so_far = jnp.where(row[0], so_far + row[1], 0)
            return so_far, so_far

        _, so_far = jax.lax.scan(add, before, (rollout.stepped[..., None], rollout.reward))
        return cls(so_far, rollout.frames.step.last[1:] & rollout.stepped)


class Collector:
    def __init__(self, backend: Backend, length: int) -> None:
        self.backend, self.length = backend, length
        self.start = backend.program(self._start)

    def shapes(self, policies: Policies) -> RolloutState:
        return jax.eval_shape(
            partial(begin, self.backend), policies, *self.backend.shapes(policies)
        )

    def collect(
        self, policies: Policies, start: RolloutState, seed: Integer, iteration: Integer
    ) -> tuple[RolloutState, Experience]:
        def step(now: RolloutState, row: tuple[Array, Array]) -> tuple[RolloutState, tuple]:
            then, move = advance(self.backend, policies, now, *row, explore=True, restart=True)
            return then, (then.frame, move.extras, move.playing)

        shape = self.length, self.backend.copies, noise_size(policies)
        end, (frames, *rest) = self.backend.scan(step, start, *_randomness(seed, iteration, shape))
        frames = jax.tree.map(_prepend, start.frame, frames)
        return end, Experience(frames, start.carries, *rest)

    def take_episode_metrics(self) -> list[dict[str, float]]:
        return self.backend.take_episode_metrics()

    def close(self) -> None:
        self.backend.close()

    def _start(self, policies: Policies, seed: Integer, iteration: Integer) -> RolloutState:
        return begin(
            self.backend, policies, *self.backend.start_training(policies, seed, iteration)
        )


@partial(jax.jit, static_argnames="shape")
def _randomness(seed: Integer, iteration: Integer, shape: tuple[int, ...]) -> tuple[Array, Array]:
    noise_key, world_key = jax.random.split(key_for(seed, Purpose.COLLECT, iteration))
    return uniform(noise_key, *shape), world_key


def _prepend(first: Array, rest: Array) -> Array:
    return rest.__array_namespace__().concatenate([first[None], rest])

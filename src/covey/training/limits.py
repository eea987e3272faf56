"""`run.limits`: a Lagrange multiplier for each, which a proportional-integral rule moves.

The rule is that of Stooke et al. (2020). It works on the multiplier's logarithm and on the excess
as a share of the cost, so the units of rewards and of costs don't matter.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from covey.nn.running_stats import RunningStats
from covey.play.collect import Returns
from covey.types import Rollout

MARGIN = 0.05  # it aims this part below the limit, so that its swings mostly stay under it
MEMORY = 0.005  # the part of the horizon over which the episodes' cost is averaged
PROPORTIONAL, INTEGRAL = 1.0, 40.0  # the second is for a whole horizon
SMALL = 0.1  # of a step's reward for a step's cost. Above this, it grows by factors
HIGHEST_LEVEL = 9.0  # where a limit is out of reach


class Multiplier(NamedTuple):
    value: Array  # the reward that each unit of cost is charged
    level: Array  # the integral of the excess
    so_far: Array  # [copies, 1]: the cost of the episodes under way
    recent: Array  # the total cost of recent episodes, and their number, both fading
    steps: RunningStats  # of each step's reward and cost

    @classmethod
    def start(cls, copies: int) -> Self:
        zero = jnp.float32(0)
        return cls(zero, zero, jnp.zeros((copies, 1)), jnp.zeros(2), RunningStats.start(2))

    def updated(self, rollout: Rollout, name: str, limit: float, horizon: Array) -> Self:
        cost, share = rollout.cost(name), rollout.steps / horizon
        before = jnp.where(rollout.frames.first[0, :, None], 0, self.so_far)
        so_far, ended = Returns.of(rollout.with_reward(cost), before)
        latest = jnp.stack([jnp.where(ended, so_far[..., 0], 0).sum(), ended.sum()])
        recent = latest + self.recent * jnp.where(ended.any(), jnp.exp(-share / MEMORY), 1)
        mean, aim = recent[0] / jnp.maximum(recent[1], 1), limit - MARGIN * abs(limit)
        size = jnp.maximum(abs(mean), abs(aim))
        excess = jnp.where((recent[1] > 0) & (size > 0), (mean - aim) / size, 0).clip(-1, 1)
        level = (self.level + INTEGRAL * share * excess).clip(0, HIGHEST_LEVEL)

        both = jnp.stack(jnp.broadcast_arrays(rollout.reward, cost[1:]), -1)
        counted = jnp.broadcast_to(rollout.stepped[..., None, None], both.shape)
        steps = self.steps.updated(both, counted)
        sizes = jnp.hypot(steps.mean, steps.variance**0.5)
        unit = jnp.divide(*jnp.where(sizes > 0, sizes, 1))
        value = SMALL * unit * jnp.expm1((level + PROPORTIONAL * excess).clip(0))
        return type(self)(value, level, so_far[-1], recent, steps)

"""A run's first episodes, which are as good as random play, and so tell what it has gained."""

from math import ceil
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.play.collect import Returns
from covey.types import Team

EPISODES, FEWEST_EPISODES = 32, 8
EARLY = 1 / 4  # of the horizon. Later episodes are no longer like random play.


class FirstEpisodes(NamedTuple):
    """The first returns. Every copy gives as many, or short episodes would count for more."""

    returns: Array  # [copies, episodes, agents]
    counts: Array  # [copies]

    @classmethod
    def none(cls, copies: int, agents: int) -> Self:
        copies = min(copies, EPISODES)
        return cls(
            jnp.zeros((copies, ceil(EPISODES / copies), agents)), jnp.zeros(copies, jnp.int32)
        )

    def updated(self, returns: Returns, progress: Array) -> Self:
        """Adds a rollout's episodes, if it began early enough."""
        copies, wanted = self.returns.shape[:2]
        ended = returns.ended[:, :copies] & (progress <= EARLY)
        number = self.counts + ended.cumsum(0) - 1
        past_the_end = wanted + jnp.arange(len(ended))[:, None]
        number = jnp.where(ended & (number < wanted), number, past_the_end)
        kept = self.returns.at[jnp.arange(copies), number].set(
            returns.so_far[:, :copies], mode="drop", unique_indices=True
        )
        return type(self)(kept, jnp.minimum(self.counts + ended.sum(0), wanted))

    def describe(self, team: Team) -> dict[str, float]:
        """Summarises the team's returns, unless they are few or only won from one another."""
        returns = np.asarray(self.returns, float)[:, : np.min(self.counts), team.columns]
        by_agent = returns.reshape(-1, len(team.columns))
        means = by_agent.mean(-1)
        if len(means) < FEWEST_EPISODES or means.std() < 1e-4 * by_agent.std(0).max():
            return {}
        return {"episodes": len(means), "mean": means.mean(), "deviation": means.std()}

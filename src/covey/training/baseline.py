"""A run's first episodes, which are as good as random play, and so tell what it has gained."""

from math import ceil

import jax
import numpy as np

from covey.types import Frame, Team

EPISODES, FEWEST_EPISODES = 32, 8
EARLY = 1 / 4  # of the horizon. Later episodes are no longer like random play.
Returns = list[list[list[float]]]  # by copy, episode and agent. A copy's last is still under way.


def is_complete(returns: Returns) -> bool:
    """Each copy gives as many episodes as the others, or short ones would count for more."""
    return bool(returns) and all(len(own) > ceil(EPISODES / len(returns)) for own in returns)


def follow(returns: Returns, frames: Frame) -> None:
    """Add a rollout's rewards to the episodes that are still wanted."""
    frames = jax.device_get(frames)
    first, last, reward = frames.first, frames.step.last, frames.step.reward
    rows, copies, agents = reward.shape
    if not returns:
        returns += [[[0.0] * agents] for _ in range(min(copies, EPISODES))]
    for copy, own in enumerate(returns):
        so_far = np.array(own.pop())
        for row in range(rows):
            if len(own) == ceil(EPISODES / len(returns)):
                break
            if first[row, copy]:
                so_far = np.zeros(agents)
            elif row:  # row 0 ended the rollout before
                so_far += reward[row, copy]
                if last[row, copy]:
                    own.append(so_far.tolist())
        own.append(so_far.tolist())


def describe(returns: Returns, team: Team) -> dict[str, float]:
    """Empty if there are too few, or if the team's agents only win from one another."""
    each = min(map(len, returns), default=1) - 1
    if each * len(returns) < FEWEST_EPISODES:
        return {}
    by_agent = np.concatenate([own[:each] for own in returns])[:, team.columns]
    means = by_agent.mean(-1)
    if means.std() < 1e-4 * by_agent.std(0).max():
        return {}
    return {"episodes": len(means), "mean": means.mean(), "deviation": means.std()}

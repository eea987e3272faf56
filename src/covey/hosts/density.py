"""Tells from random play whether a reward is dense, so that a short horizon will do."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

SHORTEST, LONGEST = 10, 100  # the episodes that are judged, in steps
STILL_SHARE, STILL_AT_FIRST = 0.2, 2  # steps at which the rewards may stay as they were
LAST_JUMP = 3  # times the largest earlier change


def keeps_changing(rewards: Sequence[np.ndarray]) -> bool:
    """For the average agent. Among many, somebody's may change at every step by chance."""
    still = sum(np.mean(a == b) for a, b in pairwise(rewards))
    return still <= STILL_AT_FIRST + STILL_SHARE * len(rewards)


def dense_length(episodes: Iterable[Iterable[np.ndarray]]) -> int:
    """Their length, if it is fixed, and the rewards keep changing with no prize at the end.

    Otherwise it is 0. Episodes give the agents' rewards by step, and are played only as needed.
    """
    lengths = set()
    for episode in episodes:
        rewards = []
        for reward in episode:
            rewards.append(reward)
            if len(rewards) > LONGEST or not keeps_changing(rewards):
                return 0
        if len(rewards) < SHORTEST:
            return 0
        changes = abs(np.diff(rewards, axis=0)).max(-1)
        if changes[-1] > LAST_JUMP * changes[:-1].max():
            return 0
        lengths.add(len(rewards))
    return lengths.pop() if len(lengths) == 1 else 0

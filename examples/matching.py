"""The yardstick for spread: each agent walks to the landmark that the best matching gives it.

covey eval examples/matching.py:best_matching --env simple_spread --set env.N=6

It pools what all agents see, so each must see every landmark: leave the neighbours uncapped.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

PUSHES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])  # by action
LOOKAHEAD = 0.25  # seconds. An agent steers by where its velocity will take it in that time.
NUDGE = 0.1  # about what one push adds to that


def best_matching(observations, infos):
    """Match for the least sum of squared distances, and push so as to stop on the landmark."""
    seen = np.stack(list(observations.values()))
    agents = len(seen)
    velocity, landmarks = seen[:, :2], seen[:, 4 : 4 + 2 * agents].reshape(agents, agents, 2)
    misses = landmarks - LOOKAHEAD * velocity[:, None]
    miss = misses[linear_sum_assignment(np.square(misses).sum(-1))]
    pushes = np.linalg.norm(miss[:, None] - NUDGE * PUSHES, axis=-1).argmin(1)
    return dict(zip(observations, pushes, strict=True))

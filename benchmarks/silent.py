"""simple_reference without communication: each agent walks to the point nearest to all landmarks.

An agent that hears nothing can't know its goal, so this is about the best that it can do.
"""

import numpy as np
from learning import EPISODES, FIRST_SEED
from mpe2 import simple_reference_v3

from covey.experiments.paper.control import COASTING, NUDGE, PUSHES


def move(observation):
    velocity, landmarks = observation[:2], observation[2:8].reshape(3, 2)
    middle = landmarks.mean(0)
    for _ in range(10):  # Weiszfeld's steps towards the geometric median
        weights = 1 / (np.linalg.norm(landmarks - middle, axis=1) + 1e-6)
        middle = weights @ landmarks / weights.sum()
    return int(np.square(middle - COASTING * velocity - NUDGE * PUSHES).sum(1).argmin())


env, total = simple_reference_v3.parallel_env(), 0.0
for episode in range(EPISODES):
    observations, _ = env.reset(seed=FIRST_SEED + episode)
    while env.agents:
        observations, rewards, *_ = env.step({a: move(seen) for a, seen in observations.items()})
        total += rewards["agent_0"]
print(f"{total / EPISODES:.2f}")

"""A simulator in batched NumPy: three drones put out three fires. One call steps every copy.

covey train mappo gymnasium:examples/fires.py:Fires --set 'run.infos=["near_misses"]'
"""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

MOVES = 0.08 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], np.float32)
REACH, TOO_NEAR, LIMIT = 0.1, 0.05, 40
PIXELS = 256


class Fires(VectorEnv):
    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": ["rgb_array"]}

    def __init__(self, num_envs=1, drones=3, fires=3, render_mode=None):
        self.num_envs, self.render_mode = num_envs, render_mode
        seen = spaces.Box(-1, 1, (2 * drones + 3 * fires,))
        self.single_observation_space = spaces.Tuple([seen] * drones)  # a part for each agent
        self.single_action_space = spaces.Tuple([spaces.Discrete(len(MOVES))] * drones)
        self.drones = np.zeros((num_envs, drones, 2), np.float32)
        self.fires = np.zeros((num_envs, fires, 2), np.float32)
        self.burning = np.zeros((num_envs, fires), bool)
        self.time, self.ended = np.zeros(num_envs, int), np.zeros(num_envs, bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.begin(np.ones(self.num_envs, bool))
        self.ended[:] = False
        return self.observe(), {}

    def step(self, actions):
        self.drones = (self.drones + MOVES[np.stack(actions, 1)]).clip(0, 1)
        put_out = self.burning & (distances(self.fires, self.drones).min(-1) < REACH)
        self.burning &= ~put_out
        self.time += 1
        near_misses = (distances(self.drones, self.drones) < TOO_NEAR).sum(-1) - 1
        # A copy that ended at the last step only starts anew in this one.
        playing = ~self.ended
        reward = playing * (put_out.sum(-1) - 0.05 * self.burning.sum(-1))
        self.begin(self.ended)
        terminated = ~self.burning.any(-1)
        truncated = (self.time == LIMIT) & ~terminated
        self.ended = terminated | truncated
        return self.observe(), reward, terminated, truncated, {"near_misses": near_misses}

    def begin(self, which):
        for places in (self.drones, self.fires):
            places[which] = self.np_random.random((which.sum(), *places.shape[1:]))
        self.burning[which], self.time[which] = True, 0

    def observe(self):
        """For each drone [copies, size]: the way to the others and to the fires, and which burn."""
        seen = []
        for i in range(self.drones.shape[1]):
            own = self.drones[:, i, None]
            others = np.delete(self.drones, i, 1) - own
            fires = (self.fires - own) * self.burning[..., None]
            parts = own, others, fires, self.burning
            seen.append(np.hstack([x.reshape(self.num_envs, -1) for x in parts], dtype=np.float32))
        return tuple(seen)

    def render(self):
        across = np.linspace(0, 1, PIXELS)
        pixels = np.stack(np.meshgrid(across, across), -1).reshape(1, -1, 2)
        pictures = np.full((self.num_envs, PIXELS**2, 3), 245, np.uint8)
        flames = (distances(pixels, self.fires) < REACH / 2) & self.burning[:, None]
        pictures[flames.any(-1)] = 230, 90, 30
        pictures[(distances(pixels, self.drones) < TOO_NEAR / 2).any(-1)] = 40, 90, 200
        return tuple(pictures.reshape(-1, PIXELS, PIXELS, 3))


def distances(these, those):
    return np.linalg.norm(these[:, :, None] - those[:, None], axis=-1)

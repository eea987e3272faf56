"""Follows SMAC's documented interface, traps included, with the sizes of 3m and no game.

Agent 0 wins by attacking, and otherwise time runs out after 5 steps.
"""

from pathlib import Path

import numpy as np


class StarCraft2Env:
    def __init__(
        self,
        map_name="8m",
        seed=None,
        continuing_episode=False,
        replay_dir="",
        crash_at=0,
        game=True,
    ):
        self.continuing, self.replay_dir = continuing_episode, replay_dir
        self.crash_at, self.game = crash_at, game
        self.launches = self.battles = self.steps = 0
        self.time = None

    def get_env_info(self):
        sizes = {"state_shape": 48, "obs_shape": 30, "n_actions": 9, "n_agents": 3}
        return sizes | {"episode_limit": 5}

    def reset(self):
        if not self.game:
            raise FileNotFoundError("no such folder: StarCraftII/Versions")
        assert self.time != 0, "reset twice in a row"
        self.launches += self.battles == 0
        assert self.launches == 1, "a second game was started"
        self.time = 0
        return self.get_obs(), self.get_state()

    def step(self, actions):
        assert all(self.get_avail_actions()[i][action] for i, action in enumerate(actions))
        self.time, self.steps = self.time + 1, self.steps + 1
        if self.steps == self.crash_at:
            return 0, True, {}
        won, late = actions[0] == 6, self.time == 5
        self.battles += won or late
        info = {"battle_won": won, "dead_allies": 0, "dead_enemies": 3 * won}
        if late and not won and self.continuing:
            info["episode_limit"] = True
        return 20.0 * won, won or late, info

    def get_obs(self):
        return [np.full(30, self.time / 5, np.float32)] * 3

    def get_state(self):
        return np.full(48, self.time / 5, np.float32)

    def get_avail_actions(self):
        return [[0, 1, 1, 1, 1, 1, int(self.time > 1), 0, 0]] * 3

    def save_replay(self):
        assert self.launches
        Path(self.replay_dir, "3m.SC2Replay").write_text(f"{self.battles} episodes")

    def close(self):
        pass

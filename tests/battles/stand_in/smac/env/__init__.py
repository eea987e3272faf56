"""Takes the arguments of SMAC's StarCraft2Env and fails as it does, with 3m's sizes and no game.

Agent 0 wins by attacking, and otherwise time runs out after 5 steps. The variable STAND_IN makes
trouble: `no game`, `step N` or `reset N` for a crash at the Nth, or a folder for a log of games.
"""

import os
from inspect import Parameter, Signature
from pathlib import Path

import numpy as np

from .starcraft2.maps.smac_maps import get_smac_map_registry

ARGUMENTS = """map_name step_mul move_amount difficulty game_version seed continuing_episode
obs_all_health obs_own_health obs_last_action obs_pathing_grid obs_terrain_height
obs_instead_of_state obs_timestep_number state_last_action state_timestep_number reward_sparse
reward_only_positive reward_death_value reward_win reward_defeat reward_negative_scale reward_scale
reward_scale_rate replay_dir replay_prefix window_size_x window_size_y heuristic_ai heuristic_rest
debug"""


class StarCraft2Env:
    __signature__ = Signature(
        [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in ARGUMENTS.split()]
    )

    def __init__(self, **arguments):
        self.given = self.__signature__.bind(**arguments).arguments
        self.limit = get_smac_map_registry()[self.given.get("map_name", "8m")]["limit"]
        self.trouble, self.timed = (
            os.environ.get("STAND_IN", ""),
            "obs_timestep_number" in arguments,
        )
        self.launches = self.battles = self.steps = self.resets = self.force_restarts = 0
        self.time = None

    def get_env_info(self):
        sizes = {"state_shape": 48, "obs_shape": 30 + self.timed, "n_actions": 9, "n_agents": 3}
        return sizes | {"episode_limit": self.limit}

    def reset(self):
        assert self.time != 0, "reset twice in a row"
        if self.battles == 0:
            self.launch()
        self.time, self.resets = 0, self.resets + 1
        self.units_are_stale = self.trouble == f"reset {self.resets}"
        self.force_restarts += self.units_are_stale
        return self.get_obs(), self.get_state()

    def launch(self):
        if self.trouble == "no game":
            raise FileNotFoundError("no such folder: StarCraftII/Versions")
        dict.fromkeys("123456789A")[self.given.get("difficulty", "7")]
        assert not self.launches, "a second game was started"
        self.launches += 1
        self.log(1)

    def step(self, actions):
        assert all(self.get_avail_actions()[i][action] for i, action in enumerate(actions))
        self.time, self.steps = self.time + 1, self.steps + 1
        if self.trouble == f"step {self.steps}":
            self.force_restarts += 1
            return 0, True, {}
        won, late = actions[0] == 6 or self.units_are_stale, self.time == self.limit
        self.battles += won or late
        info = {"battle_won": won, "dead_allies": 0, "dead_enemies": 3 * won}
        if late and not won and self.given.get("continuing_episode"):
            info["episode_limit"] = True
        return 20.0 * won, won or late, info

    def get_obs(self):
        return [np.full(30 + 2 * self.timed, self.time / 5, np.float32)] * 3

    def get_state(self):
        return np.full(48, self.time / 5, np.float32)

    def get_avail_actions(self):
        return [[0, 1, 1, 1, 1, 1, int(self.time > 1), 0, 0]] * 3

    def save_replay(self):
        assert self.launches
        Path(self.given["replay_dir"], "3m.SC2Replay").write_text(f"{self.battles} episodes")

    def close(self):
        self.log(-self.launches)
        self.launches = 0

    def log(self, change):
        if self.trouble and Path(self.trouble).is_dir():
            with Path(self.trouble, "games.txt").open("a") as file:
                file.write(f"{change}\n")

"""Stands in for SMACv2's wrapper. It draws nothing, and plays the stand-in for SMAC."""

from smac.env import StarCraft2Env

ONLY_IN_V2 = "obs_own_pos", "use_unit_ranges", "min_attack_range", "conic_fov", "prob_obs_enemy"


class StarCraftCapabilityEnvWrapper:
    def __init__(self, **arguments):
        self.given, drawn = dict(arguments), arguments.pop("capability_config")
        for key in drawn.keys() - {"n_units", "n_enemies"}:
            assert "env_key" not in drawn[key], "the real one writes into its config"
            drawn[key]["env_key"] = key
        for key in ONLY_IN_V2:
            del arguments[key]
        self.env = StarCraft2Env(**arguments | {"map_name": "3m"})

    def __getattr__(self, name):
        return getattr(self.env, name)

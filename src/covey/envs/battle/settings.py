"""The `env.*` settings of a battle. Those that SMAC has too have its defaults."""

from typing import Annotated, Literal

from pydantic import Field

from covey.settings.base import LARGEST_WEIGHT, Rate, Settings, Weight


class BattleSettings(Settings):
    obs_all_health: bool = True
    """Show other units' life and shields. An agent then sees its own too."""
    obs_own_health: bool = True
    """Show an agent its own life and shields."""
    obs_last_action: bool = False
    """Show the last actions of the allies in sight."""
    obs_timestep_number: bool = False
    """Show how much of the time limit has passed."""
    # SMAC puts an unused 0 before that number. Only migrated runs change this, so it isn't listed.
    obs_timestep_blank: bool = True
    obs_wipe_unspotted: bool = False
    """Hide the enemies that are listed before one that no ally has spotted. SMAC doesn't."""
    state_last_action: bool = True
    """Put every agent's last action in the state."""
    state_timestep_number: bool = False
    """Put in the state how much of the time limit has passed."""
    reward_sparse: bool = False
    """Pay only 1 for a win and -1 for a loss, before scaling."""
    reward_only_positive: bool = True
    """Charge nothing for the damage and deaths that allies suffer."""
    reward_death_value: Weight = 10.0
    """The reward for a kill."""
    reward_win: Weight = 200.0
    """The reward for a win."""
    reward_defeat: Annotated[float, Field(ge=-LARGEST_WEIGHT, le=LARGEST_WEIGHT)] = 0.0
    """The reward for a loss."""
    reward_negative_scale: Weight = 0.5
    """The weight of what allies suffer, when it is charged."""
    reward_scale: bool = True
    """Scale rewards so that a win without regeneration returns reward_scale_rate."""
    reward_scale_rate: Rate = 20.0
    """That return."""
    reward_regeneration: bool = True
    """Pay, as SMAC does, for a step in which enemies regain more than they lose."""
    scripted_allies: bool = False
    """Ignore the actions, and let the enemy's script play the allies too."""
    enemy: Literal["script", "agents"] = "script"
    """Who commands the enemies: the game's script, or agents that see the map turned round."""


class DraftSettings(BattleSettings):
    obs_timestep_blank: bool = False
    obs_wipe_unspotted: bool = True
    """Hide the enemies that are listed before one that no ally has spotted, as SMACv2 does."""
    reward_regeneration: bool = False
    """Pay for a step in which enemies regain more than they lose. SMACv2 doesn't."""

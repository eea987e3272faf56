"""What the viewer calls each number of a unit's observation, and each of its actions."""

from covey.envs.battle.data import Draft
from covey.envs.battle.sensing import Sensors

MOVES = "north", "south", "east", "west"


def action_names(sensors: Sensors) -> list[str]:
    battle = sensors.battle
    heals = any(battle.unit(name).heals for name in battle.types[0])
    verb = "attack/heal" if heals else "attack"
    return ["no-op", "stop", *MOVES, *(f"{verb} {i}" for i in range(sensors.field.enemies))]


def observation_names(sensors: Sensors, number: int) -> list[str]:
    """For the army's unit of that number, in the order of `Sensors.observations`."""
    settings, (allied_types, enemy_types) = sensors.settings, sensors.battle.types
    bits, place = sensors.allies.types.shape[1], ["distance", "x", "y"]

    def health(has_shields: bool, is_shown: bool) -> list[str]:
        return ["life", "shields"][: 1 + has_shields] if is_shown else []

    def kinds(types: list[str]) -> list[str]:
        return [f"is {types[i]}" if i < len(types) else f"unused {i}" for i in range(bits)]

    enemy = ["in range", *place, *health(sensors.enemies.has_shields, settings.obs_all_health)]
    ally = ["visible", *place, *health(sensors.allies.has_shields, settings.obs_all_health)]
    ally += kinds(allied_types)
    ally += [f"did {name}" for name in action_names(sensors) if settings.obs_last_action]
    own = health(sensors.allies.has_shields, settings.obs_all_health or settings.obs_own_health)
    own += ["x", "y"] if isinstance(sensors.battle, Draft) else []
    own += kinds(allied_types)
    if settings.obs_timestep_number:
        own += ["blank", "time"] if settings.obs_timestep_blank else ["time"]
    parts = {
        "can move": MOVES,
        **{f"enemy {i}": enemy + kinds(enemy_types) for i in range(sensors.field.enemies)},
        **{f"ally {i}": ally for i in sensors.others[number]},
        "own": own,
    }
    return [f"{part}.{label}" for part, labels in parts.items() for label in labels]

"""SMAC's maps and SMACv2's scenarios, for the catalogue."""

from functools import partial

from covey.envs.base import Env
from covey.envs.battle.data import BATTLES, Draft, Map
from covey.envs.battle.duel import Duel
from covey.envs.battle.env import BattleEnv
from covey.envs.battle.settings import BattleSettings, DraftSettings
from covey.envs.task import Family, Task


def task_of(battle: Map | Draft) -> Task:
    settings = DraftSettings if isinstance(battle, Draft) else BattleSettings
    return Task(battle.summary, settings, partial(_make, battle))


def _make(battle: Map | Draft, settings: BattleSettings) -> Env:
    return (Duel if settings.enemy == "agents" else BattleEnv)(battle, settings)


_TASKS = {name: task_of(battle) for name, battle in BATTLES.items()}
STARCRAFT = Family(_TASKS.get, list(_TASKS))

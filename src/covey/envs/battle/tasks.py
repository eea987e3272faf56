"""SMAC's maps and SMACv2's scenarios, for the catalogue."""

from functools import partial

from covey.envs.base import Env
from covey.envs.battle.data import BATTLES, Draft, Map
from covey.envs.battle.duel import Duel
from covey.envs.battle.env import BattleEnv
from covey.envs.battle.settings import BattleSettings, DraftSettings
from covey.envs.task import Family, Task
from covey.errors import InputError
from covey.settings.text import Table

SCRIPT = "script"


def task_of(battle: Map | Draft) -> Task:
    settings = DraftSettings if isinstance(battle, Draft) else BattleSettings
    return Task(battle.summary, settings, partial(_make, battle), _assign_sides)


def _make(battle: Map | Draft, settings: BattleSettings) -> Env:
    return (Duel if settings.enemy == "agents" else BattleEnv)(battle, settings)


def _assign_sides(teams: Table, env: Table, self_play: bool) -> tuple[Table, Table]:
    """`--team` and `--self-play` say who commands each army."""
    if teams.get("enemy") == SCRIPT:
        return {k: who for k, who in teams.items() if k != "enemy"}, env | {"enemy": SCRIPT}
    if teams.get("agent") == SCRIPT:  # the battle then ignores the agents' actions
        return teams | {"agent": "random"}, {"enemy": "agents"} | env | {"scripted_allies": True}
    if "enemy" in teams or self_play:
        if env.get("enemy") == SCRIPT:
            raise InputError(
                "Your settings give the enemies to the script, so nobody else can play them. "
                "Add --set env.enemy=agents."
            )
        return teams, {"enemy": "agents"} | env
    return teams, env


_TASKS = {name: task_of(battle) for name, battle in BATTLES.items()}
STARCRAFT = Family(_TASKS.get, list(_TASKS))

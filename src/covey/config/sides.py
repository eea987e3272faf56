"""Who plays against whom: a battle's two sides, and the sides of self-play."""

from collections.abc import Sequence
from dataclasses import replace

from covey.config.file import Config, RunSettings
from covey.envs.battle.data import BATTLES
from covey.envs.battle.duel import Duel
from covey.envs.catalogue import BATTLE
from covey.envs.source import Environment, Source
from covey.errors import InputError
from covey.learners.algorithms import find_algorithm
from covey.learners.mirror import are_alike
from covey.learners.teams import RANDOM, Player
from covey.settings.text import Table, merge
from covey.types import EnvSpec, Team

SCRIPT = "script"


def with_battle_sides(environment: Environment, given: Table) -> Table:
    """In a battle, `--team` and `--self-play` say who commands each army."""
    name = environment if isinstance(environment, str) else ""
    if not (name in BATTLES or name.startswith(BATTLE)):
        return given
    asked = Config.parse(given | {"environment": ""})
    teams, env = dict(asked.teams), dict(asked.env)
    if teams.get("enemy") == SCRIPT:
        del teams["enemy"]
        env["enemy"] = SCRIPT
    elif teams.get("agent") == SCRIPT:
        teams["agent"] = RANDOM  # the battle ignores their actions
        env = {"enemy": "agents"} | env | {"scripted_allies": True}
    elif "enemy" in teams or RunSettings.parse(asked.run, "run.").self_play:
        env.setdefault("enemy", "agents")
        if env["enemy"] == SCRIPT:
            raise InputError(
                "Your settings give the enemies to the script, so nobody else can play them. "
                "Add --set env.enemy=agents."
            )
    return given | {"teams": teams, "env": env}


def with_rival_roles(source: Source, given: Table, run: RunSettings) -> Table:
    """For self-play in a user's environment whose agents have one role, each gets its own."""
    if run.self_play and not (source.is_built_in or run.roles) and len(source.spec.roles) == 1:
        return merge(given, {"run": {"roles": {agent: agent for agent in source.spec.agents}}})
    return given


def as_self_play(players: Sequence[Player], source: Source, spec: EnvSpec) -> tuple[Player, ...]:
    """Each learner that is like an earlier one, in its spaces and its settings, mirrors it."""
    learning = [player for player in players if player.learns]
    if len(learning) < 2 or (source.is_built_in and len(spec.sides) < 2):
        raise InputError(
            f"Self-play needs two opposing sides that learn, and this run of {source.label} "
            "has one. Leave out --self-play."
        )
    found: list[Player] = []
    # Armies of one type each have the same spaces, whichever types those are.
    may_share = not isinstance(source.compiled, Duel) or source.compiled.has_like_armies
    for player in players:
        if player.learns:
            _check(player)
            twin = next((x for x in found if may_share and _are_twins(x, player, spec)), None)
            player = replace(player, mirrors=twin.roles if twin else ())
        found.append(player)
    return tuple(found)


def _check(player: Player) -> None:
    if not find_algorithm(player.algorithm).lineage:
        raise InputError("Self-play needs one of covey's algorithms, or a subclass of one.")
    if player.settings.get("ensemble", 1) > 1:
        raise InputError("Self-play has a pool in place of an ensemble. Set algo.ensemble=1.")


def _are_twins(a: Player, b: Player, spec: EnvSpec) -> bool:
    same = (a.algorithm, a.settings) == (b.algorithm, b.settings)
    if not (same and are_alike(Team(spec, a.roles), Team(spec, b.roles))):
        return False
    if spec.state_size and a.learner(spec).settings.reads_state:
        raise InputError(
            "One policy plays both sides here, and the environment's state doesn't tell a critic "
            "which it is judging. Set algo.use_state=false."
        )
    return True

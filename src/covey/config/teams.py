"""Works out a run's teams: their roles, who plays each, and with what settings."""

from collections.abc import Callable
from pathlib import Path

from covey.config.file import Config, RunSettings
from covey.errors import InputError, unknown
from covey.learners.algorithms import ALGORITHMS, find_algorithm, is_algorithm
from covey.learners.teams import FROZEN, RANDOM, Player
from covey.settings.text import Table, merge
from covey.types import EnvSpec

Roles = tuple[str, ...]


def assign_roles(config: Config, spec: EnvSpec) -> dict[Roles, str]:
    """Each team's roles and its WHO. Roles that `teams` doesn't name stay with their side."""
    teams: dict[Roles, str] = {}
    named: set[str] = set()
    for text, who in config.teams.items():
        roles = [role.strip() for role in text.split(",")]
        for role in roles:
            if role not in spec.roles:
                raise unknown("role", role, spec.roles)
            if role in named:
                raise InputError(f"The role {role} is in two teams. Name each role once.")
            named.add(role)
        teams[tuple(role for role in spec.roles if role in roles)] = who
    sides = spec.sides
    if len(sides) == 1 and RunSettings.parse(config.run, "run.").self_play:
        sides = tuple((role,) for role in spec.roles)  # a Python environment declares none
    for side in sides:
        if rest := tuple(role for role in spec.roles if role in side and role not in named):
            teams[rest] = config.algorithm
    return dict(sorted(teams.items(), key=lambda team: spec.roles.index(team[0][0])))


def make_player(
    config: Config, roles: Roles, who: str, base: Callable[[str, Roles, Table], Table]
) -> Player:
    """`base(who, roles, own)` gives a team's settings, before its own are laid over them."""
    own = own_settings(config, roles)
    if is_algorithm(who):
        values = merge(base(who, roles, own), own)
        prefix = f"team.{roles[0]}." if own else "algo."
        settings = find_algorithm(who).parse(values, prefix)
        return Player(roles, who, settings.model_dump(mode="json"))
    if own:
        raise InputError(f"The team {','.join(roles)} doesn't learn, so it takes no settings.")
    return Player(roles, RANDOM if who == RANDOM else FROZEN)


def check_who(who: str) -> None:
    looks_like_run = "/" in who or "\\" in who or Path(who.partition("@")[0]).exists()
    if not (is_algorithm(who) or who == RANDOM or (who and looks_like_run)):
        raise unknown("algorithm or run folder", who, [*ALGORITHMS, RANDOM])


def own_settings(config: Config, roles: Roles) -> Table:
    own: Table = {}
    for role in roles:
        for key, value in config.team.get(role, {}).items():
            if own.setdefault(key, value) != value:
                raise InputError(
                    f"The roles {','.join(roles)} are one team, so they can't differ in {key}. "
                    f"Split them with --team {role}={config.algorithm}."
                )
    return own

"""Works out a run's teams: their roles, who plays each, and with what settings."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from covey.config.file import Config
from covey.config.places import read_run_policy
from covey.errors import InputError, unknown
from covey.hosts.rules import find_rule, names_rule
from covey.learners.algorithms import ALGORITHMS, find_algorithm, is_algorithm
from covey.learners.mirror import are_alike
from covey.learners.teams import FROZEN, RANDOM, RULE, Player, Teams
from covey.settings.text import Table, merge
from covey.store.seeds import one_of
from covey.types import EnvSpec, Team

Roles = tuple[str, ...]


def assign_roles(config: Config, spec: EnvSpec, self_play: bool) -> dict[Roles, str]:
    """Returns each team's roles and its player. Roles that no team names stay with their side."""
    if strange := [role for role in config.team if role not in spec.roles]:
        raise unknown("role", strange[0], spec.roles, "team.")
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
    if len(sides) == 1 and self_play:
        sides = tuple((role,) for role in spec.roles)  # a Python environment declares none
    for side in sides:
        if rest := tuple(role for role in spec.roles if role in side and role not in named):
            teams[rest] = config.algorithm
    return dict(sorted(teams.items(), key=lambda team: spec.roles.index(team[0][0])))


def make_player(config: Config, roles: Roles, who: str, defaults: Table) -> Player:
    """Makes a player. A team's own settings win over the config's, and those over `defaults`."""
    own = own_settings(config, roles)
    if is_algorithm(who):
        algorithm = find_algorithm(who)
        values = merge(algorithm.settings_among(merge(defaults, config.algo), own), own)
        settings = algorithm.parse(values, f"team.{roles[0]}." if own else "algo.")
        return Player(roles, who, settings.model_dump(mode="json"))
    if own:
        raise InputError(f"The team {','.join(roles)} doesn't learn, so it takes no settings.")
    if names_rule(who):
        find_rule(who)
        return Player(roles, RULE, rule=who)
    looks_like_run = "/" in who or "\\" in who or Path(who.partition("@")[0]).exists()
    if who != RANDOM and not (who and looks_like_run):
        raise unknown("algorithm or run folder", who, [*ALGORITHMS, RANDOM])
    return Player(roles, RANDOM if who == RANDOM else FROZEN)


def may_need_rule(who: str) -> bool:
    """Whether a team's player is a rule, or a frozen run that has one."""
    if who == RANDOM or is_algorithm(who):
        return False
    with suppress(InputError):  # the run has its own copy of one that has gone
        return names_rule(who) or bool(read_run_policy(one_of(who)).teams.rules)
    return True


def check_algo_keys(config: Config) -> None:
    """Refuses an `algo.*` setting that no team has."""
    main = find_algorithm(config.algorithm)
    others = [find_algorithm(who) for who in config.teams.values() if is_algorithm(who)]
    known = {
        key
        for algorithm in (main, *others)
        for own in ({}, *config.team.values())
        for key in algorithm.settings_among(config.algo, own)
    }
    if strange := [key for key in config.algo if key not in known]:
        raise unknown("setting", strange[0], main.settings_for(config.algo).model_fields, "algo.")


def with_shared_policies(teams: Teams) -> Teams:
    """Makes each side that is like an earlier one play that one's policy."""
    spec, found = teams.spec, list[Player]()
    for player in teams.players:
        same = [x for x in found if player.learns and replace(x, roles=player.roles) == player]
        team = Team(spec, player.roles)
        twin = next((x for x in same if are_alike(Team(spec, x.roles), team)), None)
        if twin and spec.state_size and getattr(twin.learner(spec).settings, "reads_state", False):
            raise InputError(
                "One policy plays both sides here, and the environment's state doesn't tell a "
                "critic which it is judging. Set algo.use_state=false."
            )
        found.append(replace(player, mirrors=twin.roles if twin else ()))
    return Teams(spec, tuple(found))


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

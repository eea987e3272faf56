"""Turns a request into a plan that is known to be sound, before anything is compiled or written."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from covey.config.file import TABLES, Config, RunSettings, read_config_table
from covey.config.inherit import frozen_source
from covey.config.presets import preset
from covey.config.teams import assign_roles, check_who, make_player, own_settings
from covey.envs.source import Environment, Source, open_source
from covey.errors import InputError, command, unknown
from covey.hosts.worker import pack
from covey.learners.algorithms import ALGORITHMS, find_algorithm
from covey.learners.teams import FROZEN, RANDOM, Player, Teams
from covey.settings.text import Table, merge, nest
from covey.spaces.layout import describe_mismatch
from covey.store.wandb import check_wandb


@dataclass(frozen=True)
class Plan:
    config: Config  # fully resolved
    run: RunSettings
    source: Source
    teams: Teams

    def __post_init__(self) -> None:
        if not any(player.learns for player in self.teams.players):
            raise InputError("No team is left to learn. Give at least one of them an algorithm.")
        for learner in self.teams.learners:
            learner.check(self.run.num_envs, self.run.rollout_length)
        if self.run.wandb_project:
            check_wandb()
        if self.run.workers and not self.source.compiled:
            pack(self.source.recipe, self.source.spec, 0)

    @property
    def title(self) -> str:
        return f"{self.config.algorithm} on {self.source.label}"


def settings_table(settings: Mapping[str, Any] | None, tables: tuple[str, ...] = TABLES) -> Table:
    """Nest dotted keys, each of which must start with one of `tables`."""
    table = nest(settings or {})
    for key, value in table.items():
        if key not in tables or not isinstance(value, Mapping):
            starts = ", ".join(f"{name}." for name in tables)
            given = next(name for name in settings or {} if str(name).partition(".")[0] == key)
            raise InputError(f"Unknown setting {given!r}. Here, settings start with: {starts}")
    return table


def gather(file: Path | None, settings: Mapping[str, Any] | None, **flags: Any) -> Table:
    """What the user asked for: the config file, and the flags over it."""
    table = read_config_table(file) if file else {}
    flags = {key: value for key, value in flags.items() if value is not None}
    run = table.get("run")
    if "steps" in flags and isinstance(run, dict) and run.get("horizon", 0) == table.get("steps"):
        del run["horizon"]  # it only repeated the file's steps, so it follows the new ones
    given = settings_table(settings)
    if isinstance(by_team := table.get("team"), dict):
        for own in filter(lambda each: isinstance(each, dict), by_team.values()):
            for key in given.get("algo", {}):
                own.pop(key, None)  # a flag is for every team, whatever the file says of one
    return merge(table, given, flags)


def plan_run(algorithm: str, environment: Environment, given: Table) -> Plan:
    if algorithm not in ALGORITHMS and isinstance(environment, str) and environment in ALGORITHMS:
        raise InputError(f"The algorithm comes first: {command('train', environment, algorithm)}")
    find_algorithm(algorithm)  # an unknown name fails before the environment is opened
    asked = Config.parse(given | {"algorithm": algorithm, "environment": ""})
    RunSettings.parse(asked.run, "run.")
    source = open_source(environment, asked.env)
    given = given | {"algorithm": algorithm, "environment": source.name, "env": source.arguments}
    given.pop("format", None)  # a new run has today's, whichever its config file had
    for role in asked.team:
        if role not in source.spec.roles:
            raise unknown("role", role, source.spec.roles, "team.")
    assigned = assign_roles(asked, source.spec)

    def preset_for(who: str, own: Table) -> Table:
        """A team's own settings meet the presets' conditions as `algo.*` settings do."""
        return preset(who, source.name, merge(given, {"algo": own}))

    def base(who: str, own: Table) -> Table:
        shared = find_algorithm(who).settings_among(asked.algo)
        return merge(preset_for(who, own).get("algo", {}), shared)

    usual = preset_for(algorithm, {})
    main_teams = [roles for roles, who in assigned.items() if who == algorithm]
    by_team = [preset_for(algorithm, own_settings(asked, roles)) for roles in main_teams]
    if steps := [each["steps"] for each in by_team if "steps" in each]:
        usual["steps"] = max(steps)
    config = Config.parse(merge(usual, given))
    algo, run = _algo_settings(config), _run_settings(config)
    players, teams, team = [], {}, {}
    for roles, who in assigned.items():
        check_who(who)
        player = make_player(config, roles, who, base)
        if player.algorithm == FROZEN:
            player, who = replace(player, source=frozen_source(who, roles, source)), _anchored(who)
        players.append(player)
        if config.teams:
            teams[",".join(roles)] = who
        inherited = algo if who == algorithm else {}
        if own := {k: v for k, v in player.settings.items() if inherited.get(k) != v}:
            team[roles[0]] = own
    resolved = {"algo": algo, "run": run.model_dump(), "teams": teams, "team": team}
    config = config.model_copy(update=resolved | {"init": config.init and _anchored(config.init)})
    config.to_toml()  # fails now if it can't be stored
    return Plan(config, run, source, Teams(source.spec, tuple(players)))


def plan_resume(config: Config, stored: Teams, environment: Environment | None) -> Plan:
    """The plan of an existing run. Its frozen teams come from its own copy of them."""
    source = open_source(environment or config.environment, config.env)
    if mismatch := describe_mismatch(stored.spec, source.spec):
        raise InputError(f"The run can't go on in this environment: {mismatch}.")

    def player(roles: tuple[str, ...], who: str) -> Player:
        if who in (*ALGORITHMS, RANDOM):
            return make_player(
                config, roles, who, lambda *_: config.algo if who == config.algorithm else {}
            )
        for each in stored.players:
            if each.roles == roles and each.source:
                return each
        raise unknown("algorithm", who, ALGORITHMS)

    players = tuple(player(*team) for team in assign_roles(config, stored.spec).items())
    spec = replace(stored.spec, all_act=source.spec.all_act, masked=source.spec.masked)
    return Plan(config, _run_settings(config), source, Teams(spec, players))


def _algo_settings(config: Config) -> Table:
    """The main algorithm's, resolved. Those that only another team's has are left to that team."""
    main = find_algorithm(config.algorithm)
    others = [ALGORITHMS[who] for who in config.teams.values() if who in ALGORITHMS]
    theirs = {key for other in others for key in other.settings_among(config.algo)}
    rest = {key: value for key, value in config.algo.items() if key not in theirs}
    given = main.settings_among(config.algo) | rest
    return main.settings.parse(given, "algo.").model_dump(mode="json")


def _run_settings(config: Config) -> RunSettings:
    run = RunSettings.parse(config.run, "run.")
    return run.model_copy(update={"horizon": run.horizon or config.steps})


def _anchored(run: str) -> str:
    return str(Path(run).expanduser().absolute())

"""Turns a request into a plan that is known to be sound, before training is compiled or begun."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from covey.config import code
from covey.config.defaults import defaults
from covey.config.file import DEFAULT_STEPS, TABLES, Config, RunSettings, read_config_table
from covey.config.inherit import frozen_source, network_settings, read_fitting
from covey.config.places import look_where_started
from covey.config.reading import as_read, may_read_state, reading_defaults
from covey.config.sides import as_self_play, with_battle_sides, with_rival_roles
from covey.config.sizing import sized_copies, sized_lengths, sized_minibatches, sized_replay
from covey.config.teams import Roles, assign_roles, check_who, make_player
from covey.config.vetting import vet
from covey.envs.source import Environment, Source, open_source, place_of
from covey.errors import InputError, command, unknown
from covey.hosts.inspection import MUST_RENDER, RENDERING
from covey.hosts.worker import pack
from covey.learners.algorithms import ALGORITHMS, find_algorithm, is_algorithm
from covey.learners.teams import FROZEN, RANDOM, Player, Teams
from covey.nn.kernels import library as kernels
from covey.settings.text import Table, flatten, merge, nest
from covey.spaces.layout import describe_mismatch, with_roles
from covey.store.wandb import check_wandb
from covey.system import machine
from covey.system.importing import short_name
from covey.types import EnvSpec

# From an algorithm, a team's roles and its own settings: what it has where nothing was asked.
Unasked = Callable[[str, Roles, Table], Table]
DENSE_REWARD = (
    "Its episodes are short and its reward changes at nearly every step, so the agents look only "
    "a few steps ahead. If a move can pay off much later, set algo.gamma=0.99."
)


@dataclass(frozen=True)
class Plan:
    config: Config  # fully resolved
    run: RunSettings
    source: Source
    teams: Teams
    chosen: Table = field(default_factory=dict)  # dotted settings, fitted to the environment

    def __post_init__(self) -> None:
        if not any(player.learns for player in self.teams.players):
            raise InputError("No team is left to learn. Give at least one of them an algorithm.")
        for learner in self.teams.learners:
            learner.check(self.run.num_envs, self.run.rollout_length)
        kernels.choose(self.run.kernels)
        if self.run.wandb_project:
            check_wandb()
        if self.run.workers and not self.source.compiled:
            pack(self.source.recipe)

    @property
    def title(self) -> str:
        return f"{short_name(self.config.algorithm)} on {self.source.label}"

    @property
    def rivals(self) -> dict[int, list[int]]:
        """By team number, the opposing teams that learn too, where there are any."""
        roles = {i: set(p.roles) for i, p in enumerate(self.teams.players) if p.learns}

        def oppose(i: int, j: int) -> bool:
            allied = any(roles[i] | roles[j] <= set(side) for side in self.teams.spec.sides)
            return i != j and (self.run.self_play or not allied)

        return {i: found for i in roles if (found := [j for j in roles if oppose(i, j)])}

    @cached_property  # or a user's file would be read again, as they edit it
    def instructions(self) -> str:
        """Those of the kernels that it trains with. A new learner may differentiate twice."""
        is_ours = all(find_algorithm(p.algorithm).lineage for p in self.teams.players if p.learns)
        setting = self.run.kernels
        return kernels.choose(kernels.XLA if setting == "auto" and not is_ours else setting)

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the run was set up."""
        notes = [image.description for image in self.teams.spec.images]
        if self.run.kernels == "auto" and (warning := kernels.slower_path()):
            notes.append(warning)
        if self.teams.spec.shaped and self.run.shaping:
            notes.append(
                "Its shaped reward is learnt from too, and fades over the first "
                f"{self.run.shaping:.0%} of the run (run.shaping). No return counts it."
            )
        if self.run.self_play:
            shared = any(player.mirrors for player in self.teams.players)
            sides = " against ".join(learner.team.name for learner in self.teams.learning)
            notes.append(f"Self-play: {sides}, with {'one policy' if shared else 'a policy each'}.")
        if "env.render_mode" in self.chosen:
            notes.append(MUST_RENDER)
        if "algo.gamma" in self.chosen:
            notes.append(DENSE_REWARD)
        if self.chosen:
            values = ", ".join(f"{key}={str(x).lower()}" for key, x in self.chosen.items())
            notes.append(f"Chosen to fit this environment: {values}.")
        return notes

    def reading(self, spec: EnvSpec) -> "Plan":
        source, teams = replace(self.source, spec=spec), replace(self.teams, spec=spec)
        return replace(self, source=source, teams=teams)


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


def plan_run(
    algorithm: str, environment: Environment, given: Table, cores: int | None = None
) -> Plan:
    """`cores` are those that the run will have, if it must share the machine."""
    plan, _ = draft_run(algorithm, environment, given, cores)
    found = vet(plan.source, plan.run)
    if found.must_render or found.dense_length:
        shown = {"env": RENDERING} if found.must_render else {}
        fitted, _ = draft_run(
            algorithm, environment, merge(given, shown), cores, found.dense_length
        )
        chosen = flatten(shown) | _differences(plan.config, fitted.config) | fitted.chosen
        plan = replace(fitted, chosen=chosen)
    return plan.reading(replace(plan.teams.spec, respawns=found.respawns))


def draft_run(
    algorithm: str, environment: Environment, given: Table, cores: int | None = None, dense: int = 0
) -> tuple[Plan, EnvSpec]:
    """The plan before its environment is inspected, and all that the environment offers.

    `dense` is the length of its episodes, where their reward is known to be dense.
    """
    if algorithm not in ALGORITHMS and isinstance(environment, str) and environment in ALGORITHMS:
        raise InputError(f"The algorithm comes first: {command('train', environment, algorithm)}")
    given = code.anchored(given | {"algorithm": algorithm})
    find_algorithm(algorithm := given["algorithm"])  # it fails before the environment is opened
    given = with_battle_sides(environment, given)
    asked = Config.parse(given | {"environment": ""})
    asked_run = RunSettings.parse(asked.run, "run.")
    source = open_source(environment, asked.env, may_read_state(asked))
    given = with_rival_roles(source, given, asked_run)
    asked_run = RunSettings.parse(given.get("run", {}), "run.")
    source = replace(source, spec=with_roles(source.spec, asked_run.roles))
    given = given | {"environment": source.name, "env": source.arguments}
    is_all_ours = source.is_built_in and not code.places_in(given)
    given |= {"started_in": "" if is_all_ours else str(Path.cwd())}
    for key in ("format", "from_run"):  # a new run has its own, whatever its config file had
        given.pop(key, None)
    start = read_fitting(asked.init, source).teams if asked.init else None

    def unasked(who: str, roles: Roles, own: Table) -> Table:
        kept = network_settings(start, roles, who) if start else {}
        if asked.format < 3:  # a config from before there were such settings
            kept.setdefault("layer_norm", False)
        if asked.format < 4:
            kept["normalise_rewards"] = False
        own = kept | asked.algo | own
        table = defaults(who, source, own, dense, asked_run.presets, asked_run.self_play)
        return merge(table, {"algo": kept})

    # How the environment is read decides its size, and that decides how much of it fits.
    usual = _resolve(source, given, unasked, {})
    earlier = [player.source.spec for player in usual.teams.players if player.source]
    earlier += [start.spec] if start else []
    chosen: Table = {
        "algo": reading_defaults(usual.teams, earlier, from_format_1=asked.format == 1)
    }
    by_algorithm = {p.algorithm: chosen for p in usual.teams.players if p.learns}
    compiled = source.compiled is not None
    plan = _resolve(source, given, unasked, by_algorithm) if chosen["algo"] else usual
    spec = as_read(plan.teams, earlier, compiled)
    if not (source.is_built_in and asked_run.presets):
        steps = unasked(algorithm, (), {}).get("steps", DEFAULT_STEPS)
        steps, episodes = sized_lengths(source.spec, steps, usual.run.eval_episodes, compiled)
        run = {"num_envs": sized_copies(spec, usual.run), "eval_episodes": episodes}
        run["workers"] = min(usual.run.workers, cores or machine.cores())
        chosen |= {"steps": steps, "run": run}
        for player in (player for player in usual.teams.players if player.learns):
            sized = {"algo": sized_replay(spec, player.settings, steps)}
            by_algorithm[player.algorithm] = merge(chosen, sized)
        plan = _resolve(source, given, unasked, {algorithm: chosen} | by_algorithm)
    return replace(plan.reading(spec), chosen=_differences(usual.config, plan.config)), source.spec


def _resolve(source: Source, given: Table, unasked: Unasked, chosen: Mapping[str, Table]) -> Plan:
    """Lay the user's settings over those `chosen` for each algorithm, and those over the rest."""
    asked = Config.parse(given)
    algorithm = asked.algorithm
    for role in asked.team:
        if role not in source.spec.roles:
            raise unknown("role", role, source.spec.roles, "team.")
    assigned = assign_roles(asked, source.spec)

    def beneath(who: str, roles: Roles, own: Table) -> Table:
        return merge(unasked(who, roles, own), chosen.get(who, {}))

    main_teams = [roles for roles, who in assigned.items() if who == algorithm]
    usual = beneath(algorithm, main_teams[0] if main_teams else (), {})
    run = RunSettings.parse(merge(usual, given).get("run", {}), "run.")

    def fitting(who: str, roles: Roles, own: Table) -> Table:
        found = sized_minibatches(beneath(who, roles, own)["algo"], run)
        return find_algorithm(who).settings_among(found)

    def base(who: str, roles: Roles, own: Table) -> Table:
        return merge(fitting(who, roles, own), find_algorithm(who).settings_among(asked.algo, own))

    usual["algo"] = fitting(algorithm, main_teams[0] if main_teams else (), {})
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
    return _plan(config, source, source.spec, players)


def _plan(config: Config, source: Source, spec: EnvSpec, players: Sequence[Player]) -> Plan:
    run = _run_settings(config)
    players = as_self_play(players, source, spec) if run.self_play else tuple(players)
    return Plan(config, run, source, Teams(spec, players))


def _differences(usual: Config, chosen: Config) -> Table:
    before, after = (flatten(each.model_dump()) for each in (usual, chosen))
    del after["run.horizon"]  # it only follows the steps
    return {key: value for key, value in after.items() if before.get(key) != value}


def reopen(config: Config, environment: Environment, arguments: Table, trained: EnvSpec) -> Source:
    """A stored run's environment. A module that was beside the run's start is found again."""
    moved = environment == config.environment and look_where_started(config)
    try:
        return open_source(environment, arguments, with_state=bool(trained.state_size))
    except InputError as error:
        if environment == config.environment and _is_gone(place_of(config.environment)):
            raise InputError(f"{error} If it has moved, name it with --env.") from None
        if not moved:
            raise
        raise InputError(
            f"{error}\nThe run was started in {config.started_in}. If its environment reads files "
            "from there, run the command there."
        ) from None


def _is_gone(place: str) -> bool:
    return Path(place).is_absolute() and not Path(place).exists()


def plan_resume(config: Config, stored: Teams, environment: Environment | None) -> Plan:
    """The plan of an existing run. Its frozen teams come from its own copy of them."""
    look_where_started(config)
    source = reopen(config, environment or config.environment, config.env, stored.spec)
    if mismatch := describe_mismatch(stored.spec, source.spec):
        raise InputError(f"The run can't go on in this environment: {mismatch}.")

    def base(who: str, roles: Roles, own: Table) -> Table:
        if who != config.algorithm:
            return {}
        # A team with other parts lacks the settings of the usual ones. Unknown keys stay, and fail.
        usual, its = (find_algorithm(who).settings_among(config.algo, over) for over in ({}, own))
        return {key: x for key, x in config.algo.items() if key in its or key not in usual}

    def player(roles: tuple[str, ...], who: str) -> Player:
        if is_algorithm(who) or who == RANDOM:
            return make_player(config, roles, who, base)
        for each in stored.players:
            if each.roles == roles and each.source:
                return each
        raise unknown("algorithm", who, ALGORITHMS)

    players = tuple(player(*team) for team in assign_roles(config, stored.spec).items())
    known = {name: getattr(source.spec, name) for name in ("all_act", "masked", "mask_orders")}
    spec = replace(stored.spec, **known)
    return _plan(config, source, spec, players)


def _algo_settings(config: Config) -> Table:
    """The main algorithm's, resolved. Those that only another team's has are left to that team."""
    main = find_algorithm(config.algorithm)
    others = [find_algorithm(who) for who in config.teams.values() if is_algorithm(who)]
    theirs = {
        key
        for other in (main, *others)
        for own in ({}, *config.team.values())
        for key in other.settings_among(config.algo, own)
    }
    rest = {key: value for key, value in config.algo.items() if key not in theirs}
    given = main.settings_among(config.algo) | rest
    return main.parse(given).model_dump(mode="json")


def _run_settings(config: Config) -> RunSettings:
    run = RunSettings.parse(config.run, "run.")
    return run.model_copy(update={"horizon": run.horizon or config.steps})


def _anchored(run: str) -> str:
    return str(Path(run).expanduser().absolute())

"""Decides every setting of a new run in one pass: defaults, sizes that fit, and then the user's."""

from dataclasses import replace
from pathlib import Path

from covey.config.defaults import DATA, FROM_A_CLONE, Layer, default_layers, is_crowd
from covey.config.file import DEFAULT_STEPS, Config, RunSettings
from covey.config.inherit import is_clone, network_settings, read_fitting
from covey.config.memory import fit_replay
from covey.config.reading import as_read, reading_defaults
from covey.config.sizing import fit_algo, fit_minibatches, fit_run, fit_workers
from covey.config.teams import Roles, assign_roles, check_algo_keys, make_player, own_settings
from covey.config.widening import NARROW, choose_width, widened
from covey.envs.source import Source
from covey.learners.algorithms import find_algorithm, is_algorithm
from covey.learners.ppo.joint import JointLearner
from covey.learners.teams import FROZEN, Player, Teams
from covey.settings.text import Table, flatten, merge
from covey.store.seeds import one_of, population
from covey.types import EnvSpec

FITTED, WIDENED, GIVEN = "fitted", "widened", "given"


def resolve(asked: Config, source: Source, cores: int) -> tuple[Config, Teams, dict[str, str]]:
    """Returns the complete config, its teams, and by dotted key where each value came from."""
    check_algo_keys(asked)
    flags = RunSettings.parse(asked.run, "run.")
    assigned = assign_roles(asked, source.spec, flags.self_play)
    start = read_fitting(asked.init, source).teams if asked.init else None
    frozen = {
        roles: read_fitting(one_of(who), source, roles).teams
        for roles, who in assigned.items()
        if not is_algorithm(who) and make_player(asked, roles, who, {}).algorithm == FROZEN
    }
    earlier = [teams.spec for teams in (*frozen.values(), start) if teams]

    # Each team's settings. The config's own [algo] is that of one more team, with no roles.
    main = next((roles for roles, who in assigned.items() if who == asked.algorithm), ())
    layers, players = {}, {}
    for roles, who in (assigned | {(): asked.algorithm}).items():
        layers[roles] = _team_layers(asked, source, who, roles or main, start, earlier)
        player = make_player(asked, roles, who, _merged(layers[roles]).get("algo", {}))
        members = len(population(who, flags.pool_size)) if roles in frozen else 0
        players[roles] = replace(player, source=frozen.get(roles), population=members)
    teams = Teams(source.spec, tuple(players[roles] for roles in assigned))
    spec = as_read(teams, earlier, bool(source.compiled))
    teams = replace(teams, spec=spec)

    # Sizes that fit the environment, unless a preset already suits it or the user has set them.
    is_sized = not (source.is_built_in and flags.presets) or is_crowd(source, flags)
    given = asked.model_dump(include={"steps", "run", "algo"}, exclude_unset=True)
    defaults = _merged(layers[()])
    run = RunSettings.parse(merge(defaults, given)["run"], "run.")
    usual = {"steps": defaults["steps"], "run": run.model_dump()}
    sizes = fit_run(source, spec, usual["steps"], run, cores, bool(asked.data)) if is_sized else {}
    fitted = RunSettings.parse(merge(usual, sizes, given)["run"])
    sizes = _changes(merge(sizes, {"run": fit_workers(source, fitted)}), usual, given)
    narrow = merge(usual, sizes)

    # Wider sizes, on an accelerator.
    is_traced = source.compiled and not (teams.rules or asked.data)
    width = run.width or (choose_width(asked, teams, narrow) if is_traced else 1)
    wide = widened(narrow, width) | {"run": widened(narrow["run"], width) | {"width": width}}
    wide = _changes(wide, merge(narrow, NARROW), given)
    table = merge(narrow, wide, given)
    decided = {"horizon": run.horizon or table["steps"], "width": width}
    run = RunSettings.parse(table["run"] | decided, "run.")

    # Each learner's own sizes follow those of the run.
    for roles, player in players.items():
        if player.learns and (algorithm := find_algorithm(player.algorithm)).lineage:
            algo = fit_algo(spec, player.settings, narrow["steps"]) if is_sized else {}
            own = asked.algo | own_settings(asked, roles) | dict.fromkeys(algorithm.own_keys)
            algo = _changes(algo | fit_minibatches(player.settings, run), player.settings, own)
            wider = _widened_algo(spec, player.settings | algo, width, own)
            players[roles] = replace(player, settings=player.settings | algo | wider)
            layers[roles] += Layer(FITTED, {"algo": algo}), Layer(WIDENED, {"algo": wider})

    config = asked.model_copy(update={"steps": table["steps"], "run": run.model_dump()})
    config = _with_teams(config, players.pop(()).settings, assigned, players)
    origins = _origins(*layers[()], Layer(FITTED, sizes), Layer(WIDENED, wide), Layer(GIVEN, given))
    for roles in assigned:
        theirs = Layer(GIVEN, {"algo": asked.algo | own_settings(asked, roles)})
        found = _origins(*layers[roles], theirs)
        for key in config.team.get(roles[0], ()):
            origins[f"team.{roles[0]}.{key}"] = found.get(f"algo.{key}", "default")
    return config, Teams(spec, tuple(players.values())), origins


def _team_layers(
    asked: Config,
    source: Source,
    who: str,
    roles: Roles,
    start: Teams | None,
    earlier: list[EnvSpec],
) -> list[Layer]:
    """Returns the defaults of a team that `who` plays. `start` has the teams of any `--init`."""
    if not is_algorithm(who):
        return []
    algorithm = find_algorithm(who)
    sections = [DATA] if asked.data else [FROM_A_CLONE] if start and is_clone(start, roles) else []
    layers = default_layers(who, source, RunSettings.parse(asked.run), sections)
    if not algorithm.lineage:
        return layers
    inherited = network_settings(start, roles) if start else {}
    if FROM_A_CLONE in sections and issubclass(algorithm.learner, JointLearner):
        inherited.pop("network", None)  # it has its own, which the clone must have too
    reading = reading_defaults(source.spec, earlier)
    return [*layers, Layer(FITTED, {"algo": reading}), Layer("--init", {"algo": inherited})]


def _widened_algo(spec: EnvSpec, algo: Table, width: int, given: Table) -> Table:
    wider = widened(algo, width)
    if "replay_size" in wider:
        wider |= fit_replay(spec, algo | wider, wide=True)
    return _changes(wider, algo, given)


def _origins(*layers: Layer) -> dict[str, str]:
    return {key: layer.origin for layer in layers for key in flatten(layer.table)}


def _with_teams(
    config: Config, algo: Table, assigned: dict[Roles, str], players: dict[Roles, Player]
) -> Config:
    """Returns the config with each team's player, and its settings that differ from `algo`."""
    teams, by_team = {}, {}
    for roles, player in players.items():
        if config.teams:
            who = assigned[roles]
            teams[",".join(roles)] = _absolute(who) if player.source else who
        shared = algo if player.algorithm == config.algorithm else {}
        if own := {key: x for key, x in player.settings.items() if shared.get(key) != x}:
            by_team[roles[0]] = own
    init = config.init and _absolute(config.init)
    return config.model_copy(update={"algo": algo, "teams": teams, "team": by_team, "init": init})


def _merged(layers: list[Layer]) -> Table:
    return merge({"steps": DEFAULT_STEPS, "run": {}}, *(layer.table for layer in layers))


def _changes(fitted: Table, before: Table, given: Table) -> Table:
    """Returns the part of `fitted` that differs from `before`, and that the user didn't set."""
    return {
        key: _changes(x, before[key], given.get(key, {})) if isinstance(x, dict) else x
        for key, x in fitted.items()
        if isinstance(x, dict) or (x != before[key] and key not in given)
    }


def _absolute(run: str) -> str:
    return str(Path(run).expanduser().absolute())

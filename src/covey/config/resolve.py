"""Decides every setting of a new run in one pass: defaults, sizes that fit, and then the user's."""

from dataclasses import replace
from pathlib import Path

from covey.config.defaults import Layer, default_layers
from covey.config.file import DEFAULT_STEPS, Config, RunSettings
from covey.config.inherit import network_settings, read_fitting
from covey.config.reading import as_read, reading_defaults
from covey.config.sizing import fit_algo, fit_minibatches, fit_run
from covey.config.teams import Roles, assign_roles, check_algo_keys, make_player
from covey.envs.source import Source
from covey.learners.algorithms import find_algorithm, is_algorithm
from covey.learners.teams import FROZEN, Player, Teams
from covey.settings.text import Table, flatten, merge

FITTED, GIVEN = "fitted", "given"


def resolve(asked: Config, source: Source, cores: int) -> tuple[Config, Teams, dict[str, str]]:
    """The complete config, its teams, and by dotted key where each value came from."""
    check_algo_keys(asked)
    flags = RunSettings.parse(asked.run, "run.")
    assigned = assign_roles(asked, source.spec, flags.self_play)
    start = read_fitting(asked.init, source).teams if asked.init else None
    frozen = {
        roles: read_fitting(who, source, roles).teams
        for roles, who in assigned.items()
        if not is_algorithm(who) and make_player(asked, roles, who, {}).algorithm == FROZEN
    }
    earlier = [teams.spec for teams in (*frozen.values(), start) if teams]

    def layers_of(roles: Roles, who: str) -> list[Layer]:
        layers = default_layers(who, source, flags) if is_algorithm(who) else []
        if layers and find_algorithm(who).lineage:
            layers.append(Layer(FITTED, {"algo": reading_defaults(source.spec, earlier)}))
            layers.append(
                Layer("--init", {"algo": network_settings(start, roles) if start else {}})
            )
        return layers

    def player_of(roles: Roles, who: str) -> Player:
        player = make_player(asked, roles, who, _merged(layers[roles]).get("algo", {}))
        return replace(player, source=frozen.get(roles))

    # The config's [algo] is that of a team with no roles, and so no settings of its own.
    main = next((roles for roles, who in assigned.items() if who == asked.algorithm), ())
    layers = {roles: layers_of(roles, who) for roles, who in assigned.items()}
    layers[()] = layers_of(main, asked.algorithm)
    players = {
        roles: player_of(roles, who) for roles, who in (assigned | {(): asked.algorithm}).items()
    }
    teams = Teams(source.spec, tuple(players[roles] for roles in assigned))
    spec = as_read(teams, earlier, bool(source.compiled))

    given = asked.model_dump(include={"steps", "run", "algo"}, exclude_unset=True)
    is_sized = not (source.is_built_in and flags.presets)  # presets already suit their environment
    unasked = merge({"steps": DEFAULT_STEPS}, _merged(layers[()]))
    run = RunSettings.parse(merge(unasked, given)["run"], "run.")
    sizes = fit_run(source, spec, unasked["steps"], run, cores) if is_sized else {}
    sizes = _changes(sizes, {"steps": unasked["steps"], "run": run.model_dump()}, given)
    table = merge(unasked, sizes, given)
    run = RunSettings.parse(table["run"] | {"horizon": run.horizon or table["steps"]}, "run.")
    for roles, player in players.items():
        if player.learns and find_algorithm(player.algorithm).lineage:
            algo = fit_minibatches(player.settings, run)
            algo |= (
                fit_algo(spec, player.settings, merge(unasked, sizes)["steps"]) if is_sized else {}
            )
            own = merge(asked.algo, *(asked.team.get(role, {}) for role in roles))
            own |= dict.fromkeys(find_algorithm(player.algorithm).own_keys)
            algo = _changes(algo, player.settings, own)
            players[roles] = replace(player, settings=player.settings | algo)
            layers[roles].append(Layer(FITTED, {"algo": algo}))

    algo = players.pop(()).settings
    resolved = {
        "steps": table["steps"],
        "algo": algo,
        "run": run.model_dump(),
        "teams": {},
        "team": {},
    }
    for roles, player in players.items():
        if asked.teams:
            resolved["teams"][",".join(roles)] = (
                _absolute(assigned[roles]) if player.source else assigned[roles]
            )
        shared = algo if player.algorithm == asked.algorithm else {}
        if own := {key: x for key, x in player.settings.items() if shared.get(key) != x}:
            resolved["team"][roles[0]] = own
    config = asked.model_copy(update=resolved | {"init": asked.init and _absolute(asked.init)})
    origins = {
        key: layer.origin
        for layer in (*layers[()], Layer(FITTED, sizes), Layer(GIVEN, given))
        for key in flatten(layer.table)
    }
    return config, Teams(spec, tuple(players.values())), origins


def _merged(layers: list[Layer]) -> Table:
    return merge({"run": {}}, *(layer.table for layer in layers))


def _changes(fitted: Table, before: Table, given: Table) -> Table:
    """The part of `fitted` that differs from `before`, and that the user didn't set."""
    return {
        key: _changes(x, before[key], given.get(key, {})) if isinstance(x, dict) else x
        for key, x in fitted.items()
        if isinstance(x, dict) or (x != before[key] and key not in given)
    }


def _absolute(run: str) -> str:
    return str(Path(run).expanduser().absolute())

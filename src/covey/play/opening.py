"""Opens a POLICY, which is a run, a rule or random play, and an environment that it fits."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jax
from pydantic import Field

from covey.config import trust, versions
from covey.config.defaults import default_layers
from covey.config.file import EpisodeCount, RunSettings
from covey.config.inherit import fitted
from covey.config.inspecting import check_before_training
from covey.config.places import check_rules, read_run_config, read_run_policy
from covey.config.plan import reopen
from covey.config.request import settings_table
from covey.config.twins import carried_arguments
from covey.envs.source import Environment, Source, anchored, open_source
from covey.errors import InputError
from covey.hosts.recipe import RENDERING
from covey.hosts.rules import find_rule, name_rule, names_rule
from covey.learners.teams import RANDOM, RULE, Player, StoredPolicy, Teams
from covey.play.evaluate import Evaluator
from covey.settings.base import Count, Seed, Settings
from covey.settings.text import merge
from covey.spaces.layout import with_roles
from covey.store.folder import Place, RunFolder, locate_policy
from covey.system.compiler import use_compilation_cache
from covey.system.importing import anchor, interpreter
from covey.types import EnvSpec

Dotted = Mapping[str, Any]
HOSTED_COPIES = 8  # for a rule, which gains nothing from more


class Play(Settings):
    episodes: EpisodeCount
    seed: Seed


class Show(Play):
    episodes: Annotated[Count, Field(le=1000)]


class Opened(NamedTuple):
    policy: StoredPolicy
    source: Source
    settings: RunSettings

    def evaluator(self, episodes: int, copies: int = 0) -> closing[Evaluator]:
        """It plays as many `copies` at once as suit the environment, unless that is given."""
        source, teams, run = self.source, self.policy.teams, self.settings
        traced = not teams.rules
        return closing(Evaluator(source, teams.spec, run, episodes, traced=traced, copies=copies))

    def drawn(self) -> "Opened":
        """The same, with a Python environment's copies made to render."""
        recipe = replace(self.source.recipe, drawn=True)
        return self._replace(source=replace(self.source, recipe=recipe))


def policy_name(policy: Any) -> str:
    """The text that stands for a run, a folder of seeds or a rule that was given from Python."""
    if isinstance(policy, PathLike) and str(policy) == RANDOM:
        return str(Path(policy).absolute())
    return name_rule(policy) if callable(policy) else str(getattr(policy, "_name", policy))


def listed(policies: Any) -> list[str]:
    """The names of a list of policies that was given from Python."""
    if isinstance(policies, str | PathLike) or callable(policies) or not len(policies):
        raise InputError('Give a list of policies, such as [run, "random"].')
    return [*map(policy_name, policies)]


def is_run(name: str) -> bool:
    return name != RANDOM and (Path(name).expanduser().is_dir() or not names_rule(name))


def open_for_play(
    policy: Place,
    env: Environment | None = None,
    settings: Dotted | None = None,
    own_env: Environment | None = None,
    arguments: Dotted | None = None,
) -> Opened:
    """A POLICY, and an environment that it fits: `env`, or else the run's own.

    `arguments` stand in for all of the `env` settings that a run would bring with it.
    """
    use_compilation_cache()
    given, name = settings_table(settings, ("env", "run")), str(policy)
    if is_run(name):
        return _open_run(name, env, given, own_env, arguments)
    if not (env := env or own_env):
        raise InputError(f"{name} has no environment of its own. Name one with --env.")
    python = interpreter(RunSettings.parse(given.get("run", {}), "run.").python)
    source = open_source(env, given.get("env", {}), python=python)
    is_quick = source.compiled or source.recipe.batched
    copies = {} if is_quick else {"num_envs": 1 if source.heavy else HOSTED_COPIES}
    run = RunSettings.parse(copies | given.get("run", {}), "run.")
    found = check_before_training(source, run)
    if found.must_render:
        source = open_source(env, RENDERING | source.arguments, python=python)
    spec = replace(with_roles(source.spec, run.roles), respawns=found.respawns)
    source = replace(source, spec=spec)
    return Opened(unlearnt(name, source.spec), source, run)


def open_beside(stage: Opened, policy: str) -> Opened:
    """Another POLICY, in the same environment and with the same settings."""
    if not is_run(policy):
        return stage._replace(policy=unlearnt(policy, stage.policy.teams.spec))
    source = stage.source
    python = {"run.python": source.recipe.python} if source.recipe.python else None
    opened = open_for_play(policy, source.given, python, arguments=source.arguments)
    return opened._replace(settings=stage.settings)


def unlearnt(name: str, spec: EnvSpec, parts: Sequence[tuple[str, ...]] = ()) -> StoredPolicy:
    """Random play or a rule, for every agent. Each of any `parts` gets a player of its own."""
    if rule := "" if name == RANDOM else anchor(name):
        find_rule(rule)
    players = (
        Player(roles, RULE if rule else RANDOM, rule=rule) for roles in parts or [spec.roles]
    )
    teams = Teams(spec, tuple(players))
    return StoredPolicy(teams, jax.eval_shape(teams.new_policies, 0), 0)


def _open_run(
    run: str,
    env: Environment | None,
    given: Dotted,
    own_env: Environment | None,
    arguments: Dotted | None,
) -> Opened:
    folder = RunFolder.existing(locate_policy(run)[0].path)
    config, policy = read_run_config(folder), read_run_policy(run)
    check_rules(run, policy.teams)
    if not (env or own_env or config.environment):
        raise InputError(f"{folder.path} learnt from data alone. Name an environment with --env.")
    if not (env or own_env):
        trust.require(folder, config, trust.environment_code(config))
    if arguments is None:
        arguments = carried_arguments(config.environment, config.env, env) if env else config.env
    arguments = merge(arguments, given.get("env", {}))
    # Its interpreter and its infos are for its own environment.
    is_own = not env or (isinstance(env, str) and anchored(env) == config.environment)
    stored = config.run | ({} if is_own else {"python": "", "infos": (), "limits": {}})
    python = interpreter(RunSettings.parse(merge(stored, given.get("run", {})), "run.").python)
    if "python" not in given.get("run", {}) and python:
        trust.require_interpreter(folder, config)
    elif python and not (env or own_env):
        trust.require_named(folder, config)
    chosen = env or own_env or config.environment
    source = reopen(config, chosen, arguments, policy.teams.spec, python)
    for file in [] if env or own_env else versions.edited_environment(config):
        warnings.warn(f"{file} has changed since {folder.path} was trained.", stacklevel=1)
    policy = fitted(run, policy, source, config.run.get("roles"))
    # Another environment has its own ideas of how many copies can run, and where.
    algorithm = next((p.algorithm for p in policy.teams.players if p.learns), "")
    is_other = algorithm and source.name != config.environment
    layers = default_layers(algorithm, source, RunSettings()) if is_other else []
    usual = merge(*(layer.table.get("run", {}) for layer in layers))
    wanted = {"num_envs", "workers", "worker_timeout"} & usual.keys()
    run_settings = merge(stored, {key: usual[key] for key in wanted}, given.get("run", {}))
    return Opened(policy, source, RunSettings.parse(run_settings, "run."))

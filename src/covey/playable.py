"""Whatever can be evaluated, recorded and rendered: a run's policy, a rule, or random play."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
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
from covey.data.record import write_record
from covey.envs.source import REAL_GAMES, Environment, Source, anchored, open_source, twin_of
from covey.errors import InputError
from covey.hosts.recipe import RENDERING
from covey.hosts.rules import find_rule, name_rule, names_rule
from covey.learners.teams import RANDOM, RULE, Player, StoredPolicy, Teams
from covey.notebook import Animation
from covey.play import render
from covey.play.evaluate import Evaluator, Figures, Limit, Played
from covey.play.record import record
from covey.play.result import Result
from covey.settings.base import Count, Seed, Settings
from covey.settings.text import merge
from covey.spaces.layout import with_roles
from covey.store.files import check_suffix, make_folder
from covey.store.folder import Place, RunFolder, locate_policy
from covey.system.compiler import single_precision, use_compilation_cache
from covey.system.importing import anchor, interpreter
from covey.system.keys import Purpose
from covey.system.sources import pinning
from covey.types import EnvSpec, Team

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

    def evaluator(self, episodes: int) -> closing[Evaluator]:
        teams = self.policy.teams
        return closing(
            Evaluator(self.source, teams.spec, self.settings, episodes, traced=not teams.rules)
        )


class Evaluation(NamedTuple):
    played: Played
    figures: Figures


class Playable:
    """A POLICY. `covey.open` makes one of a rule or of "random", and a `Run` is one too."""

    def __init__(self, policy: Any, env: Environment | None = None) -> None:
        self._name, self._env = policy_name(policy), env

    def __repr__(self) -> str:
        return f"covey.open({self._name!r})"

    def evaluate(
        self,
        episodes: int = 1000,
        *,
        seed: int = 0,
        sample: bool = False,
        env: Environment | None = None,
        settings: Dotted | None = None,
        save_replay: Place | None = None,
    ) -> Figures:
        """What `covey eval --json` prints: each agent's mean undiscounted `return`, and more.

        `env` and `env.*` settings move the policy to another environment that its weights fit.
        `save_replay` is a folder for the replay of the real StarCraft II.
        """
        return self.play(episodes, seed, sample, env, settings, save_replay).figures

    @single_precision()
    @pinning()
    def play(
        self,
        episodes: int,
        seed: int = 0,
        sample: bool = False,
        env: Environment | None = None,
        settings: Dotted | None = None,
        save_replay: Place | None = None,
    ) -> Evaluation:
        """As `evaluate`, with every episode's scores."""
        asked = Play.parse({"episodes": episodes, "seed": seed})
        if save_replay is not None:
            settings = {**(settings or {}), **self._replay_settings(env, Path(save_replay))}
        opened = open_for_play(self._name, env, settings, self._env)
        with opened.evaluator(asked.episodes) as evaluator:
            played = evaluator.play(
                opened.policy.policies, asked.seed, Purpose.EVALUATE, bool(sample)
            )
        if not is_run(self._name):  # one rule may play several sides
            spec = played.teams[0].spec
            played = played._replace(teams=tuple(Team(spec, side) for side in spec.sides))
        figures = played.figures() | {
            "intervals": Result([played], are_seeds=False).intervals(),
            "episode_returns": {agent: x.tolist() for agent, x in played.by_agent().items()},
        }
        if seeds := evaluator.backend.episode_seeds(asked.seed, Purpose.EVALUATE, asked.episodes):
            figures["episode_seeds"] = seeds
        return Evaluation(played, figures)

    @single_precision()
    @pinning()
    def record(
        self,
        episodes: int = 10,
        *,
        out: Place | None = None,
        seed: int = 0,
        sample: bool = False,
        env: Environment | None = None,
        settings: Dotted | None = None,
    ) -> dict[str, np.ndarray]:
        """Every transition of the episodes that `evaluate` plays. `out` is a .npz file for them."""
        asked = Play.parse({"episodes": episodes, "seed": seed})
        if path := Path(out).expanduser() if out else None:
            check_suffix(path, ".npz")
            make_folder(path.parent)
        opened = open_for_play(self._name, env, settings, self._env)
        with opened.evaluator(asked.episodes) as evaluator:
            arrays = record(evaluator, opened.policy.policies, asked.seed, bool(sample))
        if path:
            write_record(path, arrays)
        return arrays

    @single_precision()
    def render(
        self,
        out: Place | None = None,
        *,
        episodes: int = 3,
        seed: int = 0,
        sample: bool = False,
        env: Environment | None = None,
        settings: Dotted | None = None,
        show: bool = False,
    ) -> Path | None:
        """Write a .gif or .mp4, by default episodes.gif in the run, and return its path.

        `show` plays the episodes in a window, and then writes a file only if `out` is given.
        """
        asked = Show.parse({"episodes": episodes, "seed": seed})
        home = locate_policy(self._name)[0].path if is_run(self._name) else Path()
        path = Path(out).expanduser() if out else None if show else home / "episodes.gif"
        if game_map := self._real_game_map(env):
            raise InputError(
                "covey can't draw the real game. Use `covey eval RUN --save-replay DIR`, or draw "
                f"the simulator with --env {game_map}."
            )
        policy, source, run = open_for_play(self._name, env, settings, self._env)
        if path:
            render.check_destination(path)
        limit = Limit.of(source, run).steps
        with closing(render.Stage(source.recipe, policy.teams.spec, run.worker_timeout)) as stage:
            episode = (stage, policy, asked.episodes, asked.seed, bool(sample), limit)
            rate = stage.frames_a_second()
            if path:
                render.write_animation(path, render.play(*episode), rate)
            if show:
                render.show(source.label, render.play(*episode), rate)
        return path and Animation(path)

    def _real_game_map(self, env: Environment | None) -> str:
        """Told from the name alone, since opening the game takes minutes."""
        name = env or self._env
        if not name and is_run(self._name):
            name = read_run_config(locate_policy(self._name)[0]).environment
        is_real = isinstance(name, str) and name.startswith(REAL_GAMES)
        return twin_of(str(name)) if is_real else ""

    def _replay_settings(self, env: Environment | None, folder: Path) -> Dotted:
        if not self._real_game_map(env):
            raise InputError(
                "Only the real game writes replays: add --env smac:MAP. "
                "For an animation, use `covey render`."
            )
        make_folder(folder := folder.expanduser().absolute())
        # One game plays every episode, so that one replay holds them all.
        return {"env.replay_dir": str(folder), "run.num_envs": 1, "run.workers": 0}


def policy_name(policy: Any) -> str:
    """The text that stands for a run, a folder of seeds or a rule that was given from Python."""
    if isinstance(policy, PathLike) and str(policy) == RANDOM:
        return str(Path(policy).absolute())
    return name_rule(policy) if callable(policy) else str(getattr(policy, "_name", policy))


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

"""A run, as users hold it."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from covey.config.code import among, was_trained_with
from covey.config.defaults import default_layers
from covey.config.file import EpisodeCount, RunSettings, read_config
from covey.config.inherit import fitted
from covey.config.places import read_run_config, read_run_policy
from covey.config.plan import reopen
from covey.config.request import settings_table
from covey.config.twins import carried_arguments
from covey.envs.source import Environment, Source
from covey.errors import InputError
from covey.hosts.recipe import close
from covey.learners.teams import StoredPolicy
from covey.notebook import Animation, run_as_html
from covey.play import render
from covey.play.evaluate import Evaluator, Figures, Limit
from covey.play.policy import Policy
from covey.play.record import record
from covey.settings.base import Count, Seed, Settings
from covey.settings.text import merge
from covey.store.files import check_suffix, make_folder, replacing
from covey.store.folder import Place, RunFolder, locate_policy
from covey.store.logs import as_columns, read_metrics
from covey.store.policies import read_policy
from covey.system.compiler import single_precision, use_compilation_cache
from covey.system.importing import anchor
from covey.system.keys import Purpose
from covey.training import launch
from covey.training.recorder import read_summary
from covey.training.session import Callback
from covey.training.signals import stop_requests

Dotted = Mapping[str, Any]


class Play(Settings):
    episodes: EpisodeCount
    seed: Seed


class Show(Play):
    episodes: Annotated[Count, Field(le=1000)]


class Run:
    """A run folder. `covey.train` and `covey.open` make one."""

    def __init__(self, run: Place, env: Environment | None = None) -> None:
        self._name, self._env = run, env
        self._folder = RunFolder.existing(locate_policy(run)[0].path)
        read_config(self._folder.config)

    def __repr__(self) -> str:
        return f"covey.open({str(self._name)!r})"

    def _repr_html_(self) -> str:
        return run_as_html(self._folder)

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def policy(self) -> Policy:
        """The policy, as `covey.load` gives it. It is the same object until the run goes on."""
        if "_policy" not in vars(self):
            self._policy = load(self._name)
        return self._policy

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return read_summary(self._folder)

    @property
    def metrics(self) -> dict[str, np.ndarray]:
        """What metrics.csv holds, by column. An empty cell is NaN."""
        return as_columns(read_metrics(self._folder.metrics))

    @single_precision()
    def resume(
        self,
        steps: int | str | None = None,
        *,
        env: str | None = None,
        callback: Callback | None = None,
        quiet: bool = False,
    ) -> "Run":
        """Go on from the newest checkpoint.

        `steps` is the new total, and `env` the environment's name from now on, if it has moved.
        """
        if Path(self._name).expanduser() != self.path:
            raise InputError(
                f"Only a whole run can be resumed, not {self._name}. "
                "To train on from that policy, start a new run with --init."
            )
        vars(self).pop("_policy", None)
        opening = launch.resuming(self._folder, steps, self._env, moved_to=env)
        with stop_requests() as stop, opening as session:
            launch.show_training(session, quiet, callback, stop)
        return self

    @single_precision()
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
        asked = Play.parse({"episodes": episodes, "seed": seed})
        if save_replay is not None:
            settings = {**(settings or {}), **self._replay_settings(env, Path(save_replay))}
        policy, source, run = open_for_play(self._name, env, settings, self._env)
        with closing(Evaluator(source, policy.teams.spec, run, asked.episodes)) as evaluator:
            played = evaluator.play(policy.policies, asked.seed, Purpose.EVALUATE, bool(sample))
        return played.figures() | {"episode_returns": played.episode_returns()}

    @single_precision()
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
        policy, source, run = open_for_play(self._name, env, settings, self._env)
        with closing(Evaluator(source, policy.teams.spec, run, asked.episodes)) as evaluator:
            arrays = record(evaluator, policy.policies, asked.seed, bool(sample))
        if path:
            with replacing(path) as partial, partial.open("wb") as file:
                np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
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
        path = Path(out).expanduser() if out else None if show else self.path / "episodes.gif"
        if game_map := self._real_game_map(env):
            raise InputError(
                "covey can't draw the real game. Use `covey eval RUN --save-replay DIR`, or draw "
                f"the simulator with --env {game_map}."
            )
        policy, source, run = open_for_play(self._name, env, settings, self._env)
        if path:
            render.check_destination(path)
        world = render.make_for_rendering(source.recipe)
        rate = getattr(world, "metadata", {}).get("render_fps") or 10
        limit = Limit.of(source, run).steps
        episode = (world, policy, asked.episodes, asked.seed, bool(sample), limit)
        try:
            if path:
                render.write_animation(path, render.play(*episode), rate)
            if show:
                render.show(source.label, render.play(*episode), rate)
        finally:
            close(world)
        return path and Animation(path)

    def _real_game_map(self, env: Environment | None) -> str:
        """Told from the name alone, since opening the game takes minutes."""
        name = env or read_config(self._folder.config).environment
        is_real = isinstance(name, str) and name.startswith("smac:")
        return str(name).removeprefix("smac:") if is_real else ""

    def _replay_settings(self, env: Environment | None, folder: Path) -> Dotted:
        if not self._real_game_map(env):
            raise InputError(
                "Only the real game writes replays: add --env smac:MAP. "
                "For an animation, use `covey render`."
            )
        make_folder(folder := folder.expanduser().absolute())
        # One game plays every episode, so that one replay holds them all.
        return {"env.replay_dir": str(folder), "run.num_envs": 1, "run.workers": 0}


def open_for_play(
    run: Place,
    env: Environment | None = None,
    settings: Dotted | None = None,
    own_env: Environment | None = None,
) -> tuple[StoredPolicy, Source, RunSettings]:
    """A run's policy, and an environment that it fits: `env`, or else the run's own."""
    use_compilation_cache()
    config = read_run_config(RunFolder.existing(locate_policy(run)[0].path))
    given, policy = settings_table(settings, ("env", "run")), read_run_policy(run)
    arguments = carried_arguments(config.environment, config.env, env) if env else config.env
    arguments = merge(arguments, given.get("env", {}))
    source = reopen(config, env or own_env or config.environment, arguments, policy.teams.spec)
    policy = fitted(run, policy, source, config.run.get("roles"))
    # Another environment has its own ideas of how many copies can run, and where.
    algorithm = next((p.algorithm for p in policy.teams.players if p.learns), "")
    is_other = algorithm and source.name != config.environment
    layers = default_layers(algorithm, source, RunSettings()) if is_other else []
    usual = merge(*(layer.table.get("run", {}) for layer in layers))
    wanted = {"num_envs", "workers", "worker_timeout"} & usual.keys()
    run_settings = merge(config.run, {key: usual[key] for key in wanted}, given.get("run", {}))
    return policy, source, RunSettings.parse(run_settings, "run.")


@single_precision()
def load(run: Place, *, code: Place | Sequence[Place] = ()) -> Policy:
    """The policy of RUN, RUN@best or RUN@STEP. It needs no environment, and runs no stored code.

    A network of your own is imported only from a file or module that you have trained with on
    this machine, or that you name as `code`.
    """
    given = [code] if isinstance(code, str | PathLike) else code
    places = [anchor(str(place)) for place in given]

    def locate(stored: str) -> str:
        if (place := among(places)(stored)) in places or was_trained_with(place):
            return place
        raise InputError(
            f"The policy of {run} needs the code in {place}, and covey.load runs nothing on a run "
            f"folder's word. If you trust it, say where it is: covey.load(run, code={place!r})."
        )

    use_compilation_cache()
    return Policy(read_policy(locate_policy(run)[1], locate))

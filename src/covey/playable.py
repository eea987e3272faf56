"""What can be evaluated, recorded, rendered and viewed: a run's policy, a rule or random play."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.config.places import read_run_config
from covey.data.record import write_record
from covey.envs.source import REAL_GAMES, Environment, twin_of
from covey.errors import InputError
from covey.notebook import Animation
from covey.play import render
from covey.play.evaluate import Figures, Played
from covey.play.opening import Dotted, Play, Show, is_run, open_for_play, policy_name
from covey.play.record import record
from covey.play.result import Result
from covey.store.files import check_suffix, make_folder
from covey.store.folder import Place, locate_policy
from covey.system.compiler import single_precision
from covey.system.keys import Purpose
from covey.system.sources import pinning
from covey.types import Team
from covey.viewer.page import Page
from covey.viewer.view import EPISODES, view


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
        opened = open_for_play(self._name, env, settings, self._env)
        if path:
            render.check_destination(path)
        with opened.drawn().evaluator(asked.episodes, copies=1) as evaluator:
            episodes_to_draw = evaluator, opened.policy.policies, asked.seed, bool(sample)
            if path:
                render.write_animation(path, *render.film(*episodes_to_draw))
            if show:
                render.show(opened.source.label, *render.film(*episodes_to_draw))
        return path and Animation(path)

    def view(
        self,
        out: Place | None = None,
        *,
        episodes: int = EPISODES,
        seed: int = 0,
        sample: bool = False,
        env: Environment | None = None,
        settings: Dotted | None = None,
        pictures: bool = True,
    ) -> Page:
        """The replay viewer's page for the episodes that `evaluate` plays. A notebook shows it.

        `out` is a .html file for it. Without `pictures`, it is smaller and quicker to make.
        """
        asked = Show.parse({"episodes": episodes, "seed": seed})
        return view([self._name], env, settings, asked, bool(sample), pictures, out, self._env)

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

"""The real StarCraft II, through the `smac` or `smacv2` package, as a PettingZoo environment."""

from contextlib import suppress
from copy import deepcopy
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import Any

import numpy as np

from covey.errors import InputError, RunError, unknown
from covey.hosts.adapters.base import ByAgent, SpacesByAgent
from covey.spaces.smac import NO_OP, smac_spaces
from covey.system.importing import blame, call_factory, import_place

INSTALL = "pip install git+https://github.com/oxwhirl/{}.git"
DIFFICULTIES, TRIES = tuple("123456789A"), 3


class StarCraft(SpacesByAgent):
    """Plays a SMAC map. `arguments` go to its StarCraft2Env, and `reset` starts the game."""

    dead_action = NO_OP

    def __init__(self, map_name: str, /, **arguments: Any) -> None:
        self.metadata = {"name": map_name, "render_modes": []}
        # Without continuing_episode, SMAC's info doesn't tell a time-out from a loss.
        self._arguments = _as_text(arguments) | {"map_name": map_name, "continuing_episode": True}
        try:
            self._game = call_factory(self._game_class(), deepcopy(self._arguments))
        except InputError as error:
            if isinstance(error.__cause__, KeyError) and error.__cause__.args == (map_name,):
                raise unknown("map", map_name, _maps(), "smac:") from None
            raise
        info = self._game.get_env_info()
        size = info["obs_shape"] + self._uncounted(arguments)
        self.observation_spaces, self.action_spaces = smac_spaces(
            info["n_agents"], size, info["n_actions"]
        )
        self.max_cycles = int(info["episode_limit"])
        self.possible_agents = list(self.action_spaces)
        self.agents: list[str] = []
        self.step_was_lost = False
        self._moved = self._finished_one = False

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Start an episode. SMAC takes a seed only when it is made, so later seeds are ignored."""
        if self._moved or not self.agents:  # SMAC must never be reset twice in a row
            if not any(self._start_episode(seed) for _ in range(TRIES)):
                raise RunError(f"StarCraft II crashed {TRIES} times in a row as an episode began.")
            self._read_game()
        self.agents, self._moved = list(self.possible_agents), False
        return self._observe()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents = self.possible_agents
        reward, over, info = self._game.step([int(actions[agent]) for agent in agents])
        # After a crash, SMAC has started a new game, and has nothing to say of the old one.
        self._moved, self.step_was_lost = True, bool(over and not info)
        cut_short = self.step_was_lost or bool(info.get("episode_limit"))
        extra = {}
        if not self.step_was_lost:
            self._read_game()
            if over:
                self._finished_one = True
                counts = {key: info[key] for key in ("dead_allies", "dead_enemies") if key in info}
                extra["metrics"] = {"win_rate": float(info.get("battle_won", False))} | counts
        self.agents = [] if over else self.agents
        observations, infos = self._observe(**extra)
        return (
            observations,
            dict.fromkeys(agents, float(reward)),
            dict.fromkeys(agents, bool(over) and not cut_short),
            dict.fromkeys(agents, cut_short),
            infos,
        )

    def state(self) -> np.ndarray:
        return self._state

    def close(self) -> None:
        try:
            if self._arguments.get("replay_dir") and self._finished_one:
                self._game.save_replay()
        finally:
            self._finished_one, self.agents = False, []
            self._game.close()

    def _game_class(self) -> Any:
        _require("smac")
        try:
            return import_module("smac.env").StarCraft2Env
        except Exception as error:
            if isinstance(error, AttributeError) or not _has_games():
                raise InputError(
                    "The installed `smac` is PyPI's optimiser of that name, not the StarCraft "
                    f"package. Run: pip uninstall smac && {INSTALL.format('smac')}"
                ) from None
            raise InputError(f"Importing smac failed: {blame(error)}") from error

    def _uncounted(self, arguments: dict[str, Any]) -> int:
        """How many numbers of an observation SMAC leaves out of its size."""
        return bool(arguments.get("obs_timestep_number"))

    def _start_episode(self, seed: int | None) -> bool:
        """Reset the game. Return False if it crashed, since SMAC then keeps the old units."""
        if not self._finished_one:
            # Until an episode ends, each reset starts a game and inflates the reward's scale.
            self._game.close()
            self._game = self._game_class()(**{"seed": seed} | deepcopy(self._arguments))
        crashes = getattr(self._game, "force_restarts", 0)
        try:
            self._game.reset()
        except Exception as error:
            if getattr(self._game, "force_restarts", 0) == crashes:
                raise InputError(
                    f"StarCraft II didn't start: {blame(error)}. It needs the game, in "
                    "~/StarCraftII or where SC2PATH says, with SMAC_Maps in its Maps folder."
                ) from error
        survived = getattr(self._game, "force_restarts", 0) == crashes
        self._finished_one &= survived
        return survived

    def _read_game(self) -> None:
        self._observations = np.array(self._game.get_obs(), np.float32)
        self._masks = np.array(self._game.get_avail_actions(), np.int8)
        self._state = np.array(self._game.get_state(), np.float32)

    def _observe(self, **extra: Any) -> tuple[ByAgent, ByAgent]:
        agents = self.possible_agents
        infos = {a: {"action_mask": self._masks[i], **extra} for i, a in enumerate(agents)}
        return dict(zip(agents, self._observations, strict=True)), infos


class StarCraftV2(StarCraft):
    """Plays a SMACv2 scenario with its `published` settings, which `arguments` override."""

    def __init__(self, published: dict[str, Any], /, **arguments: Any) -> None:
        settings = published | arguments
        super().__init__(settings.pop("map_name"), **settings)

    def _game_class(self) -> Any:
        _require("smacv2")
        return import_place("smacv2.env.starcraft2.wrapper").StarCraftCapabilityEnvWrapper

    def _uncounted(self, arguments: dict[str, Any]) -> int:
        return 0


def _as_text(arguments: dict[str, Any]) -> dict[str, Any]:
    """Make sure `game_version` and `difficulty` are text, since `--set` reads digits as numbers."""
    if isinstance(arguments.get("game_version"), int | float):  # 4.10 has become 4.1 by now
        raise InputError("env.game_version must be text, as in --set 'env.game_version=\"4.10\"'.")
    if "difficulty" not in arguments:
        return arguments
    if (difficulty := str(arguments["difficulty"])) not in DIFFICULTIES:
        raise unknown("env.difficulty", difficulty, DIFFICULTIES)
    return arguments | {"difficulty": difficulty}


def _maps() -> list[str]:
    with suppress(ImportError):
        return list(import_module("smac.env.starcraft2.maps.smac_maps").get_smac_map_registry())
    return []


def _require(package: str) -> None:
    if not find_spec(package):
        raise InputError(
            f"The real game needs the {package} package, and StarCraft II itself: "
            f"{INSTALL.format(package)}. It may have a Python of its own, which run.python names. "
            f"Without {package}: in its name, a battle runs in covey's own simulator."
        )


def _has_games() -> bool:
    """Whether `smac` has an `env` module, found without the import that may have failed."""
    spec = find_spec("smac")
    places = list(spec.submodule_search_locations or []) if spec else []
    return PathFinder.find_spec("env", places) is not None

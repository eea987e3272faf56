"""Opens an environment of any kind, from its name or from a callable."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from covey.envs.base import Env
from covey.envs.battle.data import BATTLES
from covey.envs.catalogue import BATTLE, make_compiled
from covey.envs.conformance import check_shapes
from covey.envs.parallel import RENDER_MODES, CompiledParallelEnv
from covey.errors import InputError, unknown
from covey.hosts.adapters.gym import make_gymnasium
from covey.hosts.adapters.smac import StarCraft
from covey.hosts.probe import probe
from covey.hosts.recipe import Recipe
from covey.spaces.images import images_of
from covey.system.importing import anchor, split_target
from covey.types import EnvSpec

Environment = str | Callable[..., Any]
CALLABLE = "callable:"
KINDS = ["pettingzoo:", "gymnasium:", "jaxmarl:", "jax:", "battle:", "smac:"]


@dataclass(frozen=True)
class Source:
    name: str  # as config.toml holds it
    arguments: dict[str, Any]
    spec: EnvSpec
    recipe: Recipe  # makes it as a PettingZoo environment, whatever its kind
    compiled: Env | None = None
    heavy: bool = False  # each copy is a whole game, which takes a core and minutes to start
    draws: bool = True  # whether it has a picture to render

    @property
    def is_built_in(self) -> bool:
        return ":" not in self.name or self.name.startswith(("battle:", "smac:"))

    @property
    def label(self) -> str:
        return label_of(self.name)

    @property
    def given(self) -> Environment:
        """The name or the callable that opens it."""
        return self.recipe.factory if self.name.startswith(CALLABLE) else self.name


def label_of(name: str) -> str:
    """A short name, for titles and folders."""
    parts = name.split(":")
    files = [Path(part).stem for part in parts if part.endswith((".py", ".toml"))]
    named = parts[-1] if parts[0] == "gymnasium" else parts[min(1, len(parts) - 1)]
    return files[0] if files else named.strip("<>").replace("/", "-")


def environment_name(name: str) -> str:
    """A user's class or factory, unless its name says nothing, and else the file or module."""
    inside = split_target(name.partition(":")[2])[1]
    return label_of(name) if inside in ("", "env", "make", "make_env", "parallel_env") else inside


def open_source(
    environment: Environment, arguments: Mapping[str, Any], with_state: bool = False
) -> Source:
    """Unless `with_state`, a Python environment's `state()` isn't called, and is left out."""

    def hosted(name: str, factory: Environment) -> Source:
        recipe = Recipe(factory, dict(arguments))
        spec, draws = probe(recipe, with_state)
        return Source(name, recipe.arguments, spec, recipe, draws=draws)

    arguments = dict(arguments)
    if not isinstance(environment, str):
        if not callable(environment):
            raise InputError(
                "The environment must be a name, or a callable that makes one, such as "
                f"`lambda: {type(environment).__name__}()`: covey needs several copies."
            )
        name = CALLABLE + getattr(environment, "__name__", type(environment).__name__)
        return hosted(name, environment)

    environment = anchored(environment)
    kind, colon, target = environment.partition(":")
    if not colon or kind in ("jaxmarl", "jax", "battle"):
        return _compiled(environment, arguments)
    if kind + colon == CALLABLE:
        raise InputError(
            f"This run's environment was a Python callable ({target}). "
            "Open it with covey.open(path, env=callable), or name an environment with --env."
        )
    if kind == "pettingzoo":
        return hosted(environment, target)
    if kind == "gymnasium":
        return hosted(environment, partial(make_gymnasium, target))
    if kind == "smac":
        return replace(hosted(environment, partial(StarCraft, target)), heavy=True, draws=False)
    raise unknown("kind of environment", kind + colon, KINDS)


def anchored(name: str) -> str:
    """The same name with any file's path made absolute, so that it works from any folder."""
    kind, _, target = name.partition(":")
    if kind == "battle":
        return f"{kind}:{Path(target).expanduser().resolve()}"
    return f"{kind}:{anchor(target)}" if kind in ("pettingzoo", "gymnasium", "jax") else name


def twin_of(name: str) -> str:
    """The built-in environment of which this is the original, or else its own name."""
    mpe2 = re.fullmatch(r"pettingzoo:(?:mpe2|pettingzoo\.mpe)\.(\w+)_v\d+(:\w+)?", name)
    return mpe2[1] if mpe2 else name.removeprefix("smac:")


def preset_name(name: str) -> str:
    """The name by which presets know it. A user's own environment is known only by its kind."""
    kind, colon, _ = twin_of(name).partition(":")
    if name.startswith("smac:"):
        return BATTLE
    return BATTLE + name if name in BATTLES else kind + colon


def place_of(name: str) -> str:
    """The file or the module that a name has after its kind."""
    kind, _, target = name.partition(":")
    return target if kind == "battle" else split_target(target)[0]


def _compiled(name: str, arguments: dict[str, Any]) -> Source:
    # It changes how `covey.make` shows an episode, and nothing in the episode.
    if (mode := arguments.pop("render_mode", None)) not in (None, *RENDER_MODES):
        raise unknown("render_mode", str(mode), RENDER_MODES)
    env, arguments = make_compiled(name, arguments)
    spec = env.spec
    if name.startswith(("jax:", "jaxmarl:")):
        images = tuple(image for group in spec.groups for image in images_of(group))
        spec = replace(spec, masked=bool(check_shapes(env).masks), images=images)
    recipe = Recipe(partial(CompiledParallelEnv, env, name))
    return Source(name, arguments, spec, recipe, env, draws=type(env).draw is not Env.draw)

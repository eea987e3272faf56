"""Opens an environment of any kind, from its name or from a callable."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from covey.envs.base import Env
from covey.envs.catalogue import make_compiled
from covey.envs.conformance import check_shapes
from covey.envs.parallel import RENDER_MODES, CompiledParallelEnv
from covey.errors import InputError, unknown
from covey.hosts.probe import probe
from covey.hosts.recipe import Recipe
from covey.hosts.smac import StarCraft
from covey.importing import anchor
from covey.types import EnvSpec

Environment = str | Callable[..., Any]
CALLABLE = "callable:"


@dataclass(frozen=True)
class Source:
    name: str  # as config.toml holds it
    arguments: dict[str, Any]
    spec: EnvSpec
    recipe: Recipe  # makes it as a PettingZoo environment, whatever its kind
    compiled: Env | None = None

    @property
    def label(self) -> str:
        """A short name, for titles and folders."""
        parts = self.name.split(":")
        files = [Path(part).stem for part in parts if part.endswith((".py", ".toml"))]
        return files[0] if files else parts[min(1, len(parts) - 1)].strip("<>")


def open_source(environment: Environment, arguments: Mapping[str, Any]) -> Source:
    arguments = dict(arguments)
    if not isinstance(environment, str):
        if not callable(environment):
            raise InputError(
                "The environment must be a name, or a callable that makes one, such as "
                f"`lambda: {type(environment).__name__}()`: covey needs several copies."
            )
        name = CALLABLE + getattr(environment, "__name__", type(environment).__name__)
        return _hosted(name, Recipe(environment, arguments))

    kind, colon, target = environment.partition(":")
    if not colon:
        return _compiled(environment, arguments)
    if kind + colon == CALLABLE:
        raise InputError(
            f"This run's environment was a Python callable ({target}). "
            "Open it with covey.open(path, env=callable), or name an environment with --env."
        )
    if kind == "pettingzoo":
        return _hosted(f"{kind}:{anchor(target)}", Recipe(anchor(target), arguments))
    if kind == "jax":
        return _compiled(f"{kind}:{anchor(target)}", arguments)
    if kind == "battle":
        return _compiled(f"{kind}:{Path(target).expanduser().resolve()}", arguments)
    if kind == "smac":
        return _hosted(environment, Recipe(partial(StarCraft, target), arguments))
    raise unknown("kind of environment", kind + colon, ["pettingzoo:", "jax:", "battle:", "smac:"])


def _hosted(name: str, recipe: Recipe) -> Source:
    return Source(name, recipe.arguments, probe(recipe), recipe)


def _compiled(name: str, arguments: dict[str, Any]) -> Source:
    # It changes how `covey.make` shows an episode, and nothing in the episode.
    if (mode := arguments.pop("render_mode", None)) not in (None, *RENDER_MODES):
        raise unknown("render_mode", str(mode), RENDER_MODES)
    env, arguments = make_compiled(name, arguments)
    spec = env.spec
    if name.startswith("jax:"):
        spec = replace(spec, masked=bool(check_shapes(env).masks))
    return Source(name, arguments, spec, Recipe(partial(CompiledParallelEnv, env, name)), env)

"""Opens an environment of any kind, from its name or from a callable."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from covey.envs.base import Env
from covey.envs.battle.data import BATTLES, smacv2_settings
from covey.envs.catalogue import BATTLE, make_compiled
from covey.envs.conformance import check_shapes
from covey.envs.jaxmarl import JaxMARLEnv
from covey.envs.parallel import CompiledParallelEnv, check_render_mode
from covey.errors import InputError, unknown
from covey.hosts.adapters.gym import make_gymnasium
from covey.hosts.adapters.smac import StarCraft, StarCraftV2
from covey.hosts.adapters.vmas import make_vmas
from covey.hosts.probe import probe
from covey.hosts.recipe import Recipe
from covey.spaces.declared import with_declared
from covey.spaces.images import images_of
from covey.system.importing import anchor, split_target
from covey.types import EnvSpec
from covey.workers.launcher import where_it_is_made

Environment = str | Callable[..., Any]
CALLABLE = "callable:"
REAL_GAMES = "smac:", "smacv2:"
WITH_CODE = "pettingzoo:", "gymnasium:", "vmas:", "jax:"  # these may name a user's file
KINDS = [*WITH_CODE, "jaxmarl:", "battle:", *REAL_GAMES]


@dataclass(frozen=True)
class Source:
    """An opened environment: what it is, and how to make more copies of it."""

    name: str  # as config.toml holds it
    arguments: dict[str, Any]
    spec: EnvSpec
    recipe: Recipe  # makes it as a PettingZoo environment, whatever its kind
    compiled: Env | None = None
    heavy: bool = False  # each copy is a whole game, which takes a core and minutes to start
    scripted: tuple[str, ...] = ()  # the roles whose actions it ignores
    can_render: bool = True
    order: tuple[str, ...] = ()  # of its agents, before `run.roles` sorted them anew

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", self.order or self.spec.agents)

    @property
    def is_built_in(self) -> bool:
        return ":" not in self.name or self.name.startswith(("battle:", *REAL_GAMES))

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
    """The name of a user's class or factory. If that is as vague as `make`, the file's is used."""
    inside = split_target(name.partition(":")[2])[1]
    return label_of(name) if inside in ("", "env", "make", "make_env", "parallel_env") else inside


def open_source(
    environment: Environment,
    arguments: Mapping[str, Any],
    with_state: bool = False,
    python: str = "",
    turn_based: bool | None = None,
) -> Source:
    """Make an environment once, and describe it.

    A Python one's `state()` is called only `with_state`. `python` is `run.python`, and
    `turn_based` is how a stored run has played it.
    """
    if isinstance(environment, str):
        name = anchored(environment)
        if python:
            refuse_workers("run.python", name)
        if is_compiled(name):
            return _compiled(name, dict(arguments))
        factory = _factory_named(name, python)
    else:
        name, factory = _name_of_callable(environment, python), environment
    recipe = Recipe(factory, dict(arguments), python)
    probed = where_it_is_made(recipe, partial(probe, recipe, with_state, turn_based))
    if probed.warning:
        warnings.warn(probed.warning, stacklevel=1)
    spec, recipe = with_declared(probed.spec, probed.entities), replace(recipe, **probed.found)
    heavy = name.startswith(REAL_GAMES)
    return Source(name, recipe.arguments, spec, recipe, heavy=heavy, can_render=probed.can_render)


def _factory_named(name: str, python: str) -> Environment:
    kind, _, target = name.partition(":")
    match kind:
        case "pettingzoo":
            return target
        case "gymnasium":
            return partial(make_gymnasium, target if python else registered(target))
        case "vmas":
            return partial(make_vmas, target)
        case "smac":
            return partial(StarCraft, target)
        case "smacv2":
            return partial(StarCraftV2, smacv2_settings(target))
        case "callable":
            raise InputError(
                f"This run's environment was a Python callable ({target}). "
                "Open it with covey.open(path, env=callable), or name an environment with --env."
            )
    raise unknown("kind of environment", f"{kind}:", KINDS)


def _name_of_callable(factory: object, python: str) -> str:
    if not callable(factory):
        raise InputError(
            "The environment must be a name, or a callable that makes one, such as "
            f"`lambda: {type(factory).__name__}()`: covey needs several copies."
        )
    if python:
        raise InputError(
            "A callable can't be sent to run.python. Keep the factory in a file, and name it "
            "as pettingzoo:FILE.py:NAME."
        )
    return CALLABLE + getattr(factory, "__name__", type(factory).__name__)


def refuse_workers(asked_by: str, environment: Environment) -> None:
    if is_compiled(environment):
        raise InputError(
            f"{asked_by} is for the workers of a Python environment. {label_of(str(environment))} "
            "is compiled, and runs inside the training program."
        )


def is_compiled(environment: Environment) -> bool:
    return isinstance(environment, str) and (
        ":" not in environment or environment.startswith(("jaxmarl:", "jax:", "battle:"))
    )


def registered(target: str) -> Any:
    """Return an ID's entry in Gymnasium's registry here, which a worker's may lack.

    Gymnasium's own IDs, and anything that isn't registered, are returned as they are.
    """
    entry = gymnasium.registry.get(target)
    if not entry or str(entry.entry_point).startswith("gymnasium."):
        return target
    names = "entry_point", "vector_entry_point"
    in_script = [name for name in names if str(getattr(entry, name)).startswith("__main__:")]
    loaded: dict[str, Any] = {name: load_env_creator(getattr(entry, name)) for name in in_script}
    return replace(entry, **loaded)


def anchored(name: str) -> str:
    """The same name with any file's path made absolute, so that it works from any folder."""
    kind, _, target = name.partition(":")
    if kind == "battle":
        return f"{kind}:{Path(target).expanduser().resolve()}"
    return f"{kind}:{anchor(target)}" if f"{kind}:" in WITH_CODE else name


def twin_of(name: str) -> str:
    """The name of the built-in environment that copies this one, or else its own name."""
    mpe2 = re.fullmatch(r"pettingzoo:(?:mpe2|pettingzoo\.mpe)\.(\w+)_v\d+(:\w+)?", name)
    if name.startswith(REAL_GAMES):
        return name.partition(":")[2]
    return mpe2[1] if mpe2 else name


def preset_name(name: str) -> str:
    """The name by which presets know it. A user's own environment is known only by its kind."""
    kind, colon, _ = twin_of(name).partition(":")
    if name.startswith(REAL_GAMES):
        return BATTLE
    return BATTLE + name if name in BATTLES else kind + colon


def place_of(name: str) -> str:
    """The file or the module that a name has after its kind."""
    kind, _, target = name.partition(":")
    return target if kind == "battle" else split_target(target)[0]


def _compiled(name: str, arguments: dict[str, Any]) -> Source:
    # The mode changes only how `covey.make` shows an episode, so the environment isn't given it.
    check_render_mode(arguments.pop("render_mode", None))
    env, arguments = make_compiled(name, arguments)
    spec = env.spec
    if name.startswith(("jax:", "jaxmarl:")):
        images = tuple(image for group in spec.groups for image in images_of(group))
        spec = replace(spec, masked=bool(check_shapes(env).masks), images=images)
    recipe = Recipe(partial(CompiledParallelEnv, env, name))
    scripted = env.scripted if isinstance(env, JaxMARLEnv) else ()
    can_render = type(env).draw is not Env.draw
    return Source(name, arguments, spec, recipe, env, scripted=scripted, can_render=can_render)

"""Networks, critics and mixers by name: covey's own, registered ones, and FILE.py:CLASS."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from covey.errors import InputError, unknown
from covey.nn.entities import EntityMixer, entity_critic, entity_network
from covey.nn.mixers import BUILT_IN_MIXERS, MIXERS, Mixer
from covey.nn.networks import BUILT_IN_NETWORKS, NETWORKS, Network
from covey.settings.base import Settings
from covey.system.importing import find_class, names_code

PARTS = "network", "critic", "mixer"  # the settings that name one
# These aren't in the registries, since a program may have registered an "entity" of its own there.
ENTITY = "entity"
_ENTITY_PARTS: dict[str, Any] = {
    "network": entity_network,
    "critic": entity_critic,
    "mixer": EntityMixer,
}


def is_entity(kind: str, name: object) -> bool:
    """Whether it names covey's own part for entities."""
    return name == ENTITY and name not in _registry(kind)


def is_built_in(kind: str, name: object) -> bool:
    return name in BUILT_IN_NETWORKS | BUILT_IN_MIXERS or is_entity(kind, name)


def find_part(kind: str, name: str) -> Callable[..., Any]:
    if names_code(name):
        return find_class(name, Mixer if kind == "mixer" else Network, kind)
    known = {ENTITY: _ENTITY_PARTS[kind]} | _registry(kind)
    if kind == "critic":
        del known["gru"]  # a critic has memory when its actors do
    if name not in known:
        raise unknown(kind, name, known)
    return known[name]


def _registry(kind: str) -> dict[str, Any]:
    return MIXERS if kind == "mixer" else NETWORKS


def settings_of(part: Any) -> type[Settings] | None:
    """The settings that a part declares as its own."""
    declared = getattr(part, "Settings", None)
    if isinstance(declared, type) and issubclass(declared, Settings):
        return declared
    if isinstance(declared, type) and "settings" in signature(part.__init__).parameters:
        raise InputError(f"{part.__name__}.Settings must subclass covey.extend.Settings.")
    return None


def make_part(kind: str, settings: Any, *arguments: Any) -> Any:
    """One that declares settings is given them last."""
    part = find_part(kind, getattr(settings, kind))
    return part(*arguments, settings) if settings_of(part) else part(*arguments)

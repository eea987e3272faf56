"""Networks, critics and mixers by name: covey's own, registered ones, and FILE.py:CLASS."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from covey.errors import InputError, unknown
from covey.nn.critics import FlatValue
from covey.nn.entities import EntityCritic, EntityMixer, EntityNetwork
from covey.nn.mat import Transformer
from covey.nn.mixers import Mixer, MonotonicMixer, SumMixer
from covey.nn.networks import GAT, GCN, Independent, Network, Recurrent
from covey.nn.sable import Retentive
from covey.settings.base import Settings
from covey.system.importing import find_class, names_code

Part = Callable[..., Any]  # a class, or a function that builds one of its kind

# By the setting that names one. A critic has memory when its actors do, so there is no "gru".
PARTS: dict[str, dict[str, Part]] = {
    "network": {
        "mlp": Independent,
        "gru": Recurrent,
        "entity": EntityNetwork,
        "gcn": GCN,
        "gat": GAT,
        "mat": Transformer,
        "sable": Retentive,
    },
    "critic": {"mlp": FlatValue, "entity": EntityCritic, "gcn": GCN, "gat": GAT},
    "mixer": {"qmix": MonotonicMixer, "vdn": lambda *_: SumMixer(), "entity": EntityMixer},
}
# What a part may declare as a class attribute, and what is assumed of one that doesn't.
ASSUMED = {
    "recurrent": False,  # it always has memory
    "uses_positions": True,
    "reads_state": True,  # as a critic or a mixer
    "reads_entities": False,
    "joint": False,  # each agent's outputs depend on the actions of those before it
    "attends": False,  # with algo.attention_heads
}


def find_part(kind: str, name: str) -> Part:
    if names_code(name):
        return find_class(name, Mixer if kind == "mixer" else Network, kind)
    if name not in PARTS[kind]:
        raise unknown(kind, name, PARTS[kind])
    return PARTS[kind][name]


def declares(part: Part, trait: str) -> bool:
    declared = getattr(part, trait, None)  # a user's class may have a field of that name
    return declared if isinstance(declared, bool) else ASSUMED[trait]


def settings_of(part: Any) -> type[Settings] | None:
    """The settings that a part declares as its own."""
    declared = getattr(part, "Settings", None)
    if isinstance(declared, type) and issubclass(declared, Settings):
        return declared
    if isinstance(declared, type) and "settings" in signature(part.__init__).parameters:
        raise InputError(f"{part.__name__}.Settings must subclass covey.extend.Settings.")
    return None


def make_part(kind: str, settings: Any, *arguments: Any, **keywords: Any) -> Any:
    """Build the part that `settings` name. One that declares settings is given them last."""
    part = settings.named_parts[kind]
    return part(*arguments, *([settings] if settings_of(part) else []), **keywords)

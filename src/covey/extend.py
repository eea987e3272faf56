"""What you need to add a scenario, a compiled environment, a network, a mixer or a learner.

A name is registered for this process. Register it again before loading a run that used it.
"""

from collections.abc import Callable
from typing import Any

from covey.envs.base import Env
from covey.envs.particle.scenario import Agents, Landmarks, Scenario, View, World
from covey.errors import InputError
from covey.learners.algorithms import ALGORITHMS, Algorithm
from covey.learners.base import Learner, TeamPolicy
from covey.learners.teams import OWN_NAMES
from covey.nn.mixers import MIXERS, Mixer
from covey.nn.networks import NETWORKS, Network
from covey.settings.base import Settings
from covey.spaces.layout import make_spec
from covey.types import Action

__all__ = [
    "Action",
    "Agents",
    "Env",
    "Landmarks",
    "Learner",
    "Mixer",
    "Network",
    "Scenario",
    "Settings",
    "TeamPolicy",
    "View",
    "World",
    "make_spec",
    "register_algorithm",
    "register_mixer",
    "register_network",
]


def register_network(name: str, make: Callable[[Any, Any], Network]) -> None:
    """Offer `algo.network=name`. `make(network_spec, key)` builds the network of one team."""
    NETWORKS[_free(name)] = make


def register_mixer(name: str, make: Callable[[int, int, int, Any], Mixer]) -> None:
    """Offer `algo.mixer=name` to qmix. `make(agents, state_size, width, key)` builds it."""
    MIXERS[_free(name)] = make


def register_algorithm(
    name: str, learner: type[Learner], settings: type[Settings] = Settings
) -> None:
    """Offer `covey.train(name, ...)`. The fields of `settings` are its `algo.*` settings."""
    ALGORITHMS[_free(name)] = Algorithm(learner, settings, (learner.__doc__ or "").split("\n")[0])


def _free(name: str) -> str:
    if name in OWN_NAMES:
        raise InputError(f"The name {name!r} is one of covey's own. Choose another.")
    return name

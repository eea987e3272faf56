"""What you need to change an algorithm, or to add an environment, a network, a mixer or a learner.

Name your class as FILE.py:CLASS, or register a name for it. That lasts for this process.
"""

from collections.abc import Callable

from covey.envs.base import Env
from covey.envs.particle.scenario import Agents, Landmarks, Scenario, View, World
from covey.errors import InputError
from covey.learners.algorithms import ALGORITHMS, RESERVED, Algorithm
from covey.learners.base import Learner
from covey.learners.bc import BC
from covey.learners.ddpg.learner import DDPG, MADDPG, MATD3
from covey.learners.ddpg.sac import ISAC, MASAC
from covey.learners.losses import (
    clipped_surrogate,
    huber_loss,
    masked_mean,
    squared_loss,
    standardised,
)
from covey.learners.parts import PARTS
from covey.learners.policy import TeamPolicy
from covey.learners.ppo.happo import HAPPO
from covey.learners.ppo.joint import MAT, Sable
from covey.learners.ppo.learner import IPPO, MAPPO
from covey.learners.q.learner import IQL, QMIX, VDN
from covey.learners.q.pqn import PQN
from covey.learners.q.qplex import QPLEX
from covey.nn.gru import GRU
from covey.nn.joint import JointNetwork
from covey.nn.layers import MLP, Linear
from covey.nn.mixers import Mixer
from covey.nn.networks import Network
from covey.settings.base import Settings
from covey.spaces.layout import make_spec
from covey.types import Action, Entities, Rollout

__all__ = [
    "BC",
    "DDPG",
    "GRU",
    "HAPPO",
    "IPPO",
    "IQL",
    "ISAC",
    "MADDPG",
    "MAPPO",
    "MASAC",
    "MAT",
    "MATD3",
    "MLP",
    "PQN",
    "QMIX",
    "QPLEX",
    "VDN",
    "Action",
    "Agents",
    "Entities",
    "Env",
    "JointNetwork",
    "Landmarks",
    "Learner",
    "Linear",
    "Mixer",
    "Network",
    "Rollout",
    "Sable",
    "Scenario",
    "Settings",
    "TeamPolicy",
    "View",
    "World",
    "clipped_surrogate",
    "huber_loss",
    "make_spec",
    "masked_mean",
    "register_algorithm",
    "register_mixer",
    "register_network",
    "squared_loss",
    "standardised",
]


def register_network(name: str, make: Callable[..., Network]) -> None:
    """Offer `algo.network=name` and `algo.critic=name`. `make(network_spec, key)` builds it."""
    PARTS["network"][_free(name)] = PARTS["critic"][name] = make


def register_mixer(name: str, make: Callable[..., Mixer]) -> None:
    """Offer `algo.mixer=name` to qmix. `make(agents, state_size, width, key)` builds it."""
    PARTS["mixer"][_free(name)] = make


def register_algorithm(
    name: str, learner: type[Learner], settings: type[Settings] | None = None
) -> None:
    """Offer `covey.train(name, ...)`. Its `algo.*` are `settings`, or else `learner.Settings`."""
    ALGORITHMS[_free(name)] = Algorithm.of(learner, settings)


def _free(name: str) -> str:
    if name in RESERVED:
        raise InputError(f"The name {name!r} is one of covey's own. Choose another.")
    return name

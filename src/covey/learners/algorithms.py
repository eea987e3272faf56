"""The algorithms by name. Each is a learner and a class of settings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from covey.errors import unknown
from covey.learners.base import Learner
from covey.learners.ddpg.learner import DDPGLearner
from covey.learners.ddpg.settings import DDPGSettings, MADDPGSettings, MATD3Settings
from covey.learners.ppo.learner import PPOLearner
from covey.learners.ppo.settings import IPPOSettings, MAPPOSettings
from covey.learners.q.learner import QLearner
from covey.learners.q.settings import IQLSettings, QMIXSettings, VDNSettings
from covey.settings.base import Settings


class Algorithm(NamedTuple):
    learner: type[Learner]
    settings: type[Settings]
    summary: str

    def settings_among(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key in self.settings.model_fields}


ALGORITHMS = {
    "maddpg": Algorithm(DDPGLearner, MADDPGSettings, "Off-policy actors with central critics."),
    "ddpg": Algorithm(DDPGLearner, DDPGSettings, "Off-policy actors with local critics."),
    "matd3": Algorithm(
        DDPGLearner, MATD3Settings, "MADDPG with twin critics, smoothed targets and delayed actors."
    ),
    "mappo": Algorithm(PPOLearner, MAPPOSettings, "On-policy actors with a central critic."),
    "ippo": Algorithm(PPOLearner, IPPOSettings, "On-policy actors with local critics."),
    "qmix": Algorithm(QLearner, QMIXSettings, "Q-learning through a monotonic mixer."),
    "vdn": Algorithm(QLearner, VDNSettings, "Q-learning on the sum of the agents' values."),
    "iql": Algorithm(QLearner, IQLSettings, "Q-learning by each agent on its own."),
}


def find_algorithm(name: str) -> Algorithm:
    if name not in ALGORITHMS:
        raise unknown("algorithm", name, ALGORITHMS)
    return ALGORITHMS[name]

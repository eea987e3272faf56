"""The built-in scenarios, one to a file."""

from covey.envs.particle.scenario import Scenario
from covey.envs.particle.scenarios.adversary import Adversary
from covey.envs.particle.scenarios.crypto import Crypto
from covey.envs.particle.scenarios.push import Push
from covey.envs.particle.scenarios.reference import Reference
from covey.envs.particle.scenarios.simple import Simple
from covey.envs.particle.scenarios.speaker_listener import SpeakerListener
from covey.envs.particle.scenarios.spread import Spread
from covey.envs.particle.scenarios.tag import Tag
from covey.envs.particle.scenarios.world_comm import WorldComm

SCENARIOS: dict[str, type[Scenario]] = {
    "simple": Simple,
    "simple_spread": Spread,
    "simple_speaker_listener": SpeakerListener,
    "simple_reference": Reference,
    "simple_adversary": Adversary,
    "simple_push": Push,
    "simple_tag": Tag,
    "simple_crypto": Crypto,
    "simple_world_comm": WorldComm,
}

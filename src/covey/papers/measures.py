"""Particle scenarios that also measure what the MADDPG paper and its code did."""

from jax import Array

from covey.envs.particle.scenario import World
from covey.envs.particle.scenarios.speaker_listener import SpeakerListener
from covey.envs.particle.scenarios.spread import Spread

NEAR = 0.45  # a listener that ignores the speaker ends this near about as often as the paper's DDPG


class Communication(SpeakerListener):
    def measure(self, world: World) -> dict[str, Array]:
        metrics = super().measure(world)
        gap = metrics["final_distance"]
        return metrics | {"squared_distance": gap**2, "nearly_reached": gap < NEAR}


class Navigation(Spread):
    def count(self, world: World) -> dict[str, Array]:
        share = self.measure(world)["landmark_distance"] / self.max_cycles
        return super().count(world) | {"mean_distance": share}

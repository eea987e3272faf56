import jax
import jax.numpy as jnp
from jax import Array

from covey.envs.particle.scenario import Agents, Landmarks, PartNames, Scenario, View, World

EVE, BOB, ALICE = range(3)


class Crypto(Scenario):
    """Alice tells Bob a secret under a shared key, while Eve listens in."""

    words = 4
    goals = 2  # the secret and the key
    sides = (("eve",), ("bob", "alice"))

    def agents(self) -> list[Agents]:
        colours = {"eve": (0.85, 0.35, 0.35), "bob": (0.35, 0.35, 0.85), "alice": (0.35, 0.7, 0.85)}
        return [
            Agents(role, colour=colour, collides=False, moves=False, speaks=True)
            for role, colour in colours.items()
        ]

    def landmarks(self) -> list[Landmarks]:
        return [Landmarks(2)]

    def observe(self, view: View) -> list[Array]:
        secret, key = jax.nn.one_hot(view.world.goals, self.words)
        heard = view.world.speech[ALICE]
        return {"alice": [secret, key], "bob": [key, heard], "eve": [heard]}[view.role]

    def part_names(self, role: str) -> PartNames:
        parts = {"alice": ["secret", "key"], "bob": ["key", "heard"], "eve": ["heard"]}[role]
        return dict.fromkeys(parts, ("A", "B", "C", "D"))

    def reward(self, world: World) -> Array:
        secret = jax.nn.one_hot(world.goals[0], self.words)
        error = jnp.square(world.speech - secret).sum(1) * world.speech.any(1)
        return jnp.stack([-error[EVE], error[EVE] - error[BOB], error[EVE] - error[BOB]])

    def measure(self, world: World) -> dict[str, Array]:
        right = world.speech.argmax(1) == world.goals[0]
        return {"bob_accuracy": right[BOB], "eve_accuracy": right[EVE]}

    def caption(self, world: World) -> str:
        return f"the secret is {'AB'[world.goals[0]]} and the key is {'AB'[world.goals[1]]}"

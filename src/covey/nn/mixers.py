"""Mixers, which turn each agent's value into the team's."""

from abc import abstractmethod
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from covey.nn.layers import MLP, Linear

Values = Float[Array, "*batch agents"]
State = Float[Array, "*batch state"]


class Mixer(eqx.Module):
    """Must not fall when an agent's value rises, or acting greedily isn't best for the team."""

    @abstractmethod
    def __call__(self, values: Values, state: State) -> Float[Array, "*batch"]: ...


class SumMixer(Mixer):
    """Value decomposition networks (Sunehag et al. 2018)."""

    def __call__(self, values: Values, state: State) -> Float[Array, "*batch"]:
        return values.sum(-1)


class MonotonicMixer(Mixer):
    """QMIX (Rashid et al. 2018): two layers whose weights are positive functions of the state."""

    first_weights: MLP
    first_bias: Linear
    second_weights: MLP
    second_bias: MLP

    def __init__(self, agents: int, state_size: int, width: int, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 4)
        # Positive weights add up, so they start small enough to keep the values' scale.
        self.first_weights = MLP((state_size, 2 * width, agents * width), keys[0], gain=0.3)
        self.first_bias = Linear(state_size, width, keys[1], gain=0.5)
        self.second_weights = MLP((state_size, 2 * width, width), keys[2], gain=0.3)
        self.second_bias = MLP((state_size, width, 1), keys[3], gain=0.3)

    def __call__(self, values: Values, state: State) -> Float[Array, "*batch"]:
        rows = jnp.split(abs(self.first_weights(state)), values.shape[-1], -1)
        weighted = (values[..., i, None] * row for i, row in enumerate(rows))
        hidden = jax.nn.elu(sum(weighted, self.first_bias(state)))
        return (hidden * abs(self.second_weights(state))).sum(-1) + self.second_bias(state)[..., 0]


# Each takes the number of agents, the size of the state, a width and a key.
MIXERS: dict[str, Callable[[int, int, int, PRNGKeyArray], Mixer]] = {
    "qmix": MonotonicMixer,
    "vdn": lambda *_: SumMixer(),
}

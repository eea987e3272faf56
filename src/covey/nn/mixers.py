"""Mixers, which turn each agent's value into the team's."""

from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from covey.nn.layers import MLP, Linear

Values = Float[Array, "*batch agents"]
State = Float[Array, "*batch state"]
# At 0, an action's value would stop counting while its gradient went on, and it would run away.
LEAST_IMPORTANCE = 0.1


class Mixer(eqx.Module):
    """Combines the agents' values into the team's.

    The result must not fall when an agent's value rises, or greedy agents wouldn't maximise it.
    """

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


class DuplexMixer(eqx.Module):
    """QPLEX (Wang et al. 2021): a sum of values, and of advantages with positive weights.

    The weights depend on the joint action, so it can fit any value of the team's.
    """

    transform: MLP
    keys: MLP
    by_agent: MLP
    by_action: MLP

    def __init__(
        self, agents: int, state_size: int, choices: int, width: int, heads: int, key: PRNGKeyArray
    ) -> None:
        keys = jax.random.split(key, 4)
        self.transform = MLP((state_size, width, 2 * agents), keys[0], gain=0.1)
        self.keys = MLP((state_size, width, heads), keys[1], gain=0.1)
        self.by_agent = MLP((state_size, width, heads * agents), keys[2], gain=0.1)
        self.by_action = MLP((state_size + choices, width, heads * agents), keys[3], gain=0.1)

    def __call__(
        self, values: Values, state: State, best: Values, action: Float[Array, "*batch choices"]
    ) -> Float[Array, "*batch"]:
        """`best` are the agents' highest values, and `action` is the joint one, as one-hots."""
        weight, bias = jnp.split(self.transform(state), 2, -1)
        keys = self.keys(state)
        # The offsets make every weight start near 1, and so the mixer as a plain sum.
        weight, keys = abs(1 + weight), abs(4 / keys.shape[-1] + keys)
        advantages = weight * jax.lax.stop_gradient(values - best)
        by_agent, by_action = self.by_agent(state), self.by_action((state, action))
        gates = jax.nn.sigmoid(by_agent) * jax.nn.sigmoid(by_action)
        by_head = enumerate(jnp.split(gates, keys.shape[-1], -1))
        total = sum(keys[..., i, None] * gate for i, gate in by_head)
        importance = LEAST_IMPORTANCE + (1 - LEAST_IMPORTANCE) * total
        return (weight * values + bias + (importance - 1) * advantages).sum(-1)

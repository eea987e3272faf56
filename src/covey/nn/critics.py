"""Critics, which give each agent of a team a value.

They read nodes, one for each agent in the environment: what it observes, and for DDPG what it
does. A central MLP reads the global state and all agents' actions.

A dueling critic also has an output for each discrete choice, and adds those that the agent made.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.nn.layers import stacked
from covey.nn.networks import ByGroup, Inputs, Network, NetworkSpec, join
from covey.nn.torsos import Torso
from covey.types import Team, Tree


class CriticInput(NamedTuple):
    """T steps of B copies, for all N agents of an environment."""

    observed: ByGroup  # [T, B, n, size]
    actions: ByGroup  # [T, B, n, width], of width 0 for a critic of states
    global_state: Array  # [T, B, size]
    fresh: Array  # [T, B, N]
    present: Array  # [T, B, N]
    waiting: Array | None = None
    pixels: dict[str, Array] | None = None  # as in `Images`, for an `EncodedCritic`
    position: Array | None = None  # [T, B, N, size], where a node hears only its neighbours


class Critic(eqx.Module):
    @abstractmethod
    def initial_carry(self, copies: int) -> Tree: ...

    @abstractmethod
    def __call__(self, carry: Tree, inputs: CriticInput) -> tuple[Tree, Array]:
        """The carry after the last step, and values [T, B, team size]."""

    @abstractmethod
    def q_with_own_action(
        self, inputs: CriticInput, actions: ByGroup, beliefs: ByGroup | None = None
    ) -> Array:
        """Each agent's value if it alone took its part of `actions`. Only without memory.

        The others act as in `inputs`, or as `beliefs` say, whose first axis is the believer.
        """

    def values(self, inputs: CriticInput) -> Array:
        return self(self.initial_carry(inputs.fresh.shape[1]), inputs)[1]


class NodeValue(eqx.Module):
    """A network over some agents' nodes, whose first output for each is that agent's value."""

    network: Network
    team: Team = eqx.field(static=True)  # in a central critic, all the environment's agents
    numbered: tuple[str, ...] = eqx.field(static=True)  # groups whose nodes say which agent each is

    def initial_carry(self, copies: int) -> Tree:
        return self.network.initial_carry(copies)

    def __call__(self, carry: Tree, inputs: CriticInput) -> tuple[Tree, Array]:
        carry, outputs = self.network(carry, self._nodes(inputs))
        values = {
            name: y[..., 0] + _advantage(y[..., 1:], inputs.actions[name])
            for name, y in outputs.items()
        }
        return carry, join(self.team, values, -1)

    def _nodes(self, inputs: CriticInput) -> Inputs:
        team, features = self.team, {}
        for g in team.groups:
            parts = [inputs.observed[g.name], inputs.actions[g.name]]
            if g.name in self.numbered:
                parts.append(jnp.broadcast_to(jnp.eye(g.size), (*parts[0].shape[:-1], g.size)))
            features[g.name] = jnp.concatenate(parts, -1)
        flags = inputs.fresh, inputs.present, inputs.waiting
        fresh, present, waiting = jax.tree.map(team.take, flags)
        nowhere = jnp.zeros((*present.shape, 0))
        position = nowhere if inputs.position is None else team.take(inputs.position, -2)
        return Inputs(features, fresh, present, position, waiting, state=inputs.global_state)


class LocalCritic(NodeValue, Critic):
    """Its network keeps the agents apart, so each one's value comes from its own node."""

    def q_with_own_action(
        self, inputs: CriticInput, actions: ByGroup, beliefs: ByGroup | None = None
    ) -> Array:
        return self.values(inputs._replace(actions=actions))


class FlatValue(eqx.Module):
    """An MLP on the global state and on everyone's actions."""

    torso: Torso
    team: Team = eqx.field(static=True)
    values: int = eqx.field(static=True)  # one for each of the team, or a single one

    def __init__(self, spec: NetworkSpec, size: int, values: int, key: Array) -> None:
        self.team, self.values = spec.team, values
        choices = sum(g.size * (spec.outputs[g.name] - 1) for g in spec.team.groups)
        sizes = size, *spec.hidden, values + choices
        self.torso = Torso(sizes, spec.recurrent, spec.gain, key, spec.layer_norm)

    def initial_carry(self, copies: int) -> Array:
        return jnp.zeros((copies, self.torso.carry_size))

    def __call__(self, carry: Array, inputs: CriticInput) -> tuple[Array, Array]:
        by_group = (inputs.actions[name] for name in sorted(inputs.actions))
        x = inputs.global_state, flatten_groups(by_group)
        carry, outputs = self.torso(carry, x, inputs.fresh.all(-1))
        if outputs.shape[-1] == self.values:
            return carry, outputs
        (values, rest), gains = jnp.split(outputs, [self.values], -1), {}
        for g in self.team.groups:
            own, rest = jnp.split(rest, [g.size * g.action.choices], -1)
            own = own.reshape(*own.shape[:-1], g.size, g.action.choices)
            gains[g.name] = _advantage(own, inputs.actions[g.name])
        gain = join(self.team, gains, -1)
        return carry, values + (gain if self.values > 1 else gain.sum(-1, keepdims=True))


class CentralCritic(Critic):
    """Sees every agent: one network with an output for each agent, or a network for each."""

    value: FlatValue | NodeValue
    team: Team = eqx.field(static=True)
    shared: bool = eqx.field(static=True)

    def __init__(
        self, make: Callable[[Array], FlatValue | NodeValue], team: Team, shared: bool, key: Array
    ) -> None:
        self.team, self.shared = team, shared
        self.value = make(key) if shared else stacked(make, team.size, key)

    def initial_carry(self, copies: int) -> Tree:
        carry = self.value.initial_carry(copies)
        if self.shared:
            return carry
        return jax.tree.map(lambda x: x[:, None].repeat(self.team.size, 1), carry)

    def __call__(self, carry: Tree, inputs: CriticInput) -> tuple[Tree, Array]:
        if self.shared:
            carry, values = self.value(carry, inputs)
            return carry, values if isinstance(self.value, FlatValue) else self.team.take(values)
        each = jax.vmap(lambda value, carry: value(carry, inputs), (0, 1), (1, 0))
        carry, values = each(self.value, carry)
        return carry, self._own(values)

    def q_with_own_action(
        self, inputs: CriticInput, actions: ByGroup, beliefs: ByGroup | None = None
    ) -> Array:
        carry = self.value.initial_carry(inputs.fresh.shape[1])

        def value_when(value: FlatValue | NodeValue, deviates: Array, belief: Tree) -> Array:
            mixed = dict(belief or inputs.actions)
            for group, slot in self.team.slots():
                name = group.name
                mixed[name] = jnp.where(deviates[slot, None], actions[name], mixed[name])
            return value(carry, inputs._replace(actions=mixed))[1]

        each = jax.vmap(value_when, (None if self.shared else 0, 0, 0))
        return self._own(each(self.value, jnp.eye(self.team.size, dtype=bool), beliefs))

    def _own(self, values: Array) -> Array:
        """From each agent's pass [team size, T, B, outputs], pick that agent's own output."""
        is_flat, team = isinstance(self.value, FlatValue), self.team
        outputs = np.arange(team.size) * self.shared if is_flat else team.columns
        own = np.eye(values.shape[-1], dtype=bool)[outputs, None, None]
        return jnp.moveaxis(jnp.where(own, values, 0).sum(-1), 0, -1)


def _advantage(by_choice: Array, action: Array) -> Array:
    return (by_choice * action[..., : by_choice.shape[-1]]).sum(-1)


def flatten_groups(groups: Iterable[Array]) -> Array:
    """Join arrays [..., n, size] into one vector for each leading index."""
    flat = [x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1]) for x in groups]
    return jnp.concatenate(flat, -1)

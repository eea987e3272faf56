"""Joint networks, in which each agent also reads the actions of the agents before it."""

from abc import abstractmethod
from functools import partial
from typing import Annotated

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from covey.nn.layers import MLP, Linear
from covey.nn.networks import ByGroup, Inputs, Network, NetworkSpec, Pick, join
from covey.settings.base import Count, Settings
from covey.types import Group, Team, Tree


class JointNetwork(Network):
    """An agent's outputs may depend on `inputs.actions` of the agents before it in its team.

    Its last output is its value, which must not depend on this step's actions.
    """

    joint = True

    team: Team = eqx.field(static=True)

    def while_acting(self, carry: Tree, inputs: Inputs, pick: Pick) -> tuple[Tree, ByGroup]:
        """A whole pass for each agent. A network that can keep its work overrides this."""

        def act(group: Group, actions: ByGroup, row: Array) -> tuple[ByGroup, None]:
            outputs = self(carry, inputs._replace(actions=actions))[1][group.name]
            own = pick(group, row, outputs[0, :, row])[:, None]
            is_own = jnp.arange(group.size)[:, None] == row
            return actions | {group.name: jnp.where(is_own, own, actions[group.name])}, None

        rows = inputs.fresh.shape[:2]
        actions = {g.name: jnp.zeros((*rows, g.size, g.action.width)) for g in self.team.groups}
        for group in self.team.groups:
            actions, _ = jax.lax.scan(partial(act, group), actions, jnp.arange(group.size))
        return self(carry, inputs._replace(actions=actions))


class BlockSettings(Settings):
    blocks: Annotated[Count, Field(le=32)] = 1
    """How many blocks a joint network's encoder has, and its decoder."""


class EncoderDecoder(JointNetwork):
    """What MAT and Sable share. Their tokens are agents, as [T, B, N, width].

    The encoder gives each agent a code from everyone's observations, and a head gives its value.
    The decoder reads the codes and the earlier agents' actions, and a head gives the logits.
    """

    uses_positions = False
    attends = True

    observations: dict[str, Linear]  # these four are by group
    actions: dict[str, Linear]
    value_heads: dict[str, MLP]
    action_heads: dict[str, MLP]
    start: Array  # the first agent's token, since nobody acts before it

    def __init__(self, spec: NetworkSpec, key: Array) -> None:
        self.team, width = spec.team, spec.hidden[0]
        self.observations, self.actions, self.value_heads, self.action_heads = {}, {}, {}, {}
        for i, group in enumerate(spec.team.groups):
            name, keys = group.name, jax.random.split(jax.random.fold_in(key, i + 1), 4)
            self.observations[name] = Linear(spec.inputs[name], width, keys[0])
            self.actions[name] = Linear(group.action.width, width, keys[1])
            self.value_heads[name] = MLP((*spec.hidden, 1), keys[2], 0.3, spec.layer_norm)
            sizes = *spec.hidden, spec.outputs[name] - 1
            self.action_heads[name] = MLP(sizes, keys[3], spec.gain, spec.layer_norm)
        self.start = jax.random.normal(key, (width,))

    @abstractmethod
    def embed(self, x: Array) -> Array:
        """A token, from the linear map of an observation or an action."""

    @abstractmethod
    def encode(self, carry: Tree, tokens: Array, inputs: Inputs) -> tuple[Tree, Array]: ...

    @abstractmethod
    def decode(
        self, carry: Tree, tokens: Array, codes: Array, inputs: Inputs
    ) -> tuple[Tree, Array]:
        """Decode all agents at once. `carry` is a pair: from before `encode`, and from after it."""

    @abstractmethod
    def start_decoding(self, carry: Tree, inputs: Inputs) -> Tree:
        """What `decode_next` keeps from agent to agent, before the first of one step."""

    @abstractmethod
    def decode_next(
        self, kept: Tree, token: Array, code: Array, agent: Array
    ) -> tuple[Tree, Array]:
        """As `decode`, for one agent's token and code [B, width]."""

    def end_decoding(self, carry: Tree, kept: Tree) -> Tree:
        return carry

    def __call__(self, carry: Tree, inputs: Inputs) -> tuple[Tree, ByGroup]:
        assert inputs.actions
        encoded, codes = self._codes(carry, inputs)
        taken = {name: layer(inputs.actions[name]) for name, layer in self.actions.items()}
        taken_by = jnp.where(acting(inputs)[..., None], join(self.team, taken), 0)
        first = jnp.broadcast_to(self.start, taken_by[:, :, :1].shape)
        tokens = self.embed(jnp.concatenate([first, taken_by[:, :, :-1]], 2))
        carry, decoded = self.decode((carry, encoded), tokens, codes, inputs)
        return carry, {
            g.name: self._outputs(g, decoded[:, :, slot], codes[:, :, slot])
            for g, slot in self.team.slots()
        }

    def while_acting(self, carry: Tree, inputs: Inputs, pick: Pick) -> tuple[Tree, ByGroup]:
        def act(group: Group, first: int, so_far: tuple, agent: tuple) -> tuple[tuple, Array]:
            (kept, before), (row, code, acts) = so_far, agent
            kept, decoded = self.decode_next(kept, self.embed(before), code, first + row)
            outputs = self._outputs(group, decoded, code)
            taken = self.actions[group.name](pick(group, row, outputs))
            return (kept, jnp.where(acts[:, None], taken, 0)), outputs

        encoded, codes = self._codes(carry, inputs)
        codes, acts, outputs = codes[0].swapaxes(0, 1), acting(inputs)[0].T, {}
        so_far = self.start_decoding(carry, inputs), jnp.broadcast_to(self.start, codes[0].shape)
        for group, slot in self.team.slots():
            agents = jnp.arange(group.size), codes[slot], acts[slot]
            so_far, own = jax.lax.scan(partial(act, group, slot.start), so_far, agents)
            outputs[group.name] = own.swapaxes(0, 1)[None]
        return self.end_decoding(encoded, so_far[0]), outputs

    def _codes(self, carry: Tree, inputs: Inputs) -> tuple[Tree, Array]:
        seen = {name: layer(inputs.features[name]) for name, layer in self.observations.items()}
        return self.encode(carry, self.embed(join(self.team, seen)), inputs)

    def _outputs(self, group: Group, decoded: Array, codes: Array) -> Array:
        parts = self.action_heads[group.name](decoded), self.value_heads[group.name](codes)
        return jnp.concatenate(parts, -1)


def acting(inputs: Inputs) -> Array:
    """The agents [T, B, N] whose observations and actions the others read."""
    return inputs.present if inputs.waiting is None else inputs.present & ~inputs.waiting


def by_head(x: Array, heads: int) -> Array:
    """From [..., tokens, width] to [..., heads, tokens, width / heads]."""
    return x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3)


def heads_joined(x: Array) -> Array:
    x = x.swapaxes(-2, -3)
    return x.reshape(*x.shape[:-2], -1)

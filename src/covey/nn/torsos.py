"""One agent's network, with or without memory, and the same for a stack of agents."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.nn.gru import GRU
from covey.nn.layers import MLP, Input, Linear, stacked


class Torso(eqx.Module):
    """An MLP, whose last hidden layer is a GRU if it is recurrent. Otherwise its carry is empty."""

    mlp: MLP
    gru: GRU | None
    head: Linear | None
    carry_size: int = eqx.field(static=True)

    def __init__(
        self,
        sizes: Sequence[int],
        recurrent: bool,
        gain: float,
        key: Array,
        layer_norm: bool = False,
    ) -> None:
        keys = jax.random.split(key, 3)
        self.carry_size = sizes[-2] if recurrent else 0
        if recurrent:
            encoder = sizes[:-2] if len(sizes) > 3 else sizes[:-1]
            self.mlp = MLP(encoder, keys[0], layer_norm=layer_norm)
            self.gru = GRU(encoder[-1], sizes[-2], keys[1])
            self.head = Linear(sizes[-2], sizes[-1], keys[2], gain)
        else:
            self.mlp, self.gru, self.head = MLP(sizes, keys[0], gain, layer_norm), None, None

    def __call__(
        self, carry: Array, x: Input, fresh: Array, waiting: Array | None = None
    ) -> tuple[Array, Array]:
        """From carry [..., carry_size], x [T, ..., inputs] and flags [T, ...]."""
        if self.gru is None or self.head is None:
            return carry, self.mlp(x)
        memories = self.gru(carry, self.mlp(x, rectified=True), fresh, waiting)
        return memories[-1], self.head(memories)


class GroupTorso(eqx.Module):
    """A torso for each of n agents. Parameters have an agent axis unless they are shared."""

    torso: Any  # a `Torso`, or a module that is called like one
    agents: int = eqx.field(static=True)
    shared: bool = eqx.field(static=True)

    def __init__(self, agents: int, shared: bool, make: Callable[[Array], Any], key: Array) -> None:
        self.agents, self.shared = agents, shared or agents == 1
        self.torso = make(key) if self.shared else stacked(make, agents, key)

    def initial_carry(self, copies: int) -> Array:
        return jnp.zeros((copies, self.agents, self.torso.carry_size))

    def __call__(
        self, carry: Array, x: Array, fresh: Array, waiting: Array | None = None
    ) -> tuple[Array, Array]:
        """From carry [B, n, carry_size], x [T, B, n, inputs] and flags [T, B, n]."""
        if self.shared:
            return self.torso(carry, x, fresh, waiting)
        each = jax.vmap(type(self.torso).__call__, (0, 1, 2, 2, 2), (1, 2))
        return each(self.torso, carry, x, fresh, waiting)

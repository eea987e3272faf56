"""A gated recurrent unit over whole sequences, with PyTorch's gates: reset, update, new."""

from math import prod
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.nn.kernels import gru as kernel
from covey.nn.kernels.library import instructions_for
from covey.nn.layers import Linear, check_chain, rows_of

SATURATED = 1e4  # an update gate with this input keeps the whole memory


class GRU(eqx.Module):
    """A gated recurrent layer, which runs over a whole sequence."""

    from_input: Linear
    from_memory: Linear

    def __init__(self, inputs: int, width: int, key: Array) -> None:
        input_key, memory_key = jax.random.split(key)
        self.from_input = Linear(inputs, 3 * width, input_key)
        self.from_memory = Linear(width, 3 * width, memory_key, gain=0.6)

    def __call__(
        self, memory: Array, x: Array, fresh: Array, waiting: Array | None = None
    ) -> Array:
        """The memory after each step of x [T, ..., inputs].

        The memory is cleared before each fresh step, and a waiting step leaves it as it was.
        """
        steps, width = len(x), memory.shape[-1]
        check_chain(x.shape[-1], [self.from_input])
        check_chain(width, [self.from_memory])
        rows = steps, *memory.shape[:-1]
        if x.shape[:-1] != rows:
            raise ValueError(f"A GRU's memory {memory.shape} doesn't fit its inputs {x.shape}.")
        layers = [leaf.reshape(-1, 3 * width) for leaf in jax.tree.leaves(self)]
        if instructions := instructions_for((x, memory), layers):
            flags = fresh, jnp.zeros(rows, bool) if waiting is None else waiting
            columns = [flag.reshape(prod(rows), 1).astype(x.dtype) for flag in flags]
            memories = kernel.gru(instructions, rows_of(x), rows_of(memory), *columns, *layers)
            return memories.reshape(*rows, width)
        input_gates = self.from_input(x).reshape(steps, -1, 3 * width)
        if waiting is not None:
            update_gate = np.arange(3 * width) // width == 1
            saturated = waiting.reshape(steps, -1, 1) & update_gate
            input_gates = jnp.where(saturated, SATURATED, input_gates)
        kept = ~fresh.reshape(steps, -1, 1)
        memories = _unroll(self.from_memory, rows_of(memory), input_gates, kept)
        return memories.reshape(steps, *memory.shape)


def _cell(memory: Array, input_gates: Array, hidden_gates: Array) -> tuple[Array, tuple]:
    input_r, input_z, input_n = jnp.split(input_gates, 3, -1)
    hidden_r, hidden_z, hidden_n = jnp.split(hidden_gates, 3, -1)
    reset, update = _sigmoid(input_r + hidden_r), _sigmoid(input_z + hidden_z)
    new = jnp.tanh(input_n + reset * hidden_n)
    return new + update * (memory - new), (reset, update, new)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def _forward(layer: Linear, start: Array, input_gates: Array, kept: Array) -> tuple[Array, tuple]:
    # Each step fetches the next one's input gates. XLA wouldn't vectorise a cell that sliced them.
    def step(carry: tuple[Array, Array], number: Array) -> tuple[tuple, Any]:
        memory = jnp.where(kept[number], carry[0], 0)
        hidden_gates = layer(memory)
        memory, _ = _cell(memory, carry[1], hidden_gates)
        next_gates = jax.lax.dynamic_index_in_dim(input_gates, number + 1, 0, False)
        return (memory, next_gates), (memory, hidden_gates)

    numbers = jnp.arange(len(input_gates))
    _, (memories, hidden_gates) = jax.lax.scan(step, (start, input_gates[0]), numbers)
    return memories, (layer, start, input_gates, kept, memories, hidden_gates)


def _backward(saved: tuple, d_memories: Array) -> tuple:
    # Automatic differentiation would add to the weights' gradient at every step, in small
    # products. Here the scan carries only the memory's gradient, and one product follows it.
    layer, start, input_gates, kept, memories, hidden_gates = saved
    before = jnp.where(kept, jnp.concatenate([start[None], memories[:-1]]), 0)
    transposed = layer.weight.T

    def step(d_later: Array, row: tuple) -> tuple[Array, Any]:
        d_output, memory, input_gates, hidden_gates, kept = row
        _, (reset, update, new) = _cell(memory, input_gates, hidden_gates)
        d_memory = d_output + d_later
        d_new = d_memory * (1 - update) * (1 - new**2)
        d_update = d_memory * (memory - new) * update * (1 - update)
        d_reset = d_new * jnp.split(hidden_gates, 3, -1)[2] * reset * (1 - reset)
        d_hidden = jnp.concatenate([d_reset, d_update, d_new * reset], -1)
        d_before = jnp.where(kept, d_memory * update + d_hidden @ transposed, 0)
        return d_before, (d_hidden, d_new)

    rows = (d_memories, before, input_gates, hidden_gates, kept)
    d_start, (d_hidden, d_new) = jax.lax.scan(step, jnp.zeros_like(start), rows, reverse=True)
    (d_layer,) = jax.vjp(lambda layer: layer(before), layer)[1](d_hidden)
    d_input_gates = jnp.concatenate([d_hidden[..., : 2 * start.shape[-1]], d_new], -1)
    return d_layer, d_start, d_input_gates, None


@jax.custom_vjp
def _unroll(layer: Linear, start: Array, input_gates: Array, kept: Array) -> Array:
    return _forward(layer, start, input_gates, kept)[0]


_unroll.defvjp(_forward, _backward)

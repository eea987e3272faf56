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

        It clears before each fresh step, and a waiting step leaves it as it was.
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
        drive = self.from_input(x).reshape(steps, -1, 3 * width)
        if waiting is not None:
            update_gate = np.arange(3 * width) // width == 1
            drive = jnp.where(waiting.reshape(steps, -1, 1) & update_gate, SATURATED, drive)
        kept = ~fresh.reshape(steps, -1, 1)
        memories = _unroll(self.from_memory, rows_of(memory), drive, kept)
        return memories.reshape(steps, *memory.shape)


def _cell(memory: Array, drive: Array, echo: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    (drive_r, drive_z, drive_n), (echo_r, echo_z, echo_n) = (
        jnp.split(gates, 3, -1) for gates in (drive, echo)
    )
    reset, update = _sigmoid(drive_r + echo_r), _sigmoid(drive_z + echo_z)
    new = jnp.tanh(drive_n + reset * echo_n)
    return new + update * (memory - new), (reset, update, new)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def _forward(layer: Linear, start: Array, drive: Array, kept: Array) -> tuple[Array, tuple]:
    # Each step fetches the next one's drive. XLA wouldn't vectorise a cell that sliced its own.
    def step(carry: tuple[Array, Array], number: Array) -> tuple[tuple, Any]:
        memory = jnp.where(kept[number], carry[0], 0)
        echo = layer(memory)
        memory, _ = _cell(memory, carry[1], echo)
        return (memory, jax.lax.dynamic_index_in_dim(drive, number + 1, 0, False)), (memory, echo)

    _, (memories, echoes) = jax.lax.scan(step, (start, drive[0]), jnp.arange(len(drive)))
    return memories, (layer, start, drive, kept, memories, echoes)


def _backward(saved: tuple, d_memories: Array) -> tuple:
    # Automatic differentiation would add to the weights' gradient at every step, in small
    # products. Here the scan carries only the memory's gradient, and one product follows it.
    layer, start, drive, kept, memories, echoes = saved
    before = jnp.where(kept, jnp.concatenate([start[None], memories[:-1]]), 0)
    transposed = layer.weight.T

    def step(d_later: Array, row: tuple) -> tuple[Array, Any]:
        d_output, memory, drive, echo, kept = row
        _, (reset, update, new) = _cell(memory, drive, echo)
        d_memory = d_output + d_later
        d_new = d_memory * (1 - update) * (1 - new**2)
        d_update = d_memory * (memory - new) * update * (1 - update)
        d_reset = d_new * jnp.split(echo, 3, -1)[2] * reset * (1 - reset)
        d_echo = jnp.concatenate([d_reset, d_update, d_new * reset], -1)
        return jnp.where(kept, d_memory * update + d_echo @ transposed, 0), (d_echo, d_new)

    rows = (d_memories, before, drive, echoes, kept)
    d_start, (d_echoes, d_new) = jax.lax.scan(step, jnp.zeros_like(start), rows, reverse=True)
    (d_layer,) = jax.vjp(lambda layer: layer(before), layer)[1](d_echoes)
    d_drive = jnp.concatenate([d_echoes[..., : 2 * start.shape[-1]], d_new], -1)
    return d_layer, d_start, d_drive, None


@jax.custom_vjp
def _unroll(layer: Linear, start: Array, drive: Array, kept: Array) -> Array:
    return _forward(layer, start, drive, kept)[0]


_unroll.defvjp(_forward, _backward)

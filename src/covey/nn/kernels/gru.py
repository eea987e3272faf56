"""The GRU kernel as a function that JAX can differentiate."""

from functools import partial

import jax
from jax import Array

from covey.nn.kernels.library import call, padded


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def gru(instructions: str, *arrays: Array) -> Array:
    """The memories [steps * sequences, width], from the matrices that native/gru.h lists."""
    return _unroll(instructions, arrays, keep=False)[0]


def _unroll(instructions: str, arrays: tuple[Array, ...], keep: bool) -> list[Array]:
    rows, width = len(arrays[0]), arrays[1].shape[1]
    shapes = (rows, width), (rows if keep else 0, 4 * padded(width))
    return call("gru_forward", arrays, shapes, instructions)


def _forward(instructions: str, *arrays: Array) -> tuple[Array, tuple]:
    x, start, fresh, _, from_input, _, from_memory, _ = arrays
    memories, gates = _unroll(instructions, arrays, keep=True)
    return memories, (x, start, fresh, from_input, from_memory, memories, gates)


def _backward(instructions: str, saved: tuple, d_memories: Array) -> tuple:
    x, start, _, from_input, from_memory, *_ = saved
    bias = 1, from_input.shape[1]
    shapes = x.shape, start.shape, from_input.shape, bias, from_memory.shape, bias
    d_x, d_start, *d_layers = call("gru_backward", (*saved, d_memories), shapes, instructions)
    return d_x, d_start, None, None, *d_layers


gru.defvjp(_forward, _backward)

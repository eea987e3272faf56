"""The kernel that pools sets of entities, as a function that JAX can differentiate."""

from functools import partial

import jax
from jax import Array

from covey.nn.kernels.library import call


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def attend(instructions: str, sets: int, codes: Array, present: Array) -> Array:
    """The pooled values [sets, width], from the matrices that native/attend.h lists."""
    return _forward(instructions, sets, codes, present)[0]


def _forward(instructions: str, sets: int, codes: Array, present: Array) -> tuple[Array, tuple]:
    shape = sets, codes.shape[1] // 2
    pooled, totals = call("attend_forward", (codes, present), (shape, shape), instructions)
    return pooled, (codes, present, pooled, totals)


def _backward(instructions: str, sets: int, saved: tuple, d_pooled: Array) -> tuple[Array, None]:
    codes, present, pooled, totals = saved
    arrays = codes, present, pooled, d_pooled / totals
    return call("attend_backward", arrays, [codes.shape], instructions)[0], None


attend.defvjp(_forward, _backward)

"""The MLP kernel as a function that JAX can differentiate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from covey.nn.kernels.library import call, padded

Layers = Sequence[tuple[Array, Array]]  # weights and biases


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def mlp(instructions: str, rectified: bool, parts: list[Array], layers: Layers) -> Array:
    """Apply an MLP to the joined `parts` [rows, inputs]. If `rectified`, it ends with a ReLU."""
    return _outputs(instructions, rectified, parts, layers, keep=False)[-1]


def _outputs(
    instructions: str, rectified: bool, parts: list[Array], layers: Layers, keep: bool
) -> list[Array]:
    rows, (*hidden, last) = len(parts[0]), (len(bias) for _, bias in layers)
    shapes = [*((rows if keep else 0, padded(width)) for width in hidden), (rows, last)]
    arrays = [*parts, *(x for weight, bias in layers for x in (weight, bias[None]))]
    return call("mlp_forward", instructions, arrays, shapes, len(parts), rectified)


@jax.tree_util.register_dataclass
@dataclass
class Saved:
    parts: list[Array]
    weights: list[Array]
    outputs: list[Array]
    wanted_parts: tuple[bool, ...] = field(metadata={"static": True})
    wanted_layers: bool = field(metadata={"static": True})


def _forward(instructions: str, rectified: bool, *primals: Any) -> tuple[Array, Saved]:
    # Observations need no gradient, nor does a critic that an actor learns through.
    wanted_parts = tuple(part.perturbed for part in primals[0])
    wanted_layers = any(x.perturbed for layer in primals[1] for x in layer)
    parts, layers = custom_vjp_primal_tree_values(primals)
    outputs = _outputs(instructions, rectified, parts, layers, keep=True)
    weights = [weight for weight, _ in layers]
    return outputs[-1], Saved(parts, weights, outputs, wanted_parts, wanted_layers)


def _backward(instructions: str, rectified: bool, saved: Saved, d_y: Any) -> tuple[list, list]:
    parts, weights = saved.parts, saved.weights
    d_y = jnp.zeros(d_y.shape, d_y.dtype) if isinstance(d_y, SymbolicZero) else d_y
    shapes = [x.shape for x in parts] + [s for w in weights for s in (w.shape, (1, w.shape[1]))]
    wanted = [*saved.wanted_parts, *[saved.wanted_layers] * 2 * len(weights)]
    asked = [(rows * want, columns) for (rows, columns), want in zip(shapes, wanted, strict=True)]
    arrays = [*parts, *weights, *saved.outputs, d_y]
    results = call("mlp_backward", instructions, arrays, asked, len(parts), rectified)
    found = iter([x if want else None for x, want in zip(results, wanted, strict=True)])
    d_parts = [next(found) for _ in parts]
    pairs = zip(found, found, strict=True)
    return d_parts, [(weight, None if bias is None else bias[0]) for weight, bias in pairs]


mlp.defvjp(_forward, _backward, symbolic_zeros=True)

"""The MLP kernel as a function that JAX can differentiate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from covey.nn.kernels.library import call, padded

Layers = Sequence[tuple[Array, Array]]  # weights and biases


class Kind(NamedTuple):
    instructions: str
    rectified: bool  # a ReLU follows the last layer too
    normalised: bool  # each ReLU follows a layer normalisation


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def mlp(kind: Kind, parts: list[Array], layers: Layers) -> Array:
    """Apply an MLP to the joined `parts` [rows, inputs]."""
    return _outputs(kind, parts, layers, keep=False)[-1]


def _outputs(kind: Kind, parts: list[Array], layers: Layers, keep: bool) -> list[Array]:
    """Return the matrices that native/mlp.h lists. If `keep`, the backward pass's are filled."""
    rows, (*hidden, last) = len(parts[0]), (len(bias) for _, bias in layers)
    kept = rows * keep
    shapes = [(kept, padded(width)) for width in hidden]
    shapes += (kept * kind.rectified, padded(last)), (kept * kind.normalised, len(layers))
    arrays = [*parts, *(x for weight, bias in layers for x in (weight, bias[None]))]
    return call("mlp_forward", arrays, [*shapes, (rows, last)], *kind, len(parts))


@jax.tree_util.register_dataclass
@dataclass
class Saved:
    parts: list[Array]
    weights: list[Array]
    kept: list[Array]
    wanted_parts: tuple[bool, ...] = field(metadata={"static": True})
    wanted_layers: bool = field(metadata={"static": True})


def _forward(kind: Kind, *primals: Any) -> tuple[Array, Saved]:
    # Observations need no gradient, nor does a critic that an actor learns through.
    wanted_parts = tuple(part.perturbed for part in primals[0])
    wanted_layers = any(x.perturbed for layer in primals[1] for x in layer)
    parts, layers = custom_vjp_primal_tree_values(primals)
    *kept, y = _outputs(kind, parts, layers, keep=True)
    weights = [weight for weight, _ in layers]
    return y, Saved(parts, weights, kept, wanted_parts, wanted_layers)


def _backward(kind: Kind, saved: Saved, d_y: Any) -> tuple[list, list]:
    parts, weights = saved.parts, saved.weights
    d_y = jnp.zeros(d_y.shape, d_y.dtype) if isinstance(d_y, SymbolicZero) else d_y
    shapes = [x.shape for x in parts] + [s for w in weights for s in (w.shape, (1, w.shape[1]))]
    wanted = [*saved.wanted_parts, *[saved.wanted_layers] * 2 * len(weights)]
    asked = [(rows * want, columns) for (rows, columns), want in zip(shapes, wanted, strict=True)]
    arrays = [*parts, *weights, *saved.kept, d_y]
    results = call("mlp_backward", arrays, asked, *kind, len(parts))
    found = iter([x if want else None for x, want in zip(results, wanted, strict=True)])
    d_parts = [next(found) for _ in parts]
    pairs = zip(found, found, strict=True)
    return d_parts, [(weight, None if bias is None else bias[0]) for weight, bias in pairs]


mlp.defvjp(_forward, _backward, symbolic_zeros=True)

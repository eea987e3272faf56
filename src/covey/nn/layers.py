"""Layers that work on any leading axes, and a way to give each agent its own copy of one."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from covey.nn.kernels import mlp as kernel
from covey.nn.kernels.library import instructions_for
from covey.system.compiler import on_cpu

Input = Float[Array, "*batch inputs"] | tuple[Float[Array, "*batch _"], ...]
NARROW = 16  # with this many outputs or fewer, a weight's gradient is quicker transposed


class Linear(eqx.Module):
    """A dense layer from `inputs` to `outputs` numbers. `gain` scales its initial weights."""

    weight: Float[Array, "*copies inputs outputs"]
    bias: Float[Array, "*copies outputs"]

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray, gain: float = 1.0) -> None:
        bound = gain * np.sqrt(3 / max(inputs, 1))  # a variance of gain² / inputs
        self.weight = jax.random.uniform(key, (inputs, outputs), minval=-bound, maxval=bound)
        self.bias = jnp.zeros(outputs)

    def __call__(self, x: Input) -> Float[Array, "*batch outputs"]:
        return _apply_layers((self,), x, rectified=False, normalised=False)


class MLP(eqx.Module):
    """Linear layers with ReLU between them. `gain` scales the last layer's first weights."""

    layers: tuple[Linear, ...]
    layer_norm: bool = eqx.field(static=True)  # before each ReLU, without weights of its own

    def __init__(
        self, sizes: Sequence[int], key: PRNGKeyArray, gain: float = 1.0, layer_norm: bool = False
    ) -> None:
        self.layer_norm = layer_norm
        gains = [1.0] * (len(sizes) - 2) + [gain]
        keys = jax.random.split(key, len(gains))
        self.layers = tuple(
            Linear(inputs, outputs, keys[i], gains[i])
            for i, (inputs, outputs) in enumerate(pairwise(sizes))
        )

    def __call__(self, x: Input, rectified: bool = False) -> Float[Array, "*batch outputs"]:
        """If `rectified`, ReLU follows the last layer too."""
        return _apply_layers(self.layers, x, rectified, self.layer_norm)


def _apply_layers(layers: Sequence[Linear], x: Input, rectified: bool, normalised: bool) -> Array:
    """An input's parts act as if joined, but one that is constant is left out of gradients."""
    parts = x if isinstance(x, tuple) else (x,)
    batch, widths = parts[0].shape[:-1], [part.shape[-1] for part in parts]
    check_chain(sum(widths), layers)
    if any(part.shape[:-1] != batch for part in parts):
        raise ValueError(f"An input's parts differ in their first axes: {[p.shape for p in parts]}")
    rows = [rows_of(part) for part in parts if part.shape[-1]] or [rows_of(parts[0])]
    pairs = [(layer.weight, layer.bias) for layer in layers]
    if instructions := instructions_for(rows, jax.tree.leaves(pairs)):
        y = kernel.mlp(kernel.Kind(instructions, rectified, normalised), rows, pairs)
    else:
        for weight, bias in pairs:
            edges = pairwise(accumulate((part.shape[1] for part in rows), initial=0))
            multiply = _narrow_product if len(bias) <= NARROW and on_cpu() else jnp.matmul
            y = bias
            for part, (start, stop) in zip(rows, edges, strict=True):
                y = multiply(part, weight[start:stop]) + y
            rows = [jax.nn.relu(layer_norm(y) if normalised else y)]
        y = rows[0] if rectified else y
    return y.reshape(*batch, y.shape[-1])


def layer_norm(x: Array) -> Array:
    """Each row brought to mean 0 and variance 1. It has no weights of its own."""
    rows = rows_of(x)
    return rms_norm(rows - _mean(rows)).reshape(x.shape)


def rms_norm(x: Array) -> Array:
    rows = rows_of(x)
    return (rows * jax.lax.rsqrt(_mean(jnp.square(rows)) + 1e-5)).reshape(x.shape)


def _mean(rows: Array) -> Array:
    # On a CPU, XLA's sums along a row are several times slower than a product.
    each = np.full((rows.shape[1], 1), 1 / rows.shape[1], np.float32)
    return rows @ each if on_cpu() else rows.mean(1, keepdims=True)


def check_chain(inputs: int, layers: Sequence[Linear]) -> None:
    """Check that each layer fits the one before it, since the kernels trust their shapes."""
    for layer in layers:
        if layer.weight.shape != (inputs, layer.bias.size) or layer.bias.ndim != 1:
            raise ValueError(
                f"A layer whose weight and bias have shapes {layer.weight.shape} and "
                f"{layer.bias.shape} was given {inputs} inputs."
            )
        inputs = layer.bias.size


def rows_of(x: Float[Array, "*batch width"]) -> Float[Array, "rows width"]:
    # XLA's fast matrix products on a CPU want exactly two axes.
    return as_rows(x, x.ndim - 1)


def as_rows(tree: Any, axes: int) -> Any:
    """Merge every array's first axes. XLA vectorises rows, but not a few agents within each."""
    return jax.tree.map(lambda x: x.reshape(prod(x.shape[:axes]), *x.shape[axes:]), tree)


@jax.custom_vjp
def _narrow_product(x: Array, weight: Array) -> Array:
    """A product with few outputs, as a network's last is."""
    return x @ weight


def _narrow_gradients(saved: tuple[Array, Array], d_y: Array) -> tuple[Array, Array]:
    # On a CPU, XLA is several times slower at x.T @ d_y. The barriers keep it from going back.
    (x, weight), barrier = saved, jax.lax.optimization_barrier
    return d_y @ weight.T, barrier(barrier(d_y.T) @ x).T


_narrow_product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _narrow_gradients)


def stacked(make: Callable[[Any], Any], copies: int, key: PRNGKeyArray) -> Any:
    """Independent copies of a module, as one module whose arrays have a new leading axis."""
    return jax.vmap(make)(jax.random.split(key, copies))

"""Layers that work on any leading axes, and a way to give each agent its own copy of one."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray


class Linear(eqx.Module):
    weight: Float[Array, "*copies inputs outputs"]
    bias: Float[Array, "*copies outputs"]

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray, gain: float = 1.0) -> None:
        bound = gain * np.sqrt(3 / max(inputs, 1))  # a variance of gain² / inputs
        self.weight = jax.random.uniform(key, (inputs, outputs), minval=-bound, maxval=bound)
        self.bias = jnp.zeros(outputs)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return (rows_of(x) @ self.weight + self.bias).reshape(*x.shape[:-1], len(self.bias))


class MLP(eqx.Module):
    """Linear layers with ReLU between them. `gain` scales the last layer's first weights."""

    layers: tuple[Linear, ...]

    def __init__(self, sizes: Sequence[int], key: PRNGKeyArray, gain: float = 1.0) -> None:
        gains = [1.0] * (len(sizes) - 2) + [gain]
        keys = jax.random.split(key, len(gains))
        self.layers = tuple(
            Linear(inputs, outputs, keys[i], gains[i])
            for i, (inputs, outputs) in enumerate(pairwise(sizes))
        )

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        y = self.layers[0](rows_of(x))
        for layer in self.layers[1:]:
            y = layer(jax.nn.relu(y))
        return y.reshape(*x.shape[:-1], y.shape[-1])


def rows_of(x: Float[Array, "*batch width"]) -> Float[Array, "rows width"]:
    # XLA's fast matrix products on a CPU want exactly two axes.
    return x.reshape(int(np.prod(x.shape[:-1])), x.shape[-1])


def stacked(make: Callable[[Any], Any], copies: int, key: PRNGKeyArray) -> Any:
    """Independent copies of a module, as one module whose arrays have a new leading axis."""
    return jax.vmap(make)(jax.random.split(key, copies))

"""A layout in which a CPU vectorises the rules of a compiled environment."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def copies_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """Offer a function of arrays [..., copies] as a function of one copy, for `vmap` to map.

    XLA vectorises the last axis. `vmap` alone would leave a few agents there, or x and y.
    """

    def alone(*arguments: Any) -> Any:
        result = function(*jax.tree.map(lambda x: x[..., None], arguments))
        return jax.tree.map(lambda x: x[..., 0], result)

    def together(copies: int, batched: list, *arguments: Any) -> tuple[Any, Any]:
        def columns(x: Array, has_copies: bool) -> Array:
            return jnp.moveaxis(x, 0, -1) if has_copies else x[..., None].repeat(copies, -1)

        result = function(*jax.tree.map(columns, list(arguments), batched))
        result = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), result)
        return result, jax.tree.map(lambda _: True, result)

    mapped = jax.custom_batching.custom_vmap(alone)
    mapped.def_vmap(together)
    differentiable = jax.custom_jvp(lambda *arguments: mapped(*arguments))
    differentiable.defjvp(lambda primals, tangents: jax.jvp(alone, primals, tangents))
    return differentiable

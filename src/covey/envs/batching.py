"""Puts the axis of environment copies last, so that a CPU vectorises over copies."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def copies_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function of arrays [..., copies] as a function of one copy that `vmap` can map.

    XLA vectorises the last axis. Plain `vmap` would leave a short one there: agents, or x and y.
    """

    def unbatched(*arguments: Any) -> Any:
        result = function(*jax.tree.map(lambda x: x[..., None], arguments))
        return jax.tree.map(lambda x: x[..., 0], result)

    def vmap_rule(copies: int, batched: list, *arguments: Any) -> tuple[Any, Any]:
        def to_last_axis(x: Array, has_copies: bool) -> Array:
            return jnp.moveaxis(x, 0, -1) if has_copies else x[..., None].repeat(copies, -1)

        result = function(*jax.tree.map(to_last_axis, list(arguments), batched))
        result = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), result)
        return result, jax.tree.map(lambda _: True, result)

    mapped = jax.custom_batching.custom_vmap(unbatched)
    mapped.def_vmap(vmap_rule)
    differentiable = jax.custom_jvp(lambda *arguments: mapped(*arguments))
    differentiable.defjvp(lambda primals, tangents: jax.jvp(unbatched, primals, tangents))
    return differentiable

"""Trees of arrays, as flat dicts by each array's path."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

Tree = Any
Tensors = dict[str, np.ndarray]


def by_name(tree: Tree) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def to_tensors(tree: Tree) -> Tensors:
    """Returns the tree's arrays by their paths. Empty ones are left out."""
    return {
        name: np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf, order="C")
        for name, leaf in by_name(tree).items()
        if leaf.size
    }


def from_tensors(skeleton: Tree, tensors: Mapping[str, np.ndarray]) -> Tree:
    """Fill a tree of shapes. Raises ValueError if the tensors aren't exactly the ones it needs."""
    wanted = by_name(skeleton)
    if spare := sorted(set(tensors) - set(wanted)):
        raise ValueError(f"it has {spare[0]}, for which there is no place")
    leaves = []
    for name, shape in wanted.items():
        if not shape.size:
            leaves.append(np.zeros(shape.shape, shape.dtype))
            continue
        if name not in tensors:
            raise ValueError(f"it lacks {name}")
        leaf: Any = tensors[name]
        leaf = jax.random.wrap_key_data(leaf) if _is_key(shape) else leaf
        if (leaf.shape, leaf.dtype) != (shape.shape, shape.dtype):
            raise ValueError(
                f"its {name} is {leaf.dtype}{list(leaf.shape)}, "
                f"where {shape.dtype}{list(shape.shape)} is needed"
            )
        leaves.append(leaf)
    return jax.tree.unflatten(jax.tree.structure(skeleton), leaves)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)

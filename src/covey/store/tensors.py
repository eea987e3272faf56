"""Trees of arrays as safetensors files, with a JSON header, a format version and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from covey.errors import InputError
from covey.store.files import replacing
from covey.types import Tree

FORMAT = 4
Tensors = dict[str, np.ndarray]


class Contents(NamedTuple):
    tensors: Tensors
    header: dict[str, Any]
    format: int


class Damaged(InputError):
    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path} is damaged, or isn't covey's: {reason}.")


def check_format(version: Any, path: Path) -> None:
    if type(version) is not int or version < 1:
        raise Damaged(path, f"its format version is {version!r}")
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this covey reads up to {FORMAT}. Upgrade covey."
        )


def by_name(tree: Tree) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def to_tensors(tree: Tree) -> Tensors:
    """The tree's arrays by their paths. Empty ones are left out, as they hold nothing."""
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


def write_tensors(path: Path, tensors: Tensors, header: Mapping[str, Any]) -> None:
    text = json.dumps(header)
    stamp = {"format": FORMAT, "checksum": _checksum(tensors, text), "header": header}
    with replacing(path) as partial:
        partial.touch()
        permissions = partial.stat().st_mode  # safetensors would leave the file private
        save_file(tensors, partial, {"covey": json.dumps(stamp)})
        partial.chmod(permissions)


def read_tensors(path: Path) -> Contents:
    try:
        with safe_open(path, "numpy") as file:
            stamp = json.loads((file.metadata() or {})["covey"])
            check_format(stamp["format"], path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if stamp["checksum"] != _checksum(tensors, json.dumps(stamp["header"])):
            raise Damaged(path, "its checksum is wrong")
    except FileNotFoundError:
        raise InputError(f"{path} is missing.") from None
    except KeyError as error:
        raise Damaged(path, f"its header lacks {error}") from None
    except OSError as error:  # it may be sound, so it must not be passed over
        raise InputError(f"Can't read {path}: {error.strerror or error}.") from None
    except (SafetensorError, ValueError, TypeError) as error:
        raise Damaged(path, error) from None
    return Contents(tensors, stamp["header"], stamp["format"])


def _checksum(tensors: Tensors, header: str) -> int:
    total = zlib.crc32(header.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(np.uint8).data, total)
    return total


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)

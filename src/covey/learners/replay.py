"""A ring of frames, from which windows of consecutive frames are drawn."""

from math import ceil, prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from covey.nn.noise import below
from covey.types import Array, Frame, Rollout, Tree


class Ring(NamedTuple):
    """Each rollout fills one block of T rows, for every copy of the environment."""

    tables: dict[str, Array]  # by dtype: [copies, blocks * T, width], so a window is one slice
    starts: Array  # [blocks, T * copies]: the places where a window may start, packed to the left
    counts: Array  # [blocks]: how many of those there are
    written: Array  # how many blocks were ever written


def _kept(frames: Frame) -> Frame:
    return frames._replace(step=frames.step._replace(metrics={}))


def new_ring(example: Rollout, capacity: int) -> Ring:
    steps, copies = example.acted.shape[:2]
    blocks = max(2, ceil(capacity / (steps * copies)))
    tables = {
        dtype: jnp.zeros((copies, blocks * steps, table.shape[-1]), dtype)
        for dtype, table in _pack(_kept(example.frames)).items()
    }
    starts = jnp.zeros((blocks, steps * copies), jnp.int32)
    return Ring(tables, starts, jnp.zeros(blocks, jnp.int32), jnp.int32(0))


def add(ring: Ring, rollout: Rollout, may_start: Array) -> Ring:
    """Overwrite the oldest block. `may_start` [T, copies] marks where windows may start.

    The rollout's last frame is left out, since the next rollout begins with it.
    """
    block = ring.written % len(ring.counts)
    tables = {
        dtype: jax.lax.dynamic_update_slice_in_dim(
            ring.tables[dtype], table[:-1].swapaxes(0, 1), block * len(may_start), 1
        )
        for dtype, table in _pack(_kept(rollout.frames)).items()
    }
    places = jnp.flatnonzero(may_start, size=may_start.size)
    starts, counts = ring.starts.at[block].set(places), ring.counts.at[block].set(may_start.sum())
    return Ring(tables, starts, counts, ring.written + 1)


def newest(ring: Ring) -> Ring:
    """The same ring, in which windows may start only in the block that was written last."""
    blocks = len(ring.counts)
    return ring._replace(counts=ring.counts * (jnp.arange(blocks) == (ring.written - 1) % blocks))


def sample(ring: Ring, like: Frame, key: Array, windows: int, before: int, length: int) -> Rollout:
    """Windows of `before + length` transitions, whose starts are uniform among those allowed.

    Rows that were overwritten, or aren't written yet, hold nobody. So an episode that is still
    going on reads as truncated at its newest row.
    """
    blocks, ends = len(ring.counts), ring.counts.cumsum()
    copies, rows = next(iter(ring.tables.values())).shape[:2]
    steps = rows // blocks
    pick = below(key, windows, ends[-1])
    block = jnp.searchsorted(ends, pick, side="right").clip(max=blocks - 1)
    step, copy = jnp.divmod(ring.starts[block, ends[block] - 1 - pick], copies)

    offsets = jnp.arange(-before, length + 1)[:, None]
    row = (block * steps + step + offsets) % rows
    frames = _unpack({dtype: table[copy, row] for dtype, table in ring.tables.items()}, _kept(like))

    age = ((ring.written - 1 - block) % blocks + 1) * steps - 1 - step - offsets
    oldest = jnp.minimum(ring.written, blocks) * steps - 1
    held = ((age >= 0) & (age <= oldest) & (ends[-1] > 0))[..., None]
    seen = frames.step._replace(
        present=frames.step.present & held, acting=frames.step.acting & held
    )
    return Rollout(Frame(seen, frames.fresh | ~held | (age == oldest)[..., None], frames.previous))


def _pack(frames: Tree) -> dict[str, Array]:
    columns: dict[str, list[Array]] = {}
    for leaf in jax.tree.leaves(frames):
        flat = leaf.reshape(*leaf.shape[:2], prod(leaf.shape[2:]))
        columns.setdefault(leaf.dtype.name, []).append(flat)
    return {dtype: jnp.concatenate(parts, -1) for dtype, parts in columns.items()}


def _unpack(tables: dict[str, Array], like: Tree) -> Any:
    used = dict.fromkeys(tables, 0)

    def cut(leaf: Array) -> Array:
        dtype, shape = leaf.dtype.name, leaf.shape[2:]
        start, used[dtype] = used[dtype], used[dtype] + prod(shape)
        return tables[dtype][..., start : used[dtype]].reshape(*tables[dtype].shape[:2], *shape)

    return jax.tree.map(cut, like)

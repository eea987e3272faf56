"""A ring of frames and decisions, from which windows of consecutive rows are drawn."""

from functools import partial
from math import ceil, prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.learners.decisions import Decisions, at_next
from covey.nn.noise import below, uniform
from covey.system.compiler import across_seeds, on_cpu
from covey.types import Actions, Frame, Rollout, Tree


class Ring(NamedTuple):
    """Each rollout fills one block of T rows, for every copy of the environment."""

    tables: dict[str, Array]  # by dtype: [copies, blocks * T, width], so a window is one slice
    decisions: Decisions  # [copies, blocks * T, agents]
    played: Tree  # [copies, blocks * T], as in a rollout
    starts: Array  # [blocks, T * copies]: the places where a window may start, packed to the left
    counts: Array  # [blocks]: how many of those there are
    written: Array  # how many blocks were ever written
    costs: dict[str, Array]  # by each name in `run.limits`: as the decisions' rewards are

    @property
    def rows(self) -> int:
        return self.decisions.made.shape[1]

    def charged(self, multipliers: dict[str, Array]) -> "Ring":
        """Take all its costs, however old, off its rewards at these multipliers."""
        reward = self.decisions.reward
        for name, cost in self.costs.items():
            reward = reward - multipliers[name] * cost
        return self._replace(decisions=self.decisions._replace(reward=reward))


class Window(NamedTuple):
    before: int  # rows that only rebuild the memory
    length: int  # rows of decisions after those
    whole_episode: bool = False  # it starts where an episode does
    lead: int = 0  # further rows that a window of one decision may follow, for its target


class Places(NamedTuple):
    """Indices into a ring's `starts`."""

    block: Array
    number: Array


class ReplayBatch(NamedTuple):
    """Windows, time first. All but `frames` have only the rows of the decisions."""

    frames: Frame  # `before` rows, those of the decisions, and one more to bootstrap from
    acted: Array  # of all agents
    actions: Actions
    played: Tree
    decisions: Decisions  # of the team
    weights: Array  # how much each decision counts; 0 where there is none
    carry: Tree = None  # the team's memory before the first frame, where that is known
    # With a `lead`: the frames of the last decision followed. `decisions` then has a row for each.
    later: Frame | None = None
    places: Places | None = None  # where each window was drawn from

    @property
    def bootstrap_frames(self) -> Frame:
        """Frames that end with the one to bootstrap from."""
        return self.later or self.frames


class Starts(NamedTuple):
    """Where in the ring each window's first decision is."""

    copy: Array
    row: Array
    age: Array  # how many rows were written after it


def new_ring(example: Rollout, agents: int, capacity: int) -> Ring:
    """`agents` is how many make decisions of their own: 1 for a team that pools its rewards."""
    steps, copies = example.acted.shape[:2]
    blocks = max(2, ceil(capacity / (steps * copies)))
    size = copies, blocks * steps
    tables = {
        dtype: jnp.zeros((*size, table.shape[-1]), dtype)
        for dtype, table in _pack(_kept(example.frames)).items()
    }
    decisions = Decisions(*(jnp.zeros((*size, agents), kind) for kind in (bool, float, float, int)))
    played = jax.tree.map(lambda x: jnp.zeros(size, x.dtype), example.played)
    starts = jnp.zeros((blocks, steps * copies), jnp.int32)
    costs = dict.fromkeys(example.multipliers or (), decisions.reward)
    return Ring(
        tables, decisions, played, starts, jnp.zeros(blocks, jnp.int32), jnp.int32(0), costs
    )


def add(
    ring: Ring,
    rollout: Rollout,
    decisions: Decisions,
    ages: Array,
    may_start: Array,
    costs: dict[str, Array] | None = None,
) -> Ring:
    """Overwrite the oldest block. `may_start` [T, copies] marks where windows may start.

    `decisions` are as `find_decisions` gives them. Those of its first row were made `ages` rows
    before the rollout, and are written back there. The last frame is left out, since the next
    rollout begins with it.
    """
    written, steps = across_seeds(ring.written), len(may_start)
    block = written % len(ring.counts)

    def write(old: Array, new: Array) -> Array:
        return _write_at(old, new.swapaxes(0, 1), block * steps, 1)

    packed = {dtype: table[:-1] for dtype, table in _pack(_kept(rollout.frames)).items()}
    tables, played = jax.tree.map(write, (ring.tables, ring.played), (packed, rollout.played))

    still_held = decisions.made[0] & (ages <= ring.rows - steps)
    earlier = jnp.where(still_held, (block * steps - ages) % ring.rows, ring.rows)
    stored, costs = jax.tree.map(
        lambda old, new: _set_rows(write(old, new[1:]), earlier, new[0]),
        (ring.decisions, ring.costs),
        (decisions, costs or {}),
    )
    so_far, numbers = may_start.cumsum(), jnp.arange(may_start.size)
    places = jnp.searchsorted(so_far, numbers, "right", method="scan_unrolled") % may_start.size
    starts = _write_at(ring.starts, places[None], block, 0)
    counts = _write_at(ring.counts, so_far[-1:], block, 0)
    return Ring(tables, stored, played, starts, counts, written + 1, costs or {})


def _write_at(table: Array, rows: Array, start: Array, axis: int) -> Array:
    """Write one slice. Vmapped seeds share `start`, and JAX's own rule would still scatter."""
    write = partial(jax.lax.dynamic_update_slice_in_dim, axis=axis)

    def for_all(seeds: int, batched: list[bool], *arrays: Array) -> tuple[Array, bool]:
        table, rows = (
            x if has_seeds else jnp.broadcast_to(x, (seeds, *x.shape))
            for x, has_seeds in zip(arrays[:2], batched, strict=False)
        )
        return _write_at(table, rows, arrays[2], axis + 1), True

    mapped = jax.custom_batching.custom_vmap(lambda *arrays: write(*arrays))
    mapped.def_vmap(for_all)
    return mapped(table, rows, start)


def _set_rows(table: Array, rows: Array, values: Array) -> Array:
    """In a table [copies, rows, agents], set one row for each agent, unless it is past the end."""
    if on_cpu():
        copy, agent = jnp.indices(rows.shape, sparse=True)
        return table.at[copy, rows, agent].set(values, mode="drop")
    # An accelerator passes over the whole table sooner than it scatters.
    return jnp.where(jnp.arange(table.shape[1])[:, None] == rows[:, None], values[:, None], table)


def newest(ring: Ring) -> Ring:
    """The same ring, in which windows may start only in the block that was written last."""
    blocks = len(ring.counts)
    return ring._replace(counts=ring.counts * (jnp.arange(blocks) == (ring.written - 1) % blocks))


def sample(
    ring: Ring, like: Frame, key: Array, size: int, window: Window, all_act: bool
) -> ReplayBatch:
    """Draw windows, each allowed start with the same chance. `like` has the frames' shapes."""
    ends = ring.counts.cumsum()
    pick = below(key, size, ends[-1])
    block = jnp.searchsorted(ends, pick, side="right", method="scan_unrolled")
    block = block.clip(max=len(ends) - 1)
    return windows_at(Places(block, ends[block] - 1 - pick), ring, like, key, window, all_act)


def windows_at(
    places: Places, ring: Ring, like: Frame, key: Array, window: Window, all_act: bool
) -> ReplayBatch:
    """Read the windows that start at these places.

    Rows that were overwritten, or aren't written yet, hold no agents. So an episode that is still
    going on reads as truncated at its newest row.
    """
    blocks, block = len(ring.counts), places.block
    steps = ring.rows // blocks
    step, copy = jnp.divmod(ring.starts[places], len(ring.decisions.made))
    # No row can be read if there was no start to pick.
    age = ((ring.written - 1 - block) % blocks + 1) * steps - 1 - step
    age = jnp.where(ring.counts[block] > 0, age, -1)

    def read(shift: Array | int, window: Window, all_act: bool) -> ReplayBatch:
        starts = Starts(copy, block * steps + step + shift, age - shift)
        return _read(ring, like, starts, key, window, all_act)

    batch = read(0, window, all_act)._replace(places=places)
    if not window.lead:
        return batch
    ahead = read(0, Window(0, 1 + window.lead), True)
    shift, followed = _follow(ahead.decisions, ahead.frames.first[:-1])
    last = read(shift, window, all_act)
    weights = jnp.where(followed[:1], last.weights, 0)
    decisions = ahead.decisions._replace(made=followed & (weights > 0))
    return batch._replace(decisions=decisions, weights=weights, later=last.frames)


def _follow(decisions: Decisions, first: Array) -> tuple[Array, Array]:
    """Follow each agent from the first row, for an n-step target.

    A target bootstraps from one frame, so this stops at the last row in which all those agents
    decide again. It returns that row, and a flag for each decision on the way.
    """
    leads_to, reached = jnp.zeros_like(decisions.span[0]), []
    for row, (made, _, discount, span) in enumerate(zip(*decisions, strict=True)):
        reached.append((leads_to == row) & made & ~(first[row, :, None] & (row > 0)))
        leads_to = jnp.where(reached[-1] & (discount > 0), row + span, leads_to)
    followed, rows = jnp.stack(reached), jnp.arange(len(first))[:, None]
    last = jnp.where((followed == followed[0]).all(-1) & followed.any(-1), rows, 0).max(0)
    return last, followed & (rows <= last)[..., None]


def _read(
    ring: Ring, like: Frame, starts: Starts, key: Array, window: Window, all_act: bool
) -> ReplayBatch:
    before, length, age, blocks = window.before, window.length, starts.age, len(ring.counts)
    oldest = jnp.minimum(ring.written, blocks) * (ring.rows // blocks) - 1

    def read(tree: Tree, offsets: Array) -> Tree:
        return jax.tree.map(lambda x: x[starts.copy, (starts.row + offsets) % ring.rows], tree)

    def read_frames(offsets: Array) -> Frame:
        frames = _unpack(read(ring.tables, offsets), _kept(like))
        held = ((age >= offsets) & (age - offsets <= oldest) & (age >= 0))[..., None]
        present, acting = frames.step.present & held, frames.step.acting & held
        waiting = None if like.step.waiting is None else ~present
        seen = frames.step._replace(present=present, acting=acting, waiting=waiting)
        fresh = frames.fresh | ~held | (age - offsets == oldest)[..., None]
        return Frame(seen, fresh, frames.previous)

    rows = jnp.arange(length)[:, None]
    frames = read_frames(jnp.arange(-before, length + 1)[:, None])
    moves = Rollout(jax.tree.map(lambda x: x[before:], frames))
    decisions, played = read((ring.decisions, ring.played), rows)
    next_row = rows[..., None] + decisions.span
    # A resumed run may have begun a new episode in the row that a decision was to lead to.
    made = decisions.made & (next_row <= age[:, None]) & moves.stepped[..., None]
    weights, span = made.astype(float), jnp.minimum(next_row, length) - rows[..., None]
    if not all_act:
        last, weights = _choose_last_row(made, decisions.discount > 0, next_row, key)
        frames = jax.tree.map(lambda x, row: x.at[-1:].set(row), frames, read_frames(last[None]))
        broken = at_next(frames.first[-length:, :, None], span) & (decisions.span > 1)
        weights = jnp.where(broken, 0, weights)
    decisions = decisions._replace(made=weights > 0, span=span)
    return ReplayBatch(frames, moves.acted, moves.actions, played, decisions, weights)


def _choose_last_row(
    made: Array, bootstraps: Array, next_row: Array, key: Array
) -> tuple[Array, Array]:
    """Choose the row that ends each window, and weigh each decision.

    Agents that wait bootstrap from different rows past the window, and there is room for one. A
    random agent's is taken. The decisions that lead there stand in for those that lead elsewhere,
    so that a long wait counts as much as a short one.
    """
    length = len(made)
    reaches_out = made & bootstraps & (next_row >= length)
    wanted = jnp.where(reaches_out, next_row, 0).max(0)
    lots = jnp.where(wanted > 0, uniform(jax.random.fold_in(key, 1), *wanted.shape), -1)
    last = jnp.maximum(jnp.take_along_axis(wanted, lots.argmax(-1, keepdims=True), -1), length)
    share = (wanted > 0).sum(-1, keepdims=True) / (wanted == last).sum(-1, keepdims=True).clip(1)
    return last[:, 0], jnp.where(reaches_out, jnp.where(next_row == last, share, 0), made)


def _kept(frames: Frame) -> Frame:
    """Drop what the ring doesn't store. Who waits or is away is in the decisions already."""
    return frames._replace(
        step=frames.step._replace(metrics={}, infos=None, waiting=None, away=None, shaping=None)
    )


def _pack(frames: Tree) -> dict[str, Array]:
    """Lay the arrays side by side, in one table [rows, copies, width] for each dtype."""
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

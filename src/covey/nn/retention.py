"""Retention (Sun et al. 2023): attention without a softmax, whose past is summed in a matrix.

Each head keeps a square memory S. At each time step S fades by the head's decay, and it is cleared
at an episode's start. A token adds kᵀv to S, and reads qS. `recurrent` does just that, and
`chunkwise` gets the same result from large products.
"""

from math import ceil
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

Memory = Float[Array, "batch heads size size"]
Tokens = Float[Array, "batch heads tokens size"]
CHUNK = 96  # tokens. Within one the cost is quadratic, and between them it is linear.
FEW_CHUNKS = 4


class Timing(NamedTuple):
    """What happens to the memory before each step."""

    starts: Bool[Array, "*steps batch"]  # it is cleared
    ticks: Bool[Array, "*steps batch"]  # it fades, which it doesn't while the whole team waits


def faded(memory: Memory, timing: Timing, decays: tuple[float, ...]) -> Memory:
    """The memory at the start of one step."""
    kept = jnp.where(timing.ticks[:, None], np.array(decays), 1) * ~timing.starts[:, None]
    return memory * kept[..., None, None]


def recurrent(memory: Memory, q: Tokens, k: Tokens, v: Tokens) -> tuple[Memory, Tokens]:
    """Tokens of one step, which all add to the memory before any reads it."""
    memory += k.mT * v if k.shape[-2] == 1 else k.mT @ v
    return memory, q @ memory


def chunkwise(
    memory: Memory,
    tokens: tuple[Tokens, Tokens, Tokens],
    timing: Timing,
    decays: tuple[float, ...],
    causal: bool,
) -> tuple[Memory, Tokens]:
    """The tokens (q, k, v) of many steps, each step's agents in a row.

    A token reads all of its own step, or if `causal` only itself and those before it.
    """
    (steps, batch), count = timing.starts.shape, tokens[0].shape[-2]
    agents = count // steps
    unit = 1 if causal else agents  # the fewest tokens that a chunk may have
    chunks = min(ceil(count / CHUNK), count // unit)
    size = unit * ceil(count / unit / chunks)
    chunks = ceil(count / size)

    def cut(x: Array) -> Array:
        """To [batch, heads, chunks, size, ...]. Padding adds nothing, and takes no time."""
        x = jnp.pad(x, [(0, 0), (0, 0), (0, chunks * size - count), (0, 0)])
        return x.reshape(*x.shape[:2], chunks, size, -1)

    def so_far_in_chunk(flag: Array) -> Array:
        at_token = flag.T[..., None] & (np.arange(agents) == 0)
        # A product, since XLA 0.10 may crash as it simplifies a cumulative sum of flags.
        flags = cut(at_token.reshape(batch, 1, count, 1))[..., 0]
        return (flags @ np.tri(size, dtype=np.float32).T)[..., None]

    def onward(memory: Memory, chunk: tuple) -> tuple[Memory, Memory]:
        return chunk[0] * memory + chunk[1], memory

    (q, k, v), (episode, time) = map(cut, tokens), map(so_far_in_chunk, timing)
    rates, turn = np.log(decays)[:, None, None, None], np.arange(size) // unit
    kept = jnp.exp(rates * time) * (episode == 0)  # of the memory from before the chunk
    decay = jnp.exp(rates * abs(time - time.mT)) * (episode == episode.mT)
    added = (decay[..., -1, :, None] * k).mT @ v
    by_chunk = (jnp.moveaxis(x, 2, 0) for x in (kept[..., -1:, :], added))
    last, before = jax.lax.scan(onward, memory, tuple(by_chunk), unroll=chunks <= FEW_CHUNKS)
    read = kept * (q @ jnp.moveaxis(before, 0, 2))
    if size == unit:  # all its tokens read one sum, which keeps a large team's cost linear
        read += q @ added
    else:
        read += (q @ k.mT * (decay * (turn[:, None] >= turn))) @ v
    return last, read.reshape(*read.shape[:2], chunks * size, -1)[:, :, :count]

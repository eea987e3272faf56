"""Which parts of an observation are images, and how they are shrunk.

The arithmetic takes NumPy's or JAX's arrays, and is exact for pixels. So a worker, a compiled
environment and an exported model all see the same picture.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import log, prod
from typing import Any

import numpy as np

from covey.spaces import kinds
from covey.spaces.observations import flat_layout
from covey.types import Group, Image

SMALLEST, SMALLEST_GREY = 7, 16  # pixels on a side. Smaller grids, such as boards, do as well flat.
MOST_COLOURS = 4


def images_of(group: Group) -> Iterator[Image]:
    """Find the images in a group's observation, at their full size."""
    for start, leaf in flat_layout(group.observation_space):
        if isinstance(leaf, kinds.Box) and _is_image(leaf):
            # A grid of counts or flags would be rounded away as it is shrunk.
            dtype = "uint8" if leaf.dtype == "uint8" and leaf.high.max() > 127 else "float32"
            top = _row_axis(leaf.shape)
            yield Image(group.name, start, leaf.shape, top, dtype, *leaf.shape[top : top + 2])


def at_most(image: Image, longer_side: int) -> Image:
    """The same image, held no larger than `longer_side` pixels and with its proportions kept."""
    scale = min(longer_side / max(image.height, image.width), 1)
    height, width = (max(round(side * scale), 1) for side in (image.height, image.width))
    return replace(image, height=height, width=width)


def shrink(pixels: Any, image: Image) -> Any:
    """Average blocks of pixels, from [..., *image.shape] to [..., height, width, channels]."""
    xp, top = _namespace(pixels), image.row_axis
    outer, (rows, columns) = pixels.shape[: -len(image.shape)], image.shape[top : top + 2]
    x = pixels.reshape(*outer, prod(image.shape[:top]), rows, columns, -1)
    if (rows, columns) != (image.height, image.width):
        x = _block_sums(x, image.height, image.width)
        counts = _pixels_in_blocks(rows, columns, image.height, image.width)
        # The quarter keeps a mean off the halves, where rounding could go either way.
        x = xp.floor((x + 0.25) / counts + 0.5) if image.dtype == "uint8" else x / counts
    return xp.moveaxis(x, -4, -2).reshape(*outer, *image.held_shape).astype(image.dtype)


def split_flat(flat: Any, images: Sequence[Image]) -> tuple[Any, dict[int, Any]]:
    """Split flat observations [..., size] into their vectors and their shrunk images."""
    held = {}
    for image in reversed(images):
        before, stop = flat[..., : image.start], image.start + prod(image.shape)
        pixels = flat[..., image.start : stop].reshape(*flat.shape[:-1], *image.shape)
        held[image.start] = shrink(pixels, image)
        flat = _namespace(flat).concatenate([before, flat[..., stop:]], axis=-1)
    return flat, held


def _namespace(x: Any) -> Any:
    """The array module of `x`: NumPy or JAX's. The arrays of NumPy 1 can't be asked for it."""
    return np if isinstance(x, np.ndarray) else x.__array_namespace__()


def _block_sums(x: Any, height: int, width: int) -> Any:
    if isinstance(x, np.ndarray) and x.strides[-3] < x.strides[-2]:
        # pygame's pictures are transposed in memory, and copying one costs more than these sums.
        return _block_sums(x.swapaxes(-3, -2), width, height).swapaxes(-3, -2)
    for blocks in (height, width):
        sums = _row_sums(x.reshape(*x.shape[:-2], -1), blocks)
        x = sums.reshape(*sums.shape[:-1], *x.shape[-2:]).swapaxes(-3, -2)
    return x


def _row_sums(x: Any, blocks: int) -> Any:
    members = _blocks(x.shape[-2], blocks)
    if not isinstance(x, np.ndarray):
        return members @ x.astype("float32")
    rows, counted = _rows_of_blocks(x.shape[-2], blocks)  # a worker skips the products with 0
    return (counted @ x[..., rows, :].astype("float32"))[..., 0, :]


def _is_image(space: kinds.Box) -> bool:
    shape = space.shape
    if len(shape) == 2:  # other tables of that size are mostly a row for each entity
        return min(shape) >= SMALLEST_GREY and (shape[0] == shape[1] or space.dtype == "uint8")
    top = _row_axis(shape)
    return len(shape) in (3, 4) and min(shape) > 0 and min(shape[top : top + 2]) >= SMALLEST


def _row_axis(shape: tuple[int, ...]) -> int:
    """Guess an image's axis of rows. Columns come next, and other axes are channels or frames."""
    match shape:
        case (_, second, third, last):
            return 1 if last <= MOST_COLOURS or (second == third and third != last) else 2
        case (first, middle, last) if first != middle and middle > 0:
            if min(first, last) < SMALLEST:
                return int(middle == last or first < last)
            return int(abs(log(middle / last)) < abs(log(middle / first)))  # the squarer pair
    return 0


@cache
def _blocks(size: int, blocks: int) -> np.ndarray:
    """A matrix [blocks, size] that is 1 where a pixel is in a block."""
    return (np.arange(size) * blocks // size == np.arange(blocks)[:, None]).astype(np.float32)


@cache
def _pixels_in_blocks(rows: int, columns: int, height: int, width: int) -> np.ndarray:
    return np.outer(_blocks(rows, height).sum(1), _blocks(columns, width).sum(1))[..., None]


@cache
def _rows_of_blocks(size: int, blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """Each block's rows [blocks, most], padded, and which of them count [blocks, 1, most]."""
    members = _blocks(size, blocks)
    rows = np.argsort(-members, kind="stable")[:, : int(members.sum(1).max())]
    return rows, np.take_along_axis(members, rows, 1)[:, None]

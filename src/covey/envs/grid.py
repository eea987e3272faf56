"""What grid worlds share: choosing a cell, and drawing a board."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image, ImageDraw, ImageFont

WIDEST = 28  # the most columns: a row's bits must fit in one int32, with room to shift
LONGER_SIDE, CAPTION = 480, 30  # in pixels
OVERSAMPLING = 2  # Pillow doesn't smooth edges, so draw this much larger and shrink
INK, GRID_LINE, PAPER = (38, 42, 52), (222, 222, 226), (255, 255, 255)
Colour = tuple[int, int, int]


def as_bits(grid: Array | np.ndarray) -> Array:
    """Pack each row of flags into one integer, a bit per column, which is far quicker to search."""
    return (grid * (1 << np.arange(grid.shape[1], dtype=np.int32))).sum(1)


def pick(free: Array, columns: int, draw: Array) -> tuple[Array, Array]:
    """Choose a set bit uniformly and return its row and column, off the grid if none is set."""
    # On a CPU, this product is much quicker than cumsum. Counts are small, so it is exact.
    counts, below = jnp.bitwise_count(free), np.tri(len(free), dtype=np.float32)
    upto = jnp.dot(counts.astype(jnp.float32), below.T, precision="highest")
    rank = jnp.floor(draw * upto[-1])
    passed = upto <= rank
    row = passed.sum()
    bits = (free * (np.arange(len(free)) == row)).sum()
    in_row = jnp.bitwise_count(bits & (2 << np.arange(columns, dtype=np.int32)) - 1)
    return row, (in_row <= rank - (passed * upto).max()).sum()


def places_on_board(rows: int, columns: int, places: np.ndarray) -> np.ndarray:
    """Where the middles of some cells are on a `Board`, as parts of its width and height."""
    return (places[:, ::-1] + 0.5) / (columns, rows + CAPTION / _cell_size(rows, columns))


def _cell_size(rows: int, columns: int) -> int:
    return max(LONGER_SIDE // max(rows, columns), 20)


class Board:
    """A picture of a grid. Places are (row, column), and sizes are in cells."""

    def __init__(self, rows: int, columns: int, caption: str) -> None:
        self._cell = OVERSAMPLING * _cell_size(rows, columns)
        size = columns * self._cell, rows * self._cell + OVERSAMPLING * CAPTION
        self._image = Image.new("RGB", size, PAPER)
        self._pen = ImageDraw.Draw(self._image)
        for place in np.ndindex(rows, columns):
            self._pen.rectangle(self._box(place, 1), outline=GRID_LINE)
        font = ImageFont.load_default(OVERSAMPLING * CAPTION // 2)
        centre = size[0] / 2, size[1] - OVERSAMPLING * CAPTION / 2
        self._pen.text(centre, caption, INK, font, "mm")

    def square(self, place: Sequence[float], size: float, colour: Colour) -> None:
        self._pen.rounded_rectangle(self._box(place, size), self._cell * 0.08, colour)

    def disc(self, place: Sequence[float], size: float, colour: Colour) -> None:
        self._pen.ellipse(self._box(place, size), colour)

    def label(self, place: Sequence[float], text: object) -> None:
        font = ImageFont.load_default(self._cell // 2)
        self._pen.text(self._box(place, 0)[:2], str(text), PAPER, font, "mm")

    def pixels(self) -> np.ndarray:
        return np.array(self._image.reduce(OVERSAMPLING))

    def _box(self, place: Sequence[float], size: float) -> tuple[float, float, float, float]:
        y, x = ((each + 0.5) * self._cell for each in place)
        half = size * self._cell / 2
        return x - half, y - half, x + half, y + half

import jax
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.spaces.images import at_most, images_of, shrink
from covey.spaces.layout import make_spec


def images(shape, dtype=np.uint8, high=255):
    spec = make_spec({"a": spaces.Box(0, high, shape, dtype)}, {"a": spaces.Discrete(2)})
    return list(images_of(spec.groups[0]))


@pytest.mark.parametrize(
    ("shape", "held"),
    [
        ((457, 120, 3), (64, 17, 3)),
        ((3, 128, 96), (64, 48, 3)),
        ((4, 84, 84), (64, 64, 4)),
        ((4, 84, 84, 3), (64, 64, 12)),
        ((7, 7, 3), (7, 7, 3)),
        ((8, 8, 111), (8, 8, 111)),
        ((7, 9, 26), (7, 9, 26)),
        ((12, 64, 48), (64, 48, 12)),
        ((4, 11, 11, 8), (11, 11, 32)),
        ((84, 84), (64, 64, 1)),
    ],
)
def test_rows_columns_and_channels_are_told_from_the_shape(shape, held):
    assert at_most(*images(shape), 64).held_shape == held


@pytest.mark.parametrize("shape", [(300,), (3, 3, 2), (27, 5), (40, 20)])
def test_vectors_small_boards_and_tables_are_no_images(shape):
    assert images(shape, np.float32) == []


def test_each_pixel_is_the_rounded_mean_of_its_block():
    image = at_most(*images((1, 8, 8)), 4)
    pixels = np.zeros((1, 8, 8), np.uint8)
    pixels[0, :2, :2], pixels[0, 6:, 2:4] = [[1, 2], [3, 4]], [[255, 255], [255, 0]]
    expected = [[3, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 191, 0, 0]]
    assert shrink(pixels, image)[..., 0].tolist() == expected


def test_a_grid_of_flags_is_not_rounded_away():
    flags = np.zeros((8, 8, 1), np.uint8)
    flags[0, 0] = 1
    assert shrink(flags, at_most(*images(flags.shape, high=1), 4))[0, 0, 0] == 0.25


@settings(max_examples=10)
@given(st.integers(9, 40), st.integers(9, 40), st.integers(4, 12))
def test_a_worker_and_a_compiled_program_see_the_same_picture(rows, columns, size):
    image = at_most(*images((rows, columns, 3)), size)
    pixels = np.random.default_rng(size).integers(256, size=image.shape, dtype=np.uint8)
    on_its_side = pixels.swapaxes(0, 1).copy().swapaxes(0, 1)
    expected = jax.jit(shrink, static_argnums=1)(pixels, image)
    np.testing.assert_array_equal(shrink(pixels, image), expected)
    np.testing.assert_array_equal(shrink(on_its_side, image), expected)

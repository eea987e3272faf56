import numpy as np
import pytest
from gymnasium import spaces

from covey.spaces import kinds
from covey.spaces.actions import action_spec
from covey.spaces.masks import find_mask, flatten_mask, mask_order
from covey.spaces.text import from_text, to_text

THREE, SWITCHES = spaces.Discrete(3), spaces.MultiBinary(3)
MIXED = spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.Box(0, 1), c=spaces.MultiBinary(2))
UNSORTED = spaces.Dict([("turn", spaces.Discrete(2)), ("move", THREE)])


def read(space, mask):
    stored = from_text(to_text(kinds.read(space)))
    return flatten_mask(
        stored, mask, action_spec(stored).choices, mask_order(kinds.read(space))
    ).tolist()


@pytest.mark.parametrize(
    ("space", "mask", "legal"),
    [
        (THREE, [1, 0, 1], [1, 0, 1]),
        (THREE, np.float32([1, 0, 1]), [1, 0, 1]),
        (THREE, np.float32([0, -np.inf, 0]), [1, 0, 1]),
        (THREE, [0, -1e9, 0], [1, 0, 1]),
        (THREE, np.float32([0, 0, 0]), [1, 1, 1]),
        (THREE, np.int8([0, 0, 0]), [0, 0, 0]),
        (SWITCHES, np.array([True, False, True]), [1, 1, 1, 0, 1, 1]),
        (SWITCHES, np.float32([0, -np.inf, 0]), [1, 1, 1, 0, 1, 1]),
        (SWITCHES, np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (MIXED, {"c": [0, 2], "a": ([0, 1], [1, 1, 0])}, [0, 1, 1, 1, 0, 1, 0, 1, 1]),
        (MIXED, [0, 1, 1, 1, 0, 1, 0, 1, 1], [0, 1, 1, 1, 0, 1, 0, 1, 1]),
        (UNSORTED, [1, 0, 0, 0, 1], [0, 0, 1, 1, 0]),  # covey has "move" first
        (UNSORTED, {"turn": [1, 0], "move": [0, 0, 1]}, [0, 0, 1, 1, 0]),
    ],
)
def test_each_dialect_is_read_as_meant(space, mask, legal):
    assert read(space, mask) == legal


@pytest.mark.parametrize(
    "mask", [[0, 2], [2, 0, 1], [1, 2, 0], [1, -1, 1], [1, np.nan, 1], ["a", "b", "c"]]
)
def test_what_is_no_mask_is_refused(mask):
    with pytest.raises(ValueError, match="a flag for each action"):
        read(THREE, mask)


def test_a_misspelt_part_is_refused():
    with pytest.raises(ValueError, match="the key 'move_mask'"):
        read(UNSORTED, {"turn": [1, 0], "move_mask": [0, 0, 1]})


@pytest.mark.parametrize("key", ["action_mask", "action_masks", "avail_actions"])
def test_a_mask_is_found_under_its_usual_names(key):
    assert find_mask({key: 1}, {key: 2}) == 1
    assert find_mask([0.5], {key: 2}) == 2

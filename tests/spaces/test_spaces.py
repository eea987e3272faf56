import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from covey import InputError
from covey.envs.parallel import to_gymnasium
from covey.spaces.actions import ActionCodec, action_spec
from covey.spaces.agents import AgentCodec
from covey.spaces.batches import repeated
from covey.spaces.kinds import read
from covey.spaces.layout import make_spec, role_of
from covey.spaces.observations import flatten
from covey.spaces.text import from_text, to_text
from covey.types import ActionSpec

counts, starts = st.integers(1, 5), st.integers(-3, 3)
leaves = st.one_of(
    st.builds(spaces.Discrete, counts, start=starts),
    st.builds(lambda n, s: spaces.MultiDiscrete([[n, 2]], start=[[s, 0]]), counts, starts),
    st.builds(spaces.MultiBinary, counts),
    st.builds(
        lambda low, span, shape, dtype: spaces.Box(low, low + span, shape, dtype),
        st.sampled_from([-2, 0, 7]),
        st.sampled_from([1, 100]),
        st.sampled_from([(), (2,), (2, 3)]),
        st.sampled_from([np.float16, np.float32, np.float64, np.int64, np.int8]),
    ),
    st.just(spaces.Box(np.float32([-2, 0]), np.float32([5, 0.1]))),
)
any_space = st.recursive(
    leaves,
    lambda parts: (
        st.builds(spaces.Tuple, st.lists(parts, min_size=1, max_size=3))
        | st.builds(spaces.Dict, st.dictionaries(st.sampled_from("abc"), parts, min_size=1))
    ),
    max_leaves=5,
)


@given(any_space)
def test_a_space_survives_being_stored(space):
    assert to_gymnasium(from_text(to_text(read(space)))) == space


@given(any_space, st.integers(0, 99))
def test_observations_flatten_as_gymnasium_flattens_them(space, seed):
    space.seed(seed)
    value = space.sample()
    flat = flatten(read(space), value)
    assert flat.dtype == np.float32
    np.testing.assert_allclose(flat, spaces.flatten(space, value).astype(np.float32))
    assert (flatten(read(space), repeated(value, 3), outer=(3,)) == flat).all()


@given(any_space, st.integers(0, 99), st.sampled_from([-1.0, 1.0, 0.3]))
def test_every_action_is_contained_in_its_space(space, seed, unit):
    spec = action_spec(read(space))
    codec = ActionCodec(read(space), spec)
    discrete = np.random.default_rng(seed).integers(np.array(spec.heads, int))
    value = codec.to_space(discrete, spec.to_bounds(np.full(spec.continuous, unit, np.float32)))
    assert space.contains(value)
    assert codec.from_space(value)[0].tolist() == discrete.tolist()


def test_a_factored_action_counts_its_first_head_fastest():
    codec = ActionCodec(read(spaces.Discrete(50)), ActionSpec((5, 10)))
    assert codec.to_space(np.array([3, 7]), np.zeros(0)) == 38
    assert codec.from_space(38)[0].tolist() == [3, 7]


def test_agents_and_keys_are_matched_by_name():
    names = [f"agent_{i}" for i in range(12)]
    seen = spaces.Dict(
        [("z", spaces.Box(0, 99, (1,), np.int64)), ("a", spaces.Box(0, 1, (1,), bool))]
    )
    codec = AgentCodec(
        make_spec(dict.fromkeys(names, seen), dict.fromkeys(names, spaces.Discrete(12)))
    )
    step, actions = codec.blank_step(1), codec.blank_actions(1)
    for name in sorted(names):
        codec.write_observation(step, 0, name, {"z": [names.index(name)], "a": [True]}, {})
    assert step.features["agent"][0].tolist() == [[1, i] for i in range(12)]
    actions["agent"].discrete[0, :, 0] = range(12)
    assert codec.read_actions(actions, 0, sorted(names)) == {n: i for i, n in enumerate(names)}


@pytest.mark.parametrize("value", [4, 8])
def test_a_discrete_observation_outside_its_space_is_refused(value):
    with pytest.raises(ValueError, match="outside"):
        flatten(read(spaces.Discrete(3, start=5)), value)


def test_unlike_agents_of_one_role_get_groups_of_their_own():
    seen = {"a_0": spaces.Discrete(2), "a_1": spaces.Discrete(3), "a_2": spaces.Discrete(2)}
    spec = make_spec(seen, seen)
    assert [(g.name, g.agents) for g in spec.groups] == [("a", ("a_0", "a_2")), ("a~2", ("a_1",))]
    assert [role_of(name) for name in ("red_team_10", "bob", "7")] == ["red_team", "bob", "agent"]


def test_an_unsupported_space_is_named():
    seen = spaces.Dict(inbox=spaces.Tuple([spaces.Discrete(2), spaces.Text(4)]))
    with pytest.raises(InputError, match=r"of bob, at \['inbox'\]\[1\], is a Text.*into numbers"):
        make_spec({"bob": seen}, {"bob": spaces.Discrete(2)})


@pytest.mark.parametrize(("bound", "dtype"), [(np.inf, "f"), (3e38, "f"), (2**31 - 1, "int32")])
def test_bounds_too_vast_to_mean_anything_are_no_bounds(bound, dtype):
    with pytest.raises(InputError, match="finite bounds"):
        action_spec(read(spaces.Box(0, bound, (1,), dtype)))

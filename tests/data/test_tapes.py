"""Files of episodes are read as they were played, or refused with the array and the row."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest
from gymnasium import spaces
from support import TESTS, hosted, probe

import covey
from covey.config.plan import plan_run
from covey.data.files import open_data, spec_with_data
from covey.data.tape import read_tape
from covey.play import record
from covey.play.opening import open_for_play
from covey.spaces.images import at_most
from covey.training.data import Data

SHOPS = f"pettingzoo:{TESTS}/rules.py:Shops"


def tape_of(path, spec=None):
    with open_data(str(path), spec) as file:
        return read_tape(file, spec_with_data(str(path), spec))


@pytest.mark.parametrize(
    "env",
    [
        hosted("Dozen"),
        hosted("Nim"),
        hosted("Gate"),
        hosted("Picture"),
        probe("Uneven"),
        "simple_reference",
    ],
    ids=lambda name: name[-6:],
)
def test_a_record_gives_the_frames_that_were_played(env, monkeypatch):
    played, advance = [], record.advance
    opened = open_for_play("random", env, {"run.workers": 0})

    def noting(backend, policies, state, *rest, **options):
        then, move = advance(backend, policies, state, *rest, **options)
        jax.debug.callback(lambda *pair: played.append(pair), state.frame, then.frame)
        return then, move

    monkeypatch.setattr(record, "advance", noting)
    covey.open("random", env=env).record(1, out="a.npz", seed=3)
    jax.effects_barrier()
    want = jax.tree.map(lambda *x: np.concatenate(x), played[0][0], *(x for _, x in played))
    got = tape_of("a.npz").frames
    for name in "present", "acting", "alive", "has_future", "reward":
        np.testing.assert_array_equal(getattr(got.step, name), getattr(want.step, name), name)
    np.testing.assert_array_equal(got.fresh, want.fresh)
    for group, slot in opened.policy.teams.spec.slots():
        here, acted = want.step.present[:, slot], ~np.asarray(want.fresh[:, slot])
        for part in "features", "masks", "images":
            ours, theirs = ((getattr(x.step, part) or {}).get(group.name) for x in (got, want))
            for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
                np.testing.assert_allclose(a[here], b[here])
        for a, b in zip(got.previous[group.name], want.previous[group.name], strict=True):
            np.testing.assert_allclose(a[acted], b[acted], atol=1e-6)


def test_images_are_shrunk_as_the_run_reads_them():
    arrays = covey.open("random", env=probe("Goal")).record(2, out="a.npz")
    spec = spec_with_data("a.npz", None)
    with open_data("a.npz", None) as file:
        tape = read_tape(file, replace(spec, images=(at_most(spec.images[0], 16),)))
    [small] = jax.tree.leaves(tape.frames.step.images)
    full = arrays["image_0/agent_1"][0].reshape(16, 2, 16, 2, -1).mean((1, 3))
    np.testing.assert_allclose(small[0, 1], full, atol=0.75)


@pytest.fixture(scope="module")
def arrays():
    return covey.open("random", env=SHOPS).record(5)


def changed(name, row, value):
    def change(arrays):
        x = arrays[name].astype(np.result_type(arrays[name], value))
        x[row] = value
        return arrays | {name: x}

    return change


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (
            lambda x: {k: v for k, v in x.items() if k != "reward/depot"},
            "lacks the array reward/depot",
        ),
        (lambda x: {k: v for k, v in x.items() if k != "spaces"}, "lacks the array spaces. Name"),
        (changed("observation/shop_1", 7, np.nan), "observation/shop_1, row 7, is NaN"),
        (changed("next_observation/depot", 2, np.inf), "next_observation/depot, row 2, is NaN"),
        (changed("reward/depot", 9, np.float64(1e300)), "reward/depot, row 9, is NaN or infinite"),
        (changed("action/depot", 3, 5), r"action/depot, row 3, is outside .*Discrete\(4, start=1"),
        (changed("action/depot", 3, 1.5), "action/depot, row 3, is outside"),
        (changed("action/shop_0", 11, 4), "action/shop_0, row 11, is illegal"),
        (changed("acted/depot", 1, 2), "acted/depot, row 1, is neither true nor false"),
        (changed("step", 6, 3), "step, row 6, neither starts an episode nor follows"),
        (lambda x: x | {"reward/depot": x["reward/depot"][:9]}, "has 9 rows, and step has 20"),
        (lambda x: x | {"observation/depot": np.zeros((20, 7))}, "7 numbers in a row, and needs 5"),
        (lambda x: x | {"step": x["step"].astype(str)}, "step must hold numbers"),
        (lambda x: x | {"step": x["step"].astype(object)}, "step holds Python objects"),
        (lambda x: x | {"spaces": np.array("{}")}, "spaces can't be read"),
        (lambda x: x | {"spaces": np.array('{"format": 999}')}, "Upgrade covey"),
    ],
)
def test_a_faulty_record_is_refused_by_array_and_row(arrays, spoil, error, tmp_path):
    np.savez("a.npz", **spoil(arrays))
    with pytest.raises(covey.InputError, match=error):
        covey.train("bc", data="a.npz", out="run", quiet=True)
    assert not Path("run").exists()


def test_a_record_without_its_spaces_takes_the_environments(arrays):
    np.savez("a.npz", **{name: x for name, x in arrays.items() if name != "spaces"})
    assert tape_of("a.npz", open_for_play("random", SHOPS).source.spec).episodes == 5


def test_a_cut_file_a_vast_one_and_one_of_another_kind_are_refused(arrays):
    np.savez_compressed("a.npz", **arrays)
    Path("cut.npz").write_bytes(Path("a.npz").read_bytes()[:-200])
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**13,)}
    )
    with zipfile.ZipFile("a.npz", "a") as file:
        file.writestr("state.npy", header.getvalue())
    Path("a.csv").touch()
    for name, error in {
        "cut.npz": "cut short or damaged",
        "a.npz": "would unpack to 37,252.9 GiB.*largest array is state",
        "a.csv": "write_episodes",
        "none.npz": "There is no file",
    }.items():
        with pytest.raises(covey.InputError, match=error):
            tape_of(name)


def pymarl(path, **changes):
    """Two agents play for 2 steps and win, and then for 3 until time runs out."""
    filled = np.array([[1, 1, 1, 0], [1, 1, 1, 1]])[..., None]
    numbers = np.arange(8.0).reshape(2, 4, 1)
    arrays = {
        "obs": np.stack([numbers, -numbers], 2),
        "state": 10 * numbers,
        "actions": np.stack([numbers % 3, numbers % 2], 2).astype(int),
        "avail_actions": np.ones((2, 4, 2, 3), int),
        "reward": numbers + 0.5,
        "terminated": np.array([[0, 1, 0, 0], [0, 0, 1, 0]])[..., None],
        "filled": filled,
    }
    with h5py.File(path, "w") as file:
        for name, x in arrays.items():
            if (x := changes.get(name, lambda x: x)(x)) is not None:
                file[name] = x
    return path


def test_pymarls_time_outs_are_told_from_endings_by_their_length():
    tape = tape_of(pymarl("a.h5"))
    step = tape.frames.step
    assert tape.starts.tolist() == [0, 3, 7]
    assert step.acting[:, 1].tolist() == [1, 1, 0, 1, 1, 1, 0]
    assert step.present[:, 1].tolist() == [1, 1, 0, 1, 1, 1, 1]
    assert step.features["agent"][:, 1, 0].tolist() == [0, -1, -2, -4, -5, -6, -7]
    assert step.state[:, 0].tolist() == [0, 10, 20, 40, 50, 60, 70]
    assert step.reward[:, 1].tolist() == [0, 0.5, 1.5, 0, 4.5, 5.5, 6.5]
    assert tape.frames.previous["agent"].discrete[4:, :, 0].tolist() == [[1, 0], [2, 1], [0, 0]]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"reward": lambda x: None}, "lacks the array reward"),
        (
            {"obs": lambda x: np.where(x == -5, np.nan, x)},
            "obs of agent_1, episode 1, row 1, is NaN",
        ),
        (
            {"avail_actions": lambda x: x * [1, 1, 0]},
            "actions of agent_0, episode 1, row 1, is illegal",
        ),
        ({"state": lambda x: x[:1]}, r"state is \(1, 4, 1\), but obs"),
        ({"actions": lambda x: x[..., 0]}, "actions must be an array of numbers with 4 axes"),
        ({"filled": lambda x: x[:, ::-1]}, "filled has a gap at episode 0, row 0"),
        ({"obs": lambda x: h5py.ExternalLink("b.h5", "obs")}, "lacks the array obs"),
    ],
)
def test_faulty_hdf5_is_refused(changes, error):
    with pytest.raises(covey.InputError, match=error):
        tape_of(pymarl("a.h5", **changes))


def test_pymarls_agents_keep_their_columns_whatever_their_roles():
    def three(x):
        return np.concatenate([x, x[:, :, :1]], 2)

    pymarl("a.h5", obs=three, actions=three, avail_actions=three)
    env = hosted("Trio")
    plan = plan_run("bc", env, {"data": "a.h5", "run": {"roles": {"medic": "agent_1"}}})
    features = Data(plan).reader.tape.frames.step.features
    assert (features["agent"][1, :, 0].tolist(), features["medic"][1, 0, 0]) == ([1, 1], -1)


def test_hdf5_that_is_cut_or_of_another_game_is_refused():
    Path("cut.h5").write_bytes(Path(pymarl("a.h5")).read_bytes()[:-100])
    with pytest.raises(covey.InputError, match="cut short or damaged"):
        tape_of("cut.h5")
    with pytest.raises(covey.InputError, match="obs has 2 agents, and the environment 3"):
        covey.train("bc", "3m", data="a.h5")


SEEN = dict.fromkeys("ab", spaces.Dict(x=spaces.Box(0, 9), mood=spaces.Discrete(2)))
MOVES = {"a": spaces.Discrete(3), "b": spaces.Box(0, 10, (2,))}


def logged(**changes):
    """Agent b skips the second step, and then the log stops."""
    seen = [{agent: {"x": [t], "mood": 1} for agent in "ab"} for t in range(4)]
    episode = {
        "observations": seen,
        "actions": [{"a": 2, "b": [0, 10]}, {"a": 1}, {"a": 0, "b": [5, 2.5]}],
        "rewards": [{"a": 1, "b": 2}, {"b": 3}, {}],
        "terminated": False,
        "infos": [{"a": {"action_mask": [1, t > 0, 1]}} for t in range(4)],
        "states": [[t, -t] for t in range(4)],
    }
    return episode | changes


def test_logs_are_read_back_as_they_were_written():
    tape = tape_of(covey.write_episodes("a.npz", [logged(), logged(terminated=True)], SEEN, MOVES))
    step = tape.frames.step
    assert step.acting[:4, 1].tolist() == [1, 0, 1, 0]
    assert step.waiting[:4, 1].tolist() == [0, 1, 0, 0]
    assert step.present[[3, 7]].tolist() == [[1, 1], [0, 0]]
    assert step.features["b"][3, 0].tolist() == [0, 1, 3]
    assert step.masks["a"][:2, 0].tolist() == [[1, 0, 1], [1, 1, 1]]
    assert step.state[3].tolist() == [3, -3]
    assert tape.returns.tolist() == [[1, 5]] * 2
    assert tape.frames.previous["b"].continuous[1:4, 0].tolist() == [[-1, 1], [-1, 1], [0, -0.5]]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"rewards": None}, "rewards must be a list with an entry for each step"),
        ({"rewards": [{}]}, "rewards has 1 entries, and 3 actions need 3"),
        ({"rewards": [{}, {"a": np.nan}, {}]}, "at step 1: a reward is NaN"),
        ({"rewards": [1, 2, 3]}, "at step 0: its entries must be dicts by agent"),
        ({"actions": [{"a": 1}] * 3}, "at step 0: the action of a, 1, is barred"),
        ({"actions": [{"b": [0, 11]}] * 3}, r"the action of b, \[0, 11\], is outside"),
        ({"actions": [{"c": 1}] * 3}, "c acts, but has no observation"),
        ({"terminated": [False] * 3}, "terminated must be True or False"),
        ({"observations": [*logged()["observations"][:3], {}]}, "needs a last observation"),
        ({"state": []}, "Did you mean 'states'"),
    ],
)
def test_faulty_logs_are_refused_by_episode_and_step(changes, error):
    with pytest.raises(covey.InputError, match=f"In episode 1: .*{error}"):
        covey.write_episodes("a.npz", [logged(), logged(**changes)], SEEN, MOVES)
    assert not Path("a.npz").exists()

"""What goes into the viewer's page, and what is refused."""

import json
import re
import zlib
from base64 import b64decode
from io import BytesIO

import jax
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from shown import Dice
from support import ROOT, cli, tiny_run

import covey
from covey.envs.battle.draw import Picture
from covey.envs.particle.scenarios import SCENARIOS
from covey.envs.source import open_source
from covey.spaces.layout import make_spec
from covey.viewer.names import names_for


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.html)[1])


def unpacked(table):
    return np.frombuffer(zlib.decompress(b64decode(table["data"])), table["type"]).reshape(
        table["shape"]
    )


def pictures_of(data, episode):
    files = (BytesIO(b64decode(data["pictures"][i])) for i in episode["pictures"])
    return [np.array(Image.open(file)) for file in files]


@pytest.mark.filterwarnings("ignore:.*seed")
@pytest.mark.parametrize("workers", [0, 2])
def test_the_pictures_are_of_the_steps_shown_even_where_seeds_are_ignored(workers):
    settings = {"env.seeded": False, "run.num_envs": 3, "run.workers": workers}
    env = f"pettingzoo:{ROOT}/tests/viewer/shown.py:Dice"
    data = data_of(covey.view(["random"], env, episodes=5, settings=settings))
    episodes = data["policies"][0]["episodes"]
    assert len(episodes) == 5
    for episode in episodes:
        faces = unpacked(episode["agents"][0]["observation"])[:, 0]
        assert [round(x.mean() / 40) for x in pictures_of(data, episode)] == faces.tolist()
        assert [*episode["metrics"].values()] == [episode["steps"]] == [len(faces) - 1]


def test_each_copy_of_a_batched_simulator_has_its_own_pictures():
    data = data_of(covey.view(["random"], f"gymnasium:{ROOT}/examples/fires.py:Fires", episodes=2))
    first, second = data["policies"][0]["episodes"]
    assert [len(x["pictures"]) - x["steps"] for x in (first, second)] == [1, 1]
    assert first["pictures"][0] != second["pictures"][0]


@pytest.mark.parametrize("draws", [0, 3])
def test_an_environment_that_fails_to_draw_at_any_step_still_has_a_page(draws):
    with pytest.warns(UserWarning, match="(?s)has no pictures.*no display"):
        page = covey.view(["random"], Dice, episodes=1, settings={"env.draws": draws})
    assert not data_of(page)["pictures"]


def test_a_compiled_environment_that_gives_no_picture_is_told_so(monkeypatch):
    monkeypatch.setattr("covey.envs.particle.env.ParticleEnv.draw", lambda *_: None)
    with pytest.raises(covey.InputError, match="gave no picture"):
        covey.open("random", "simple").render()


def test_a_run_of_a_callable_keeps_its_infos_beside_another_policy():
    run = tiny_run("ippo", Dice, {"run.infos": ["cost"]}, steps=100)
    for policy in data_of(covey.view(["random", run], episodes=1, pictures=False))["policies"]:
        assert "infos/cost" in policy["episodes"][0]["agents"][0]


def test_an_episode_that_is_cut_short_says_so():
    settings = {"env.throws": 50, "run.eval_step_limit": 20}
    (episode,) = data_of(covey.view(["random"], Dice, episodes=1, settings=settings))["policies"][
        0
    ]["episodes"]
    assert (episode["steps"], episode["cut"], len(episode["pictures"])) == (20, True, 21)


def test_too_large_a_page_is_refused_before_it_is_drawn(monkeypatch, tmp_path):
    drawn, render = [], Dice.render
    monkeypatch.setattr(Dice, "render", lambda self: drawn.append(1) or render(self))
    monkeypatch.setattr("covey.viewer.view.LARGEST", 12_000)
    with pytest.raises(covey.InputError, match=r"Lower --episodes.*--no-pictures"):
        covey.view([lambda seen, infos: dict.fromkeys(seen, 1)], Dice, out="a.html")
    assert (len(drawn), list(tmp_path.iterdir())) == (1, [])
    covey.view(["random"], Dice, pictures=False)
    with pytest.raises(
        covey.InputError, match=r"Lower --episodes, or make the episodes shorter\.$"
    ):
        covey.view(["random"], Dice, episodes=1000)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("random --env simple --out a.gif", "must end in .html"),
        ("random --out a.html", "Name one with --env"),
        ("random " * 9 + "--env simple --out a.html", "room for 8 policies"),
        ("random --env simple --episodes 0 --out a.html", "episodes"),
    ],
)
def test_bad_input_names_its_cause(words, cause, capsys):
    status, _, error = cli(capsys, "view", *words.split())
    assert (status, cause in error) == (2, True)


def names_in(seen, actions, **metadata):
    spec = make_spec({"agent_0": seen}, {"agent_0": actions})
    return names_for(spec, spec.groups[0], "agent_0", metadata)


def test_names_follow_the_spaces_unless_the_environment_gives_its_own():
    seen = spaces.Dict(
        b=spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(0, 1, (1,))]),
        a=spaces.Box(0, 1, (2,)),
        action_mask=spaces.MultiBinary(3),
    )
    actions = spaces.Dict(aim=spaces.Box(0, 1, (1,)), gear=spaces.Discrete(3, start=-1))
    assert names_in(seen, actions) == {
        "observation": [("a", "[0]"), ("a", "[1]"), ("b.0", "= 5"), ("b.0", "= 6"), ("", "b.1")],
        "heads": [["gear -1", "gear 0", "gear 1"]],
        "continuous": ["aim [0]"],
        "starts": [-1],
    }
    with pytest.warns(UserWarning, match="the parts of a Dict go by their keys"):
        assert names_in(seen, actions, action_names=[*"RNDa"]) == names_in(seen, actions)

    seen, actions = spaces.Box(0, 1, (2,)), spaces.Tuple(actions.values())
    own = names_in(seen, actions, observation_names={"agent": ["a.x", "u"]}, action_names=[*"RNDa"])
    assert own["observation"] == [("a", "x"), ("", "u")]
    assert (own["heads"], own["continuous"]) == ([["R", "N", "D"]], ["a"])
    with pytest.warns(UserWarning, match="action_names are left out: agent needs a list of 4"):
        assert names_in(seen, actions, action_names=["R"]) == names_in(seen, actions)


def test_a_duels_rings_and_numbers_follow_the_agents(monkeypatch):
    env = open_source("3m", {"enemy": "agents"}).compiled
    state = jax.device_get(jax.jit(env.reset)(jax.random.key(0))[0])
    written = {}
    monkeypatch.setattr(
        Picture, "number", lambda self, i, x: written.update({(i > 2, x): self.centres[i]})
    )
    size = 2 * np.array(env.draw(state).shape[1::-1])
    expected = [written[side, i] / size for side in (False, True) for i in range(3)]
    assert state.order[:3].tolist() != [3, 4, 5]
    np.testing.assert_allclose(env.places_in_picture(state), expected, atol=1e-5)


NEAREST = {"num_agent_neighbors": 2, "num_landmark_neighbors": 1}
BUILT_IN = [(name, {}) for name in SCENARIOS]
BUILT_IN += [(f"simple_{x}", NEAREST) for x in ("adversary", "push", "tag", "world_comm")]
BUILT_IN += [("simple_reference", {"continuous_actions": True, "discrete_messages": True})]
BUILT_IN += [
    ("MMM", {"obs_last_action": True}),
    ("3m", {"enemy": "agents"}),
    ("protoss_5_vs_5", {}),
]
BUILT_IN += [("Foraging-8x8-2p-2f", {}), ("rware-tiny-2ag", {})]


@pytest.mark.parametrize(("name", "arguments"), BUILT_IN)
def test_a_built_in_environment_names_every_number(name, arguments):
    env = open_source(name, arguments).compiled
    for group in env.spec.groups:
        seen, actions = env.observation_names(group.agents[-1]), env.action_names(group.agents[-1])
        assert len(set(seen)) == len(seen) == group.observation_size
        assert len(set(actions)) == len(actions) == group.action.width
        assert not [x for x in seen if x.startswith("part ")]

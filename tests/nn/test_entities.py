"""The entity network: sets in any order, of any size, for every learner."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from python_envs import Orchard
from support import cli, hosted, lively, play, same, slow, tiny_run, train

import covey
from covey.config.inherit import fitted
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.envs.particle.env import ParticleEnv
from covey.envs.particle.scenarios.spread import Spread
from covey.envs.source import open_source
from covey.errors import InputError
from covey.extend import Entities, make_spec
from covey.nn.entities import EntityMixer, _attend
from covey.nn.layout import EntitySet, Layout
from covey.play.policy import Policy
from covey.training.trainer import Trainer
from covey.types import Team

ENTITY = {"algo.network": "entity"}
CRITIC, MIXER = ENTITY | {"algo.critic": "entity"}, ENTITY | {"algo.mixer": "entity"}
FIRST_TARGET = 6


def test_attention_by_hand_leaves_out_the_absent():
    codes = jnp.array([[2, np.log(3)], [10, np.log(4)], [99, 5]])  # a value and its score
    assert _attend(codes, jnp.array([[1], [1], [0]])).item() == pytest.approx((6 + 40) / (1 + 7))
    assert _attend(codes, jnp.zeros((3, 1))).item() == 0


@pytest.mark.parametrize("settings", [{"algo.recurrent": True, "algo.history": 2}, {}])
def test_choices_follow_the_units_when_their_order_changes(settings):
    plan, stored = lively("mappo", "terran_5_vs_5", ENTITY | settings)
    agents, random = plan.source.spec.agents, np.random.default_rng(0)
    enemies, mates = np.array([3, 0, 4, 1, 2]), np.array([2, 0, 3, 1])
    plain, shuffled = Policy(stored), Policy(stored)
    for _ in range(3):
        seen = random.random((5, 82), np.float32)
        seen[:, 4:12], seen[:, -1] = 0, [0, 0, 0, 0, 1]  # one is out of sight; the last one heals
        moved = seen.copy()
        moved[:, 4:44] = seen[:, 4:44].reshape(5, 5, 8)[:, enemies].reshape(5, -1)
        moved[:, 44:76] = seen[:, 44:76].reshape(5, 4, 8)[:, mates].reshape(5, -1)
        infos = {agent: {"action_mask": np.ones(11, np.int8)} for agent in agents}
        found = []
        for policy, sights, target in (plain, seen, enemies[2]), (shuffled, moved, 2):
            sights = dict(zip(agents, sights, strict=True))
            found.append(np.array([*policy.probabilities(sights, infos).values()]))
            # All then attack the same enemy, except that the healer stops.
            only = np.eye(11, dtype=np.int8)[[FIRST_TARGET + target] * 4 + [1]]
            policy.act(sights, {a: {"action_mask": x} for a, x in zip(agents, only, strict=True)})
        before, after = found
        assert after[:, :FIRST_TARGET] == pytest.approx(before[:, :FIRST_TARGET], abs=1e-5)
        before, after = before[:, FIRST_TARGET:], after[:, FIRST_TARGET:]
        assert after[:4] == pytest.approx(before[:4, enemies], abs=1e-5)
        assert after[4, :4] == pytest.approx(before[4, mates], abs=1e-5)
        assert abs(after - before).max(1).min() > 1e-4  # it did tell the units apart


def test_the_entity_mixer_is_monotonic_and_takes_the_agents_in_any_order():
    names, box = ["agent_0", "agent_1", "agent_2"], spaces.Box(-1, 1, (5,))
    spec = make_spec(dict.fromkeys(names, box), dict.fromkeys(names, spaces.Discrete(2)))
    layout, random = Layout(1, (EntitySet("things", 2, 2),)), np.random.default_rng(0)
    team, key = Team(spec, spec.roles), jax.random.key(0)
    mixer = EntityMixer(3, 3 * layout.size, 8, key, team, {"agent": layout})
    values, views = random.normal(size=(20, 3)), random.normal(size=(20, 3, layout.size))

    def total(values, views):
        return mixer(values, views.reshape(20, -1))

    assert (jax.grad(lambda v: total(v, views).sum())(values) > 0).all()
    order = [2, 0, 1]
    assert np.allclose(total(values[:, order], views[:, order]), total(values, views), atol=1e-5)
    assert not np.allclose(total(values[:, order], views), total(values, views), atol=1e-3)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ippo", ENTITY),
        slow("mappo", CRITIC),
        slow("happo", ENTITY),
        slow("iql", ENTITY),
        slow("vdn", ENTITY),
        slow("qmix", MIXER),
        slow("qplex", ENTITY),
        slow("pqn", ENTITY),
        slow("ddpg", ENTITY),
        slow("maddpg", CRITIC),
        slow("masac", CRITIC),
        slow("isac", ENTITY),
    ],
)
def test_every_learner_finds_which_entity_to_aim_at(algorithm, settings):
    settings = settings | {"run.workers": 0, "run.num_envs": 16, "algo.gamma": 0.0}
    for policy, _ in train(algorithm, hosted("Orchard"), 6000, settings):
        assert play(policy, Orchard(), 60).mean() > 0.7  # chance is 0.25


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return tiny_run("mappo", "simple_spread", CRITIC, out=tmp_path_factory.mktemp("three") / "run")


def test_a_policy_plays_and_starts_a_team_of_another_size(trained, capsys):
    five = ("--set", "env.N=5")
    assert len(trained.evaluate(2, settings={"env.N": 5})["return"]) == 5
    assert cli(capsys, "render", trained.path, *five, "--episodes", 1, "--out", "5.gif")[0] == 0
    assert Image.open("5.gif").n_frames > 20
    larger = tiny_run("mappo", "simple_spread", CRITIC | {"env.N": 5}, init=trained.path)
    first = covey.load(f"{larger.path}@0")
    assert same(first._policies, trained.policy._policies)


def test_everyones_observations_join_an_agents_own_features():
    def first_layer(see_all):
        plan = plan_run("mappo", "simple_spread", {"algo": {"see_all": see_all}})
        trainer = Trainer(plan)
        trainer.trace()
        network = trainer.shapes.learners[0].policy.network
        return network.torsos["agent"].torso.torso.mlp.layers[0].weight.shape[0]

    # Each of 3 agents sees 4 numbers of its own, 3 landmarks of 2, 2 allies of 4, and 5 flags.
    assert first_layer(True) - first_layer(False) == 3 * (4 + 6 + 8 + 5)


def test_a_flat_network_plays_more_agents_only_if_its_weights_fit(spread_run, capsys):
    status, _, errors = cli(capsys, "eval", spread_run.path, "--set", "env.N=5")
    assert (status, "algo.network=entity" in errors) == (2, True)
    shared = tiny_run("ippo", hosted("Orchard"), {"algo.see_number": False}, steps=100)
    assert len(shared.evaluate(2, settings={"env.agents": 4})["return"]) == 4
    status, _, errors = cli(capsys, "eval", shared.path, "--set", "env.fruit=4")
    assert (status, "doesn't fit" in errors) == (2, True)


def test_sets_are_read_anew_when_only_their_shares_of_an_observation_change():
    _, policy = lively("ippo", hosted("Market"), ENTITY)
    resized = fitted("it", policy, open_source(hosted("Market"), {"apples": 4, "pears": 2}))
    spec = resized.teams.spec
    assert [(each.count, each.first_action) for each in spec.entities_in(spec.groups[0])] == [
        (4, 1),
        (2, 5),
    ]
    assert "choices from 2 to 6" in open_source(hosted("Market"), {"gap": -1}).spec.entity_fault


def test_a_frozen_team_and_a_run_with_roles_take_another_size():
    _, policy = lively("ippo", "simple_tag", {"team.adversary.network": "entity"})
    more = open_source("simple_tag", {"num_adversaries": 4})
    assert fitted("it", policy.only(["adversary"]), more).teams.spec.groups == more.spec.groups
    with pytest.raises(InputError, match="doesn't fit"):
        fitted("it", policy, more)  # the prey's network is flat
    _, policy = lively("ippo", "simple_spread", ENTITY | {"run.roles.scout": "agent_0"})
    resized = fitted("it", policy, open_source("simple_spread", {"N": 5}), {"scout": "agent_0"})
    assert [group.size for group in resized.teams.spec.groups] == [1, 4]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("other", [{"walls": []}, ["wall"], 7, [{"name": "wall", "size": 99}]])
def test_entities_of_another_meaning_trouble_no_other_network(other):
    def make():
        env = Orchard()
        env.metadata = {"entities": other}
        return env

    assert plan_run("ippo", make, gather(None, {})).teams.spec.entities == ()


def test_a_compiled_environments_sets_reach_its_pettingzoo_form_but_not_a_changed_scenario():
    ours = open_source("simple_spread", {}).spec
    assert open_source(lambda: covey.make("simple_spread"), {}).spec.entities == ours.entities

    class Blind(Spread):
        def observe(self, view):
            return [view.velocity]

    assert ParticleEnv(Blind()).spec.entities == ()


def test_a_box_with_two_axes_is_a_set():
    seen = spaces.Dict(own=spaces.Box(0, 1, (2,)), things=spaces.Box(0, 1, (4, 3)))
    spec = make_spec({"a": seen}, {"a": spaces.Discrete(2)})
    assert spec.entities_in(spec.groups[0]) == (Entities("part 1", 2, 4, 3),)


@pytest.mark.parametrize(
    ("env", "setting", "message"),
    [
        (hosted("Counter"), "algo.history=1", "metadata['entities']"),
        (hosted("Orchard"), "env.start=2", "numbers from 2 to 5"),
        (hosted("Orchard"), "env.first_action=2", "choices from 2 to 5"),
        (hosted("Orchard"), "env.first_actions=1", "'first_actions'"),
        (hosted("Orchard"), "env.aimed_if=9", "aimed_if below 4"),
    ],
)
def test_what_cannot_be_read_as_sets_is_refused(env, setting, message, capsys):
    words = "train", "ippo", env, "--set", "algo.network=entity", "--set", setting
    status, _, errors = cli(capsys, *words)
    assert (status, message in " ".join(errors.split())) == (2, True), errors

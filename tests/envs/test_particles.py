import re
from importlib import import_module
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from PIL import ImageDraw
from support import ROOT

import covey
from covey.envs.catalogue import make_compiled
from covey.envs.particle.scenarios import SCENARIOS
from covey.envs.source import open_source
from covey.types import Action

KEY = jax.random.key(0)
AGENTS, LANDMARKS = "num_agent_neighbors", "num_landmark_neighbors"
CASES = [(name, {}, continuous) for name in SCENARIOS for continuous in (False, True)] + [
    ("simple_spread", {"N": 12, "local_ratio": 0.2, "max_cycles": 7}, False),
    ("simple_spread", {"N": 1}, True),
    ("simple_reference", {"local_ratio": 1.0}, False),
    ("simple_adversary", {"N": 4}, False),
    ("simple_tag", {"num_good": 2, "num_adversaries": 2, "num_obstacles": 0}, True),
    ("simple_world_comm", {"num_good": 1, "num_adversaries": 1, "num_forests": 0}, False),
    ("simple_world_comm", {"num_good": 3, "num_food": 1, "num_obstacles": 2}, True),
    ("simple_spread", {"N": 8, AGENTS: 3, LANDMARKS: 4}, False),
    ("simple_spread", {"N": 2, AGENTS: 3, LANDMARKS: None}, False),
    ("simple_adversary", {"N": 3, AGENTS: 2, LANDMARKS: 4}, False),
    ("simple_push", {AGENTS: 2, LANDMARKS: 1}, False),
    ("simple_tag", {"num_good": 2, "num_obstacles": 0, AGENTS: 2, LANDMARKS: 2}, False),
    ("simple_world_comm", {AGENTS: 4, LANDMARKS: 3}, False),
]


def twin(name, **arguments):
    modules = import_module("mpe2.all_modules").mpe_environments
    (module,) = (m for key, m in modules.items() if re.fullmatch(rf"mpe/{name}_v\d+", key))
    return module.parallel_env(**arguments)


def copy_state(theirs, ours, time):
    world = theirs.unwrapped.world
    goals = []
    for agent in world.agents:
        for goal in (getattr(agent, "_goal_a", None), getattr(agent, "_goal_b", None)):
            if any(goal is landmark for landmark in world.landmarks):
                goals.append(world.landmarks.index(goal))
    if hasattr(world.agents[-1], "_key"):
        goals = [goals[0], world.agents[-1].key.argmax()]
    mine = ours._world.world
    ours._world = ours._world._replace(
        world=mine._replace(
            position=np.float32([agent.state.p_pos for agent in world.agents]),
            velocity=np.float32([agent.state.p_vel for agent in world.agents]),
            landmarks=np.float32([each.state.p_pos for each in world.landmarks]).reshape(-1, 2),
            goals=np.int32(goals[: len(mine.goals)]),
            time=np.int32(time),
        )
    )


@pytest.mark.parametrize(("name", "arguments", "continuous"), CASES)
def test_every_step_matches_mpe2(name, arguments, continuous):
    arguments = arguments | {"continuous_actions": continuous}
    theirs, ours = twin(name, **arguments), covey.make(name, **arguments)
    assert ours.possible_agents == theirs.possible_agents
    for seed, agent in enumerate(ours.possible_agents):
        assert ours.observation_space(agent) == theirs.observation_space(agent)
        assert ours.action_space(agent) == theirs.action_space(agent)
        theirs.action_space(agent).seed(seed)

    world, collisions = theirs.unwrapped.world, 0
    for seed, scale in enumerate([1.0, 0.15, 0.15, 0.4, 1.4]):  # crowded, and then out of bounds
        theirs.reset(seed=seed)
        ours.reset(seed=seed)
        for entity in world.entities:
            entity.state.p_pos *= scale
        for time in range(theirs.unwrapped.max_cycles):
            copy_state(theirs, ours, time)
            force = world.apply_environment_force([0.0] * len(world.entities))
            collisions += any(np.abs(each).max() > 0.1 for each in force)
            actions = {agent: theirs.action_space(agent).sample() for agent in theirs.agents}
            got, wanted = ours.step(actions), theirs.step(actions)
            for agent in actions:
                np.testing.assert_allclose(got[0][agent], wanted[0][agent], atol=2e-4)
                assert got[1][agent] == pytest.approx(wanted[1][agent], abs=1e-4)
            assert got[2:4] == wanted[2:4]
            np.testing.assert_allclose(ours.state(), theirs.state(), atol=2e-4)
        assert ours.agents == theirs.agents == []
    assert bool(collisions) == (sum(entity.collide for entity in world.entities) > 1)


@pytest.mark.parametrize("name", SCENARIOS)
def test_pettingzoo_accepts_it_and_it_draws(name):
    env = covey.make(name, render_mode="rgb_array")
    parallel_api_test(env, num_cycles=30)
    picture = env.render()
    assert (picture.shape, picture.dtype) == ((480, 480, 3), np.uint8)
    assert len(np.unique(picture.reshape(-1, 3), axis=0)) > 3


def test_a_seed_repeats_an_episode():
    parallel_seed_test(lambda: covey.make("simple_tag"), num_cycles=30)


def test_starts_are_spread_as_in_mpe2():
    env, _ = make_compiled("simple_tag", {})
    world = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 4000))[0].world
    assert abs(world.position).max() == pytest.approx(1, abs=0.01)
    assert abs(world.landmarks).max() == pytest.approx(0.9, abs=0.01)
    env, _ = make_compiled("simple_reference", {})
    goals = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 4000))[0].world.goals
    np.testing.assert_allclose(np.bincount(goals @ np.array([1, 3])) / 4000, 1 / 9, atol=0.02)


def test_a_one_hot_continuous_action_moves_as_the_discrete_one():
    discrete, continuous = covey.make("simple"), covey.make("simple", continuous_actions=True)
    for move, velocity in enumerate([[0, 0], [-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]]):
        discrete.reset(seed=1)
        continuous.reset(seed=1)
        expected = discrete.step({"agent_0": move})[0]["agent_0"]
        np.testing.assert_array_equal(
            continuous.step({"agent_0": np.eye(5)[move]})[0]["agent_0"], expected
        )
        assert expected[:2].tolist() == velocity


def test_particles_at_one_point_have_finite_forces_and_gradients():
    env, _ = make_compiled("simple_tag", {})
    world = jax.jit(env.reset)(KEY)[0].world

    def speed(position):
        return env.physics.advance(
            world._replace(position=position), jnp.zeros((4, 2))
        ).velocity.sum()

    value, gradient = jax.jit(jax.value_and_grad(speed))(jnp.zeros((4, 2)))
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()


def test_agents_far_apart_collide_with_nobody_for_exactly_25_steps():
    env, _ = make_compiled("simple_spread", {"local_ratio": 1.0})
    state, step = jax.jit(env.reset)(KEY)
    state = state._replace(world=state.world._replace(position=jnp.eye(3, 2)))
    still, steps = {"agent": Action(np.zeros((3, 1), int), np.zeros((3, 0)))}, 0
    move = jax.jit(env.step)
    while not step.last:
        state, step = move(state, still, KEY)
        steps += 1
        assert not step.reward.any()
    assert (steps, step.metrics["collisions"]) == (25, 0)
    assert step.present.all()  # truncated, not terminated


@pytest.mark.parametrize("walls", [False, True])
def test_walls_keep_prey_on_the_screen(walls):
    env = covey.make("simple_tag", walls=walls, num_obstacles=0, max_cycles=40)
    env.reset(seed=0)
    while env.agents:
        infos = env.step(dict.fromkeys(env.agents, 0) | {"agent_0": 2})[4]
    x = infos["agent_0"]["position"][0]
    assert x == pytest.approx(0.95) if walls else x > 3


def test_discrete_messages_are_heard_one_hot_while_movement_is_continuous():
    env = covey.make("simple_reference", continuous_actions=True, discrete_messages=True)
    env.reset(seed=0)
    action = np.float32([0, 0, 0.5, 0, 0, *np.linspace(0.1, 0.6, 10)])
    heard = env.step(dict.fromkeys(env.agents, action))[0]["agent_1"]
    assert heard[-10:].tolist() == [0] * 9 + [1]
    assert heard[0] == 0.25


@pytest.mark.parametrize(
    ("actions", "message"),
    [({"agent_0": 5}, "outside"), ({"agent_0": 1.5}, "outside"), ({}, "No action .* agent_0")],
)
def test_a_bad_action_is_refused(actions, message):
    env = covey.make("simple")
    env.reset()
    with pytest.raises(covey.InputError, match=message):
        env.step(actions)


@pytest.mark.parametrize(
    ("name", "world", "measured", "counted"),
    [
        (
            "simple_speaker_listener",
            {
                "position": [[1, 1], [0.06, 0.08]],
                "landmarks": [[1, 1], [0, 0], [1, 0]],
                "goals": [1],
            },
            {"final_distance": 0.1, "target_reached": 1},
            {},
        ),
        (
            "simple_spread",
            {"position": [[0, 0], [0.2, 0], [1, 1]], "landmarks": [[0, 0.5], [1, 1], [0.45, 0]]},
            {"landmark_distance": 0.75, "landmarks_covered": 1 / 3},
            {"collisions": 1},
        ),
        (
            "simple_adversary",
            {
                "position": [[0.17, 0], [1, 1], [0, 0.15]],
                "landmarks": [[0, 0], [1, 1]],
                "goals": [0],
            },
            {"agent_success": 1, "adversary_success": 0, "all_landmarks_covered": 1},
            {"adversary_frames_on_goal": 0},
        ),
        ("simple_tag", {"position": [[0.12, 0], [0, 0.1], [0.13, 0], [0, 0]]}, {}, {"touches": 2}),
        (
            "simple_crypto",
            {"speech": np.eye(4)[[0, 1, 3]], "goals": [1, 0]},
            {"bob_accuracy": 1, "eve_accuracy": 0},
            {},
        ),
    ],
)
def test_metrics_match_scenes_worked_by_hand(name, world, measured, counted):
    env, _ = make_compiled(name, {})
    world = jax.jit(env.reset)(KEY)[0].world._replace(**{k: jnp.array(v) for k, v in world.items()})
    for function, expected in [(env.scenario.measure, measured), (env.scenario.count, counted)]:
        got = jax.jit(lambda world, function=function: function(world))(world)
        assert jax.tree.map(float, got) == pytest.approx(expected)


def test_in_a_picture_no_text_overprints_and_the_camera_holds_still(monkeypatch):
    texts, write = [], ImageDraw.ImageDraw.text

    def noting(pen, place, text, colour, font, anchor):
        texts.append((text, pen.textbbox(place, text, font, anchor)))
        write(pen, place, text, colour, font, anchor)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", noting)
    env = open_source("simple_tag", {}).compiled
    state = jax.device_get(env.reset(jax.random.key(0))[0])

    def picture(position):
        texts.clear()
        return env.draw(state._replace(world=state.world._replace(position=position)))

    huddle = np.float32([[0, 0], [0.02, 0], [0, 0.03], [-0.02, 0.01]])
    near = picture(huddle)
    assert sum(text.startswith(("adversary_", "agent_")) for text, _ in texts) == 4
    for (_, a), (_, b) in combinations(texts, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    far = picture(np.vstack([huddle[:3], [[9, 0]]]))
    assert np.array_equal(near[:, :150], far[:, :150])
    assert (near[:, -20:] != far[:, -20:]).any()  # the runaway is marked at the border


def test_the_original_physics_moves_a_body_in_the_step_of_its_push():
    env = covey.make("simple", physics="original")
    before = env.reset(seed=0)[0]["agent_0"]
    after = env.step({"agent_0": 2})[0]["agent_0"]
    np.testing.assert_allclose(after - before, [0.5, 0, -0.05, 0], atol=1e-6)


def test_the_arena_holds_the_starts_the_walls_and_the_preys_boundary():
    env, _ = make_compiled("simple_tag", {"arena": 3, "walls": True})
    world = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 2000))[0].world
    assert abs(world.position).max() == pytest.approx(2.95)
    assert abs(world.landmarks).max() == pytest.approx(2.7, abs=0.01)
    apart = jnp.array([[0, 0], [0, 1], [0, 2], [2.95, 2.5]])
    world = jax.tree.map(lambda x: x[0], world)._replace(position=apart)
    assert env.scenario.reward(world)[-1] == pytest.approx(-0.5, abs=1e-5)


def test_a_landmark_is_covered_by_an_agent_within_a_tenth():
    env, _ = make_compiled("simple_spread", {"N": 4})
    landmarks = jnp.array([[0, 0.09], [0, -0.09], [1, 0.11], [5, 5]])
    world = jax.jit(env.reset)(KEY)[0].world
    world = world._replace(position=jnp.arange(4.0)[:, None] * np.eye(2)[0], landmarks=landmarks)
    assert env.scenario.measure(world)["landmarks_covered"] == 0.5


def test_the_matching_rule_covers_most_landmarks():
    rule = covey.open(f"{ROOT / 'examples/matching.py'}:best_matching", "simple_spread")
    assert rule.evaluate(20, settings={"env.N": 6})["metrics"]["landmarks_covered"] > 0.75

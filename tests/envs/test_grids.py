"""Foraging and the warehouse, held against their packages step by step."""

from functools import partial

import gymnasium
import jax
import lbforaging  # noqa: F401
import numpy as np
import pytest
from rware.warehouse import Direction
from scipy.stats import chi2_contingency
from support import cli, slow, tiny_run

import covey
from covey.envs.foraging.env import ForagingState, Things
from covey.envs.grid import as_bits, pick
from covey.envs.source import open_source
from covey.envs.warehouse.env import REQUESTED, WarehouseState
from covey.envs.warehouse.traffic import who_moves
from covey.spaces.layout import describe_mismatch
from covey.types import Action

KEY = jax.random.key(0)


def original(name):
    return gymnasium.make(name, disable_env_checker=True).unwrapped


def foraging_state(game):
    places = np.argwhere(game.field)
    gone = game.max_num_food - len(places)
    foods = Things(np.pad(places, [(0, gone), (0, 0)]), np.pad(game.field[*places.T], (0, gone)))
    players = Things(
        *map(np.array, zip(*((p.position, p.level) for p in game.players), strict=True))
    )
    return ForagingState(players, foods, np.int32(game._food_spawned), game.current_step)


def warehouse_state(game):
    shelves = np.zeros(game.grid_size, np.int8)
    for shelf in game.shelfs:
        shelves[shelf.y, shelf.x] = 1 + (shelf in game.request_queue)
    robots = [((a.y, a.x), a.dir.value, bool(a.carrying_shelf)) for a in game.agents]
    return WarehouseState(*map(np.array, zip(*robots, strict=True)), shelves, 0, game._cur_steps)


def stacked(trees):
    return jax.tree.map(lambda *x: np.stack(x), *trees)


def step_all(name, states, actions):
    chosen = np.int32(actions)[..., None]
    step = jax.jit(jax.vmap(open_source(name, {}).compiled.step, (0, 0, None)))
    return jax.device_get(step(stacked(states), {"agent": Action(chosen, chosen[..., :0])}, KEY))


def starts(name, count, **settings):
    reset = jax.jit(jax.vmap(open_source(name, settings).compiled.reset))
    return jax.device_get(reset(jax.random.split(KEY, count)))


def alike(ours, theirs):
    """Whether two samples of whole numbers could be of one distribution."""
    size = 1 + max(np.max(ours), np.max(theirs))
    table = np.array([np.bincount(np.ravel(x), minlength=size) for x in (ours, theirs)])
    return chi2_contingency(table[:, table.any(0)]).pvalue > 1e-4


def test_each_free_cell_is_picked_by_an_equal_share_of_draws():
    free = np.random.default_rng(0).random((5, 7)) < 0.4
    free[2], count = False, free.sum() - free[2].sum()
    draws = (np.arange(count) + 0.5) / count
    assert np.array_equal(jax.vmap(partial(pick, as_bits(free), 7))(draws), np.nonzero(free))
    assert pick(as_bits(free & False), 7, 0.5)[0] == 5


@pytest.mark.parametrize(
    "name",
    ["Foraging-2s-7x7-4p-3f-v3", slow("Foraging-5x5-2p-2f-coop-v3"), slow("Foraging-6x6-9p-4f-v3")],
)
def test_foraging_steps_as_its_package_does(name):
    game, random, rows = original(name), np.random.default_rng(0), []
    game.reset(seed=0)
    for _ in range(4000):
        state, actions = foraging_state(game), random.integers(8, size=game.n_agents).clip(max=5)
        seen, rewards, done, _, _ = game.step(actions)
        rows.append((state, actions, seen, rewards, done, not game.field.any()))
        if done:
            game.reset()
    states, actions, seen, rewards, done, cleared = zip(*rows, strict=True)
    _, shown = step_all(name, states, actions)
    np.testing.assert_array_equal(shown.features["agent"], seen)
    np.testing.assert_allclose(shown.reward, rewards, atol=1e-6)
    np.testing.assert_array_equal(~shown.acting.any(1), done)
    np.testing.assert_array_equal(~shown.present.any(1), cleared)
    assert any(cleared)
    assert (np.count_nonzero(rewards, 1) > 1).any()  # some food was loaded together


@pytest.mark.parametrize(
    "name",
    ["Foraging-8x8-3p-3f-v3", slow("Foraging-6x6-3p-4f-v3"), slow("Foraging-8x8-2p-2f-coop-v3")],
)
def test_foraging_starts_as_its_package_does(name):
    game, theirs = original(name), []
    for seed in range(2000):
        for player in game.players:
            player.position = None  # or it would keep clear of where the last episode ended
        theirs.append(game.reset(seed=seed)[0][0])
    ours = starts(name, 2000)[1].features["agent"][:, 0]
    assert all(map(alike, np.int32(ours).T + 1, np.int32(theirs).T + 1))


def test_with_the_papers_rule_no_food_needs_the_three_weakest():
    for paper_food, spare in (True, 1), (False, 0):
        state, _ = starts("Foraging-15x15-3p-5f-v3", 300, paper_food=paper_food)
        assert (state.players.level.sum(1, keepdims=True) - state.foods.level).min() == spare
        assert state.foods.level.min() == 1


@pytest.mark.parametrize(
    ("wanted", "moves"),
    [
        ([1, 2, 9, 3], [1, 1, 1, 0]),  # a queue moves up
        ([1, 2, 2, 3], [0, 0, 0, 0]),  # unless its head stays
        ([1, 0, 9, 3], [0, 0, 1, 0]),  # a swap fails
        ([1, 2, 3, 0, 0], [1, 1, 1, 1, 0]),  # a ring turns, and nobody joins it
        ([9, 9, 1, 3], [0, 1, 1, 0]),  # the longer queue has the cell
        ([9, 9, 2, 3], [1, 0, 0, 0]),
    ],
)
def test_traffic_by_hand(wanted, moves):
    assert who_moves(np.arange(len(wanted)), np.array(wanted)).tolist() == moves


def huddle(game, random):
    """Crowd the robots near the goal, half of them under shelves, some of which are requested."""
    game.reset()
    cells = [(x, y) for x in range(2, 6) for y in range(8, 11)]
    others = [shelf for shelf in game.shelfs if shelf not in game.request_queue and shelf.y < 8]
    game._recalc_grid()
    for robot, i in zip(game.agents, random.permutation(len(cells)), strict=False):
        (robot.x, robot.y), robot.dir = cells[i], Direction(random.integers(4))
        if game.highways[robot.y, robot.x] and random.random() < 0.5:
            shelf = robot.carrying_shelf = others.pop()
            shelf.x, shelf.y = cells[i]
            if shelf.y < 10 and random.random() < 0.5:
                game.request_queue[robot.id - 1] = shelf
    game._recalc_grid()


@pytest.mark.parametrize("robots", [slow(2), 7])
def test_the_warehouse_steps_as_its_package_does(robots):
    name, random, rows = f"rware-tiny-{robots}ag-v2", np.random.default_rng(0), []
    game = original(name)
    game.reset(seed=0)
    for step in range(3000):
        if step % 6 == 0:
            huddle(game, random)
        state, actions = warehouse_state(game), random.choice([0, 1, 1, 1, 1, 1, 2, 3, 4], robots)
        seen, rewards, *_ = game.step(actions)
        rows.append((state, actions, warehouse_state(game), seen, rewards))
    states, actions, theirs, seen, rewards = zip(*rows, strict=True)
    (ours, shown), before, theirs = (
        step_all(name, states, actions),
        stacked(states),
        stacked(theirs),
    )

    # Between queues of one length, the package's choice may hang on the order of a Python set.
    movers = [(after.place != before.place).any(-1).sum(1) for after in (ours, theirs)]
    np.testing.assert_array_equal(*movers)
    same = (ours.place == theirs.place).all((1, 2))
    assert same.mean() > (0.9 if robots > 2 else 0.9999)
    for part in "facing", "carrying":
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))
    np.testing.assert_array_equal(ours.shelves[same] > 0, theirs.shelves[same] > 0)
    assert ((ours.shelves == REQUESTED).sum((1, 2)) == robots).all()
    # A delivery draws a new request, which may even be delivered at once at the other goal.
    paid = shown.reward.any(1)
    np.testing.assert_array_equal(paid[same], np.any(rewards, 1)[same])
    assert (shown.reward == rewards)[same & paid].all(1).mean() > 0.95
    assert paid.sum() > 10
    np.testing.assert_array_equal(
        shown.features["agent"][same & ~paid], np.array(seen)[same & ~paid]
    )


def test_the_warehouse_starts_as_its_package_does():
    name, theirs = "rware-small-3ag-easy-v2", []
    game = original(name)
    for seed in range(600):
        game.reset(seed=seed)
        theirs.append(warehouse_state(game))
    (ours, _), theirs = starts(name, 600), stacked(theirs)
    assert np.array_equal(ours.shelves > 0, theirs.shelves > 0)
    assert all(len(np.unique(places, axis=0)) == 3 for places in ours.place)
    for feature in (
        lambda state: state.place[..., 0],
        lambda state: state.place[..., 1],
        lambda state: state.facing,
        lambda state: np.nonzero(state.shelves.reshape(600, -1) == REQUESTED)[1],
    ):
        assert alike(feature(ours), feature(theirs))


@pytest.mark.parametrize(
    ("package", "name"),
    [("lbforaging", "Foraging-2s-8x8-2p-2f-coop-v3"), ("rware", "rware-tiny-2ag-v2")],
)
def test_a_task_has_its_twins_spaces_and_a_picture(package, name):
    ours, twin = open_source(name, {}), open_source(f"gymnasium:{package}:{name}", {})
    assert describe_mismatch(ours.spec, twin.spec) is None
    env = covey.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["lbforaging:Foraging-8x8-2p-2f-coop-v3", "rware:rware-tiny-2ag-v2"]
)
def test_a_policy_moves_between_a_task_and_its_twin(name):
    ours, twin = name.partition(":")[2], f"gymnasium:{name}"
    for trained_on, other in (ours, twin), (twin, ours):
        assert tiny_run("mappo", trained_on).evaluate(2, env=other)["episodes"] == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Foraging-4x4-2p-1f-v3", "side"),
        ("Foraging-8x8-200p-1f-v3", "players"),
        ("Foraging-8x9-2p-2f-coop-v3", "Did you mean 'Foraging-8x8-2p-2f-coop-v3'"),
        ("rware-tiny-19ag-easy-v2", "32 shelves can't have 38 requests"),
    ],
)
def test_an_impossible_task_is_refused(name, message, capsys):
    status, _, errors = cli(capsys, "train", "ippo", name)
    assert (status, message in errors) == (2, True), errors

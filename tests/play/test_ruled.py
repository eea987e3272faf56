"""A rule stands wherever a policy does."""

import json

import jax
import numpy as np
import onnx
import pytest
import rules
from PIL import Image
from support import TESTS, cli, collect, flags, play, start, tiny, tiny_run

import covey
from covey.learners import replay

RULES = TESTS / "rules.py"
SHOPS = f"pettingzoo:{RULES}:Shops"


def loop(rule, env, seeds):
    """The first agent's return in each episode of a plain PettingZoo loop."""
    returns = []
    for seed in seeds:
        (observations, infos), total = env.reset(seed=seed), 0
        player = rule() if isinstance(rule, type) else None
        if player:
            player.reset()
        while env.agents:
            actions = (player.act if player else rule)(observations, infos)
            observations, rewards, _, _, infos = env.step(actions)
            total += rewards[env.possible_agents[0]]
        returns.append(total)
    return returns


@pytest.mark.parametrize("workers", [0, 2])
def test_a_rule_with_memory_scores_as_in_a_plain_loop(workers, capsys):
    words = "eval", f"{RULES}:Yesterday", "--env", SHOPS, "--episodes", 20, "--json"
    figures = json.loads(cli(capsys, *words, "--set", f"run.workers={workers}")[1])
    expected = loop(rules.Yesterday, rules.Shops(), figures["episode_seeds"])
    assert figures["episode_returns"]["depot"] == expected
    low, high = figures["intervals"]["return"]["depot"].values()
    assert low < np.mean(expected) < high


def test_a_lambda_reaches_a_worker_and_is_recorded():
    order = covey.open(lambda seen, infos: dict.fromkeys(seen, 3), env=SHOPS)
    assert order.record(2, settings={"run.workers": 1})["action/shop_1"].tolist() == [3] * 8


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("raises", "raises raised at step 2, for depot, shop_0, shop_1: ZeroDivisionError"),
        ("outside", "gave shop_1 an illegal action at step 2: 0 is outside Discrete(4, start=1)"),
        ("masked", "gave shop_1 an illegal action at step 2: its action mask bars 4"),
        ("silent", "gave shop_1 an illegal action at step 2: it is missing"),
        ("one_argument", "must be a function of (observations, infos)"),
        ("Shops", "lacks reset() or act("),
        ("exacts", "Did you mean 'exact'?"),
    ],
)
def test_a_faulty_rule_is_named_with_its_agent_and_step(name, message, capsys):
    status, _, errors = cli(capsys, "eval", f"{RULES}:{name}", "--env", SHOPS)
    assert (status, message in errors) == (2, True), errors


def test_a_rule_needs_an_environment(capsys):
    assert "Name one with --env" in cli(capsys, "eval", "random")[2]


def test_in_a_compiled_environment_it_plays_the_episodes_that_others_do(capsys, tmp_path):
    chase, chance = covey.open(rules.chase, "simple"), covey.open("random", "simple")
    ours, theirs = chase.record(5), chance.record(5)
    starts = [x["observation/agent_0"][x["step"] == 0] for x in (ours, theirs)]
    np.testing.assert_allclose(*starts, atol=1e-6)
    seen = ours["observation/agent_0"]
    assert ours["action/agent_0"].tolist() == [rules.chase({0: x}, {})[0] for x in seen]
    assert chase.evaluate(5)["return"]["agent_0"] == pytest.approx(ours["reward/agent_0"].sum() / 5)
    assert cli(capsys, "render", f"{RULES}:chase", "--env", "simple", "--episodes", 1)[0] == 0
    assert Image.open(tmp_path / "episodes.gif").n_frames > 10


def test_continuous_actions_keep_their_units_and_bounds():
    def push(amount):
        rule = covey.open(lambda seen, infos: {"agent_0": np.full(5, amount)}, "simple")
        return rule.record(1, settings={"env.continuous_actions": True})["action/agent_0"]

    np.testing.assert_allclose(push(0.25), 0.25, atol=1e-6)
    for amount in (1.5, np.nan):
        with pytest.raises(covey.InputError, match=r"agent_0 an illegal action at step 0.*outside"):
            push(amount)


@pytest.mark.parametrize("algorithm", ["mappo", "qmix", "maddpg"])
def test_shops_train_beside_a_depot_that_a_rule_plays(algorithm, capsys):
    settings = tiny(algorithm) | {"run.num_envs": 8, "algo.gamma": 0.1, "algo.hidden": [16]}
    settings |= {"algo.actor_rate" if algorithm == "maddpg" else "algo.learning_rate": 0.02}
    if algorithm == "mappo":
        settings |= {"algo.epochs": 4}
    else:
        settings |= {"algo.update_interval": 5, "algo.batch_size": 32, "algo.replay_size": 2000}
        settings |= {"algo.critic_rate": 0.02} if algorithm == "maddpg" else {"algo.network": "mlp"}
    words = "train", algorithm, SHOPS, "--team", f"depot={RULES}:depot_alone", "--steps", 3000
    assert cli(capsys, *words, *flags(settings), "--out", "run")[0] == 0
    returns = play(covey.load("run"), rules.Shops(), 10)
    assert returns.mean() > 10.5  # the depot earns 4 and random shops 2.7, of at most 12
    if algorithm == "mappo":
        assert cli(capsys, "export", "run", "--out", "shops.onnx")[0] == 0
        outputs = {each.name for each in onnx.load("shops.onnx").graph.output}
        assert outputs == {"next_memory", "shop_0.action", "shop_1.action"}


def test_a_critic_gets_the_rules_recorded_next_action():
    trainer, state = start("maddpg", SHOPS, tiny("maddpg"), teams={"depot": f"{RULES}:exact"})
    rollout, window = collect(trainer, state).rollout(1), replay.Window(0, 1)
    ring = trainer.learners[1].store(state.learners[1], rollout, window).replay
    key = jax.random.key(0)
    batch = replay.sample(ring, rollout.frames, key, 64, window, False)
    frames, counts = batch.frames, batch.weights[0, :, 0] > 0
    chosen = trainer.policies(state)[0].act_after(frames, key)["depot"].discrete[:, 0, 0]
    wanted = frames.step.features["depot"][..., 0, 1:].argmax(-1)
    # It isn't asked at an episode's end, where its last action stands.
    expected = np.where(frames.step.acting[1, :, 0], wanted[1], wanted[0])
    assert chosen[counts].tolist() == expected[counts].tolist()
    assert len(set(expected.tolist())) == 3


@pytest.mark.filterwarnings("ignore:.*new episodes")
def test_a_rule_is_an_opponent_in_a_compiled_environment_and_the_run_goes_on():
    run = tiny_run("ippo", "simple_push", teams={"agent": rules.still}, steps=200)
    assert run.resume(400, quiet=True).summary["steps"] >= 400
    assert not run.record(2)["action/agent_0"].any()


def test_a_rules_environment_is_inspected_as_trainings_is():
    class OneClock(rules.Shops):
        day = property(lambda self: OneClock.time, lambda self, x: setattr(OneClock, "time", x))

    with pytest.raises(covey.InputError, match="disturb each other"):
        covey.open(rules.exact, OneClock).evaluate(8)

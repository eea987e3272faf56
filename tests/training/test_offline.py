"""`--data`, `bc`, and starting from a clone."""

import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from rules import exact
from support import (
    QUICK,
    TESTS,
    check_exact_resume,
    cli,
    flags,
    hosted,
    probe,
    slow,
    team_of,
    tiny,
    tiny_run,
)

import covey
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.learners.batches import Minibatch
from covey.learners.imitation import distance
from covey.learners.teams import StoredPolicy
from covey.play.policy import Policy
from covey.training.launch import validate
from covey.types import Action

SHOPS = f"pettingzoo:{TESTS}/rules.py:Shops"
BC = {"algo.hidden": [32, 32], "algo.learning_rate": 0.02, "run.num_envs": 16}
BC |= {"run.evaluations": 1, "run.eval_episodes": 8, "run.workers": 0}


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "shops.npz"
    covey.open(exact, env=SHOPS).record(40, out=path)
    return path


def dozen_rule(observations, infos):
    cues = {a: (x["cue"] - 5, x["extra"][0][0]) for a, x in observations.items()}
    return {
        a: {"button": (cue + barred) % 3 - 1, "lever": np.float32([2.5 + cue / 2])}
        for a, (cue, barred) in cues.items()
    }


def mixed_rule(observations, infos):
    cues = {agent: int(x[0]) for agent, x in observations.items()}
    return {
        a: (np.array([x, 2 - x]), np.float32([3 * x, 0.08 - 0.05 * x])) for a, x in cues.items()
    }


def recall_rule():
    """Episodes in which the bit that was shown two steps before is named."""
    for bit in [0, 1] * 10:
        seen = [{"agent_0": np.float32([x])} for x in (2 * bit - 1, 0, 0, 0)]
        moves = [{"agent_0": x} for x in (0, 0, bit)]
        yield {"observations": seen, "actions": moves, "rewards": [{}] * 3, "terminated": True}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Of a rule with discrete and continuous parts, which earns 2."""
    folder = tmp_path_factory.mktemp("clone")
    covey.open(mixed_rule, env=probe("Mixed")).record(40, out=folder / "a.npz")
    more = {"data": folder / "a.npz", "steps": 10_000, "out": folder / "run", "quiet": True}
    return covey.train("bc", probe("Mixed"), settings=BC, **more)


@pytest.fixture(scope="module")
def shops_clone(shops):
    """It never saw the environment."""
    more = {"data": shops, "steps": 10_000, "out": shops.parent / "clone", "quiet": True}
    return covey.train("bc", settings=BC | {"run.evaluations": 2}, **more)


def test_the_distance_is_cross_entropy_over_legal_choices_plus_squared_error():
    team = team_of(["a_0", "a_1"], action=spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1)]))
    outputs = np.float32([[[[np.log(3), 0, 50, np.arctanh(0.5)], [9, 9, 9, 9]]]])
    action = Action(np.array([[[[1], [0]]]]), np.float32([[[[0.25], [0]]]]))
    masks, acted = np.array([[[[1, 1, 0]] * 2]], bool), jnp.array([[[True, False]]])
    batch = Minibatch(*[None] * 5, {"a": action}, {"a": masks}, acted, acted, {"a": outputs})
    assert distance(team, batch) == pytest.approx(np.log(4) + 0.25**2, rel=1e-5)


def test_a_clone_plays_as_its_rule_and_says_how_that_did(clone):
    assert clone.summary["evaluation"]["return"]["agent_0"] > 1.98
    assert clone.summary["levels"]["data"]["eval/return/agent"] == pytest.approx(2)


def test_with_no_environment_it_logs_a_held_out_loss_and_plays_anywhere_later(shops_clone, capsys):
    assert shops_clone.metrics["held_out/depot,shop/cloning_loss"][-1] < 0.1
    assert not any(name.startswith("eval/") for name in shops_clone.metrics)
    assert shops_clone.evaluate(4, env=SHOPS)["return"]["depot"] == 12
    assert "Name an environment with --env" in cli(capsys, "eval", shops_clone.path)[2]
    assert cli(capsys, "report", shops_clone.path)[0] == 2


def test_held_out_episodes_are_never_learnt_from(capsys):
    """The last of ten episodes does the opposite of the rest."""

    def episode(action):
        seen, moves = [{"a": np.float32([0])}] * 3, [{"a": action}] * 2
        return {
            "observations": seen,
            "actions": moves,
            "rewards": [{"a": 1}] * 2,
            "terminated": True,
        }

    logs = [*map(episode, [0] * 9 + [1])]
    covey.write_episodes("a.npz", logs, {"a": spaces.Box(0, 1)}, {"a": spaces.Discrete(2)})
    settings = flags(BC | {"run.evaluations": 3, "algo.learning_rate": 0.01})
    _, out, _ = cli(
        capsys, "train", "bc", "--data", "a.npz", "--steps", 6000, "--out", "a", *settings
    )
    run = covey.open("a")
    assert run.metrics["learn/a/cloning_loss"][-1] < np.log(2) / 2
    assert (np.diff(held := run.metrics["held_out/a/cloning_loss"]) > 0).all()
    assert held[-1] > 1.5 * np.log(2)
    assert run.summary["best_steps"] == run.metrics["steps"][0]
    assert "Losses on held-out episodes:\n  a/cloning_loss" in out


@pytest.mark.parametrize("network", ["gru", slow("sable")])
def test_a_clone_with_memory_remembers_across_rollouts(network):
    spaces_of = {"agent_0": spaces.Box(-np.inf, np.inf, (1,))}, {"agent_0": spaces.Discrete(2)}
    covey.write_episodes("a.npz", recall_rule(), *spaces_of)
    settings = BC | {"algo.network": network, "run.rollout_length": 5, "algo.minibatches": 1}
    run = covey.train("bc", data="a.npz", steps=12_000, settings=settings, quiet=True)
    for bit in 0, 1:
        run.policy.reset()
        actions = [run.policy.act({"agent_0": np.float32([x])}) for x in (2 * bit - 1, 0, 0)]
        assert actions[-1] == {"agent_0": bit}


@pytest.mark.slow
def test_agents_that_come_and_go_are_cloned():
    covey.open(dozen_rule, env=hosted("Dozen")).record(60, out="a.npz")
    run = covey.train("bc", hosted("Dozen"), data="a.npz", steps=30_000, settings=BC, quiet=True)
    assert run.summary["evaluation"]["return"]["agent_3"] > 3.9


def bandit(space, actions):
    """Every action in the data costs, the first of them least. The others were never tried."""
    seen = [{"a": np.float32([0])}] * 2
    logs = (
        {
            "observations": seen,
            "actions": [{"a": x}],
            "rewards": [{"a": -1 - 2 * i}],
            "terminated": True,
        }
        for i, x in [*enumerate(actions)] * 10
    )
    return covey.write_episodes("a.npz", logs, {"a": spaces.Box(0, 1)}, {"a": space})


@pytest.mark.parametrize("algorithm", ["iql", slow("qmix"), slow("qplex"), slow("pqn")])
def test_q_learners_take_the_best_action_of_the_data_and_no_untried_one(algorithm):
    def choice(**settings):
        settings |= QUICK[algorithm] | {"algo.network": "mlp", "run.evaluations": 1}
        settings |= {} if algorithm == "pqn" else {"algo.window": 2}
        run = covey.train(algorithm, data=data, steps=6000, settings=settings, quiet=True)
        assert np.isfinite(run.metrics["held_out/a/loss"]).all()
        return run.policy.act({"a": np.float32([0])})["a"]

    data = bandit(spaces.Discrete(30), [7, 3])
    # QPLEX's mixer can stretch any gap, so two actions that are as common end up almost level.
    assert choice() in ((7, 3) if algorithm == "qplex" else (7,))
    if algorithm == "iql":
        assert choice(**{"algo.conservative": 0, "algo.dueling": False}) not in (7, 3)


@pytest.mark.parametrize(("noise", "ends", "action"), [(0, False, 1), (2, False, 0), (2, True, 1)])
def test_large_errors_keep_a_q_learner_to_the_usual_action_if_no_episode_ends(noise, ends, action):
    """Action 1 is taken one time in five, and earns 1 more on average."""
    episode = {"observations": [{"a": np.float32([0])}] * 2, "terminated": ends}
    logs = [
        episode | {"actions": [{"a": x}], "rewards": [{"a": x + sign * noise}]}
        for x in [0, 0, 0, 0, 1] * 11
        for sign in (1, -1)
    ]
    covey.write_episodes("a.npz", logs, {"a": spaces.Box(0, 1)}, {"a": spaces.Discrete(2)})
    settings = QUICK["iql"] | {"algo.network": "mlp", "algo.window": 2, "run.evaluations": 1}
    settings |= {"algo.conservative": 0.2, "algo.scale_rewards": False, "algo.gamma": 0.1}
    run = covey.train("iql", data="a.npz", steps=6000, settings=settings, quiet=True)
    assert run.policy.act({"a": np.float32([0])}) == {"a": action}


@pytest.mark.slow
def test_qmix_does_as_well_as_its_data_although_no_episode_terminates():
    teacher = covey.train("mappo", "simple_spread", steps="500k", quiet=True)
    teacher.record(2000, sample=True, out="a.npz")
    run = covey.train("qmix", data="a.npz", quiet=True)
    ours = run.evaluate(500, env="simple_spread")["return"]["agent_0"]
    assert ours > teacher.evaluate(500, sample=True)["return"]["agent_0"]


@pytest.mark.parametrize("algorithm", ["ddpg", slow("maddpg"), slow("masac")])
def test_actors_lean_towards_the_better_action_but_stay_near_the_data(algorithm):
    data = bandit(spaces.Box(-1, 1), np.float32([[0.1], [-0.1]]))
    settings = QUICK[algorithm] | {"run.evaluations": 1, "algo.conservative": 10}
    run = covey.train(algorithm, data=data, steps=6000, settings=settings, quiet=True)
    assert 0.03 < run.policy.act({"a": np.float32([0])})["a"][0] < 0.35


@pytest.mark.parametrize(
    ("algorithm", "env"), [("vdn", SHOPS), slow("bc", None), slow("maddpg", None)]
)
def test_it_resumes_exactly(shops, algorithm, env):
    check_exact_resume(algorithm, env, {}, data=shops)


def test_a_moved_run_finds_its_data_and_notices_an_edit(shops):
    Path("project").mkdir()
    shutil.copy(shops, "project/blob")
    Path("project/a.npz").symlink_to("blob")
    covey.train("bc", data="project/a.npz", steps=300, settings=BC, out="project/run", quiet=True)
    run = covey.open(Path("project").rename("moved") / "run").resume(600, quiet=True)
    covey.open(exact, env=SHOPS).record(20, out="moved/a.npz")
    with pytest.raises(covey.InputError, match=r"a\.npz has changed since .*--accept-changes"):
        run.resume(1200, quiet=True)
    assert run.resume(1200, quiet=True, accept_changes=True).summary["steps"] >= 1200


@pytest.mark.slow
def test_a_rule_may_play_the_other_agents(shops):
    teams = {"depot": f"{TESTS}/rules.py:exact"}
    run = tiny_run("maddpg", SHOPS, data=shops, teams=teams)
    assert run.summary["evaluation"]["return"]["depot"] >= 4


@pytest.mark.parametrize(
    ("algorithm", "more", "error"),
    [
        ("mappo", {}, "mappo learns only from its own play.*bc first.*--init"),
        ("bc", {"data": None, "env": "simple"}, "Add --data FILE"),
        ("qmix", {"data": None}, "Name an environment to train in, or add --data"),
        ("iql", {"settings": {"run.limits.sold": 1}}, "run.limits acts on play"),
        ("iql", {"settings": {"run.vary.days": [1]}}, "run.vary acts on play"),
        ("iql", {"settings": {"algo.ensemble": 2}}, "An ensemble's members"),
        ("iql", {"settings": {"env.days": 2}}, "names none"),
        ("iql", {"env": "simple"}, "doesn't fit the environment: it was recorded with 3 agents"),
    ],
)
def test_what_cannot_learn_from_data_is_refused(shops, algorithm, more, error, tmp_path):
    with pytest.raises(covey.InputError, match=error):
        covey.train(algorithm, **{"data": shops} | more)
    assert not list(tmp_path.iterdir())


def first_policy(algorithm, env, clone, **settings):
    """A run's policy before any training."""
    plan = plan_run(algorithm, env, gather(None, settings, init=str(clone.path)))
    return Policy(StoredPolicy(plan.teams, (validate(plan).inherited[0],), 0))


@pytest.mark.parametrize("algorithm", ["mappo", "maddpg", "masac", slow("ippo"), slow("matd3")])
def test_every_actor_starts_as_the_clone(clone, algorithm):
    policy = first_policy(algorithm, probe("Mixed"), clone)
    seen = {"agent_0": np.float32([0]), "agent_1": np.float32([1])}
    for ours, theirs in zip(
        policy.act(seen).values(), clone.policy.act(seen).values(), strict=True
    ):
        np.testing.assert_allclose(np.hstack(ours), np.hstack(theirs), atol=1e-5)


@pytest.mark.parametrize(
    "algorithm", ["qmix", slow("mappo"), slow("maddpg"), slow("pqn"), slow("isac")]
)
def test_a_clone_keeps_its_skill_while_the_critic_learns(shops_clone, algorithm):
    settings = {k: x for k, x in tiny(algorithm).items() if k != "algo.hidden"}
    settings |= {"run.evaluations": 4, "run.horizon": 2000}
    run = covey.train(
        algorithm, SHOPS, init=shops_clone.path, steps=2000, settings=settings, quiet=True
    )
    assert run.metrics["eval/return/depot,shop"].min() > 11
    assert run.metrics["train/return/depot,shop"][0] > 10  # it doesn't warm up at random


@pytest.mark.parametrize(
    ("algorithm", "settings", "error"),
    [
        ("happo", {}, "algo.share_parameters=false, and the clone has true. Make the clone"),
        ("mappo", {"algo.hidden": [33, 32]}, r"algo.hidden=\[33, 32\], and the clone has \[32"),
        ("mappo", {"algo.distribution": "beta"}, "needs algo.distribution=squashed"),
        ("mat", {}, "algo.network=mat, and the clone has mlp"),
    ],
)
def test_a_network_that_differs_from_the_clones_is_refused(clone, algorithm, settings, error):
    with pytest.raises(covey.InputError, match=error):
        first_policy(algorithm, probe("Mixed"), clone, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("mat", {"algo.network": "mat"}),
        ("happo", {"algo.share_parameters": False}),
        ("qplex", {"algo.network": "gru"}),
        ("ippo", {"algo.network": "gat"}),
    ],
)
def test_a_clone_of_any_network_can_be_trained_on(shops, algorithm, settings):
    clone = covey.train("bc", SHOPS, data=shops, steps=10_000, settings=BC | settings, quiet=True)
    sizes = {"run.workers": 0, "run.evaluations": 1}
    run = covey.train(algorithm, SHOPS, init=clone.path, steps=6000, settings=sizes, quiet=True)
    assert run.metrics["eval/return/depot,shop"][-1] > 11

"""Joint policies: MAT, Sable, and a user's own."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    CONTEXT,
    ROOT,
    TESTS,
    cli,
    hosted,
    lively,
    probe,
    slow,
    start,
    team_of,
    tiny,
    tiny_run,
    train,
)

import covey
from covey.config.plan import plan_run
from covey.learners.algorithms import ALGORITHMS
from covey.learners.clones import from_clone
from covey.nn.networks import Inputs

LEVERS = f"jax:{ROOT}/examples/levers.py:Levers"
OWN = {"algo.network": f"{TESTS}/ideas.py:Answering"}


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("mat", hosted("Dozen"), {"algo.distribution": "gaussian", "algo.attention_heads": 2}),
        ("sable", "pettingzoo:random_envs:Crowd", {"algo.blocks": 2, "run.rollout_length": 40}),
        ("sable", probe("Uneven"), {"algo.attention_heads": 2}),
        ("mat", probe("Mixed"), OWN),
        slow("sable", hosted("Dozen"), {}),
        slow("sable", "3m", {}),
        slow("sable", probe("Goal"), {}),
    ],
)
def test_training_scores_each_action_as_it_was_drawn_across_episode_ends(algorithm, env, settings):
    """So the first ratio is 1. The weights are large, so that every input matters."""
    settings = tiny(algorithm, **settings)
    trainer, state = start(algorithm, env, settings)
    learner, policy = (
        trainer.learners[0],
        jax.device_put(lively(algorithm, env, settings)[1].policies[0]),
    )
    own, collect = (
        state.learners[0]._replace(policy=policy),
        trainer.collector.backend.program(trainer.collect),
    )

    @jax.jit
    def scored(own, rollout):
        own, batches = learner.prepare(own, rollout, CONTEXT)
        found = []
        for carries, samples in batches:
            outputs = learner.outputs_and_values(policy.network, None, carries, samples.rows)[1]
            batch = learner.batch_for_hooks(CONTEXT, policy.network, samples, outputs)
            found.append((batch.log_probabilities, batch.old_log_probabilities, batch.valid))
        return own, found

    for _ in range(2):
        rollout_state, experience = collect(state._replace(learners=(own,)))
        state = state._replace(rollout_state=rollout_state)
        own, found = scored(own, experience.rollout(0))
        assert experience.frames.first[1:-1].any() or env == "3m"
        for new, old, valid in jax.device_get(found):
            np.testing.assert_allclose(new[valid], old[valid], atol=2e-3, rtol=2e-3)
        assert found[0][1][found[0][2]].std() > 0.05
    trainer.collector.close()


@pytest.mark.parametrize("algorithm", ["mat", "sable"])
def test_who_depends_on_what(algorithm):
    _, stored = lively(algorithm, probe("Counter"), {"env.agents": 4, "algo.see_number": False})
    network, random = stored.policies[0].network, np.random.default_rng(0)
    shape = 3, 1, 4  # the last of the three steps starts an episode, and agent 2 is absent
    fresh, present = np.zeros(shape, bool), np.broadcast_to(np.arange(4) != 2, shape)
    fresh[2] = True

    def outputs(seen, taken):
        inputs = Inputs(
            {"agent": seen}, fresh, present, jnp.zeros((*shape, 0)), actions={"agent": taken}
        )
        return network(network.initial_carry(1), inputs)[1]["agent"][:, 0]

    given = random.normal(size=(*shape, 1)), random.normal(size=(*shape, 2))
    by_seen, by_taken = (
        abs(x[:, :, :, :, 0]).sum(-1) > 0 for x in jax.jit(jax.jacrev(outputs, (0, 1)))(*given)
    )
    here, logit, value = [0, 1, 3], 0, -1
    assert by_seen[0, here, :, 0].tolist() == [[[True, True, False, True]] * 3] * 3
    earlier = np.tri(4, k=-1, dtype=bool) & present[0]
    assert by_taken[0, :, logit, 0].tolist() == earlier.tolist()
    assert not by_taken[:, :, value].any()
    for each in by_seen, by_taken:
        assert each[1, 0, logit, 0].any() == (algorithm == "sable")  # only it remembers
        assert not each[0, :, :, 1:].any()
        assert not each[2, :, :, :2].any()


@pytest.mark.parametrize("algorithm", ["mat", "sable"])
def test_agents_that_look_alike_learn_to_pull_different_levers(algorithm):
    """Three of this crowd who couldn't communicate would get under 0.8."""
    settings = {"env.agents": 3, "env.crowd": 20, "algo.see_number": False, "algo.hidden": [16]}
    settings |= {"algo.entropy_bonus": 0.01, "run.rollout_length": 4, "algo.epochs": 2}
    for _, figures in train(algorithm, LEVERS, 4000, settings):
        assert figures["train/return/agent"] > 0.9


def test_sable_starts_from_a_clone_only_with_the_clones_decay():
    def learner(name, **settings):
        settings |= {"network": "sable", "hidden": [8], "attention_heads": 1}
        return ALGORITHMS[name].learner(ALGORITHMS[name].parse(settings), team_of(["a_0", "a_1"]))

    clone = jax.jit(learner("bc").new_policy)(jax.random.key(0))
    with pytest.raises(ValueError, match=r"algo\.decay=0\.5, and the clone has 0\.8"):
        from_clone(learner("sable", decay=0.5), clone)


def test_a_run_its_report_and_its_export_say_that_it_acts_centrally(capsys, tmp_path):
    run = tiny_run("mat", probe("Counter"), {"env.agents": 2, "algo.attention_heads": 2}, out="run")
    again = {"init": "run", "env": {"agents": 2}}
    assert plan_run("mat", probe("Counter"), again).config.algo["attention_heads"] == 2
    with pytest.raises(covey.InputError, match="belongs to the algorithm of that name"):
        plan_run("sable", probe("Counter"), again)
    assert json.loads((run.path / "summary.json").read_text())["central"] == ["agent"]
    assert "The team agent acts centrally" in cli(capsys, "export", "run", "--out", "x.onnx")[1]
    assert cli(capsys, "report", "run")[0] == 0
    assert "These act centrally: mat." in (tmp_path / "report.html").read_text()
    status, _, errors = cli(capsys, "crossplay", "run", "run")
    assert (status, "its agents can't play apart" in errors) == (2, True)


@pytest.mark.parametrize(
    ("env", "given", "reason"),
    [
        (hosted("Nim"), {}, "only one acts at a time"),
        ("simple_push", {"teams": {"agent,adversary": "mat"}}, "on opposing sides"),
        ("simple", {"algo": {"share_parameters": False}}, "one network for its whole team"),
        ("simple", {"algo": {"recurrent": True}}, "MAT has no memory"),
    ],
)
def test_where_it_cant_be_used_the_refusal_says_why(env, given, reason):
    with pytest.raises(covey.InputError, match=reason):
        plan_run("mat", env, given)

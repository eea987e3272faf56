"""Every algorithm with every network trains and resumes exactly, or is refused up front."""

import pytest
from support import check_exact_resume, play, probe, tiny_run

import covey
from covey.learners.algorithms import ALGORITHMS

# Each learner and each network is in the quick suite; `make test-slow` has the other pairs.
QUICK = {("matd3", "gat"), ("mappo", "gru"), ("qmix", "gru"), ("vdn", "gcn")}
QUICK |= {("pqn", "gru"), ("happo", "gru"), ("masac", "mlp"), ("qplex", "mlp")}
REFUSED = {
    (name, "gru"): "can't train a GRU. Set algo.history"
    for name in ("maddpg", "ddpg", "matd3", "masac", "isac")
}
REFUSED |= {("happo", network): "each needs a network of its own" for network in ("gcn", "gat")}
JOINT = "mat", "sable"  # each has a network of its own
PAIRS = [
    (a, x) for a in ALGORITHMS if a not in (*JOINT, "bc") for x in ("mlp", "gru", "gcn", "gat")
]
PAIRS += zip(JOINT, JOINT, strict=True)
QUICK |= {("sable", "sable")}
REFUSED |= {("mat", "gru"): "make no joint policy", ("qmix", "mat"): "only the algorithms mat and"}


@pytest.mark.parametrize(
    ("algorithm", "network"),
    [
        pytest.param(*p, marks=[pytest.mark.slow] * (p not in QUICK))
        for p in PAIRS
        if p not in REFUSED
    ],
)
def test_it_trains_resumes_exactly_and_plays(algorithm, network):
    settings = {"algo.network": network, "env.max_cycles": 7}
    run = check_exact_resume(algorithm, "simple_speaker_listener", settings)
    assert play(run.policy, covey.make("simple_speaker_listener"), 1).shape == (1, 2)


@pytest.mark.parametrize(("algorithm", "network"), sorted(REFUSED))
def test_it_is_refused_with_a_reason(algorithm, network, tmp_path):
    with pytest.raises(covey.InputError, match=REFUSED[algorithm, network]):
        tiny_run(algorithm, "simple", {"algo.network": network})
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_recurrent_graph_network_with_a_graph_critic_for_each_agent():
    settings = {"algo.network": "gat", "algo.recurrent": True, "algo.critic": "gcn"}
    settings |= {"algo.shared_critic": False, "algo.share_parameters": False, "algo.neighbours": 1}
    check_exact_resume("mappo", "simple_spread", settings)


@pytest.mark.slow
def test_an_ensemble_with_inferred_policies_against_a_random_team():
    settings = {"algo.ensemble": 2, "algo.infer_policies": True}
    check_exact_resume("maddpg", "simple_push", settings, teams={"adversary": "random"})


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["pqn", "qplex", "masac", "isac", "happo"])
@pytest.mark.parametrize("env", [probe("Goal"), probe("Uneven"), "3m"], ids=lambda name: name[-6:])
def test_the_later_algorithms_with_images_deaths_and_masks(algorithm, env):
    check_exact_resume(algorithm, env, {"algo.ensemble": 1 + env.endswith("Uneven")})

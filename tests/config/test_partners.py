"""Partners from a folder of seeds, and like agents that play apart without retraining."""

import json
import shutil
from collections import Counter

import jax
import numpy as np
import onnxruntime
import pytest
from support import ROOT, check_exact_resume, cli, hosted, lively, probe, tiny_run

import covey
from covey.config.plan import plan_run
from covey.learners.fixed import FrozenPolicy
from covey.learners.teams import StoredPolicy, Teams
from covey.play.policy import Policy
from covey.spaces.layout import with_roles
from covey.store.policies import read_policy, write_policy
from covey.store.seeds import population
from covey.types import Team

TEN = f"jax:{ROOT}/examples/levers.py:TenLevers"


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Three seeds of three snapshots. Both agents of snapshot i of seed s pull lever 3s + i."""
    folder = tmp_path_factory.mktemp("pairs") / "pairs"
    first = tiny_run("ippo", TEN, out=folder / "seed-0")
    for seed in range(3):
        run = shutil.copytree(first.path, folder / f"seed-{seed}") if seed else first.path
        snapshots = sorted(run.glob("policies/[0-9]*"), key=lambda path: int(path.stem))
        for i, file in [*enumerate(snapshots), (2, run / "policy.safetensors")]:
            stored, lever = read_policy(file), np.eye(10, dtype="f")[3 * seed + i]
            fixed = jax.tree.map_with_path(
                lambda path, x, lever=lever: (
                    99 * lever if "layers[2].bias" in jax.tree_util.keystr(path) else x
                ),
                stored.policies,
            )
            write_policy(file, stored._replace(policies=fixed))
    return folder


def test_a_population_has_each_seeds_last_snapshot_and_then_earlier_ones(pairs):
    def steps(path, size):
        return [name.rpartition("@")[2] for name in population(path, size)]

    last, middle, first = steps(pairs, 99)[:3]
    assert int(last) > int(middle) > int(first) == 0
    assert (steps(pairs, 2), steps(pairs, 6)) == ([last] * 3, [last, first] * 3)
    assert (steps(f"{pairs}@best", 99), steps(pairs / "seed-0", 99)) == (["best"] * 3, [])


@pytest.mark.parametrize("algorithm", ["mappo", pytest.param("maddpg", marks=pytest.mark.slow)])
def test_one_partner_plays_each_whole_episode_and_the_run_keeps_them_all(algorithm, pairs, capsys):
    source = shutil.copytree(pairs, "source")
    run = check_exact_resume(algorithm, TEN, {}, teams={"agent_1": source})
    shutil.rmtree(source)
    policy, seen, drawn = covey.load(run.path), dict.fromkeys(run.policy.agents, np.zeros(10)), []
    for episode in range(180):
        policy.reset(seed=episode)
        (lever,) = {int(policy.act(seen)["agent_1"]) for _ in range(3)}
        drawn.append(lever)
    assert sorted(Counter(drawn)) == list(range(9))
    assert max(Counter(drawn).values()) < 40

    assert cli(capsys, "export", run.path, "--out", "team.onnx")[0] == 0
    model = onnxruntime.InferenceSession("team.onnx")
    given = {
        x.name: np.zeros(x.shape, "f") for x in model.get_inputs() if x.type == "tensor(float)"
    }
    levers = {
        int(model.run(["agent_1.action"], given | {"noise": given["noise"] + lot})[0])
        for lot in np.linspace(0.05, 0.95, 9, dtype="f")
    }
    assert levers == set(range(9))

    status, out, _ = cli(capsys, "crossplay", run.path, pairs / "seed-1", "--episodes", 8, "--json")
    assert (status, json.loads(out)["return"]["agent_1"][1][1]["mean"]) == (0, 5)


def test_crossplay_splits_like_agents_and_sets_own_partners_beside_strangers(pairs, capsys):
    runs = pairs / "seed-0", pairs / "seed-1", pairs / "seed-1"
    result = json.loads(cli(capsys, "crossplay", *runs, "--episodes", 8, "--json")[1])
    assert (result["rows"], result["columns"]) == ("agent_0", "agent_1")
    means = [[cell["mean"] for cell in row] for row in result["return"]["agent_0"]]
    assert means == [[5, 0, 0], [0, 5, 5], [0, 5, 5]]
    assert result["own"]["return"]["agent_0"]["mean"] == 5
    assert result["strangers"]["return"]["agent_0"]["mean"] == pytest.approx(10 / 6)
    assert [x["return"]["agent_0"]["mean"] for x in result["strangers_by_row"]] == [0, 2.5, 2.5]
    assert "with a run's own team, and 0" in cli(capsys, "crossplay", pairs, "--episodes", 8)[1]


def test_in_self_play_each_agent_is_a_side_though_one_is_named():
    given = {"run": {"self_play": True}, "teams": {"agent_0": "iql"}, "env": {"agents": 3}}
    plan = plan_run("ippo", probe("Counter"), given)
    assert [team.name for team in plan.teams] == ["agent_0", "agent_1", "agent_2"]


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (hosted("Dozen"), {"algo.network": "gru", "algo.see_last_action": True}),
        (probe("Uneven"), {"algo.network": "gat", "algo.neighbours": 1, "algo.history": 2}),
        (probe("Goal"), {}),
    ],
)
def test_a_team_that_is_regrouped_and_split_acts_as_it_did(env, settings):
    plan, stored = lively("ippo", env, settings)
    spec = with_roles(plan.teams.spec, {"odd": "*[13579]"})
    parts = tuple(FrozenPolicy(Team(spec, (role,)), stored.policies) for role in spec.roles)
    policies = Policy(stored), Policy(StoredPolicy(Teams(spec, ()), parts, 0))
    game = plan.source.recipe.make()
    observations, infos = game.reset(seed=0)
    while game.agents:
        whole, split = (x.act(observations, infos, agents=game.agents) for x in policies)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), whole, split)
        observations, *_, infos = game.step(whole)


def test_a_seed_that_is_untrained_is_refused(pairs):
    source = shutil.copytree(pairs, "source")
    for file in covey.open("source/seed-2").path.glob("policies/[1-9]*"):
        file.unlink()
    with pytest.raises(covey.InputError, match="seed-2 hasn't been trained yet"):
        tiny_run("ippo", TEN, teams={"agent_1": source})

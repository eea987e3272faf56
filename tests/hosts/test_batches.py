"""Batched simulators."""

import json

import jax
import numpy as np
import pytest
from PIL import Image
from support import ROOT, TESTS, batch_of, cli, collect, same, start, tiny, tiny_run

import covey
from covey.config.plan import plan_run
from covey.types import Action
from covey.workers.pool import share_out

MODES = ["NextStep", "SameStep", "Disabled"]
FIRES = f"gymnasium:{ROOT / 'examples/fires.py'}:Fires"


def vector(factory):
    return f"gymnasium:{TESTS / 'vector_envs.py'}:{factory}"


def rollout_of(factory, **env):
    settings = tiny("ippo", **{f"env.{key}": x for key, x in env.items()})
    trainer, state = start("ippo", vector(factory), settings | {"run.infos": ["effort"]})
    rollout = collect(trainer, state).rollout(0)
    return rollout, trainer.collector.backend.take_episode_metrics()


@pytest.mark.parametrize("agents", [1, 2])
def test_a_batch_gives_the_rollouts_of_its_single_copies(agents):
    for seeded, factory, modes in (True, "synced", MODES), (False, "Native", MODES[::2]):
        single, metrics = rollout_of("Race", agents=agents, seeded=seeded)
        last = single.frames.step.last
        assert (last & single.frames.step.present[..., 0]).any()  # a truncation
        assert (last & ~single.frames.step.present[..., 0]).any()  # and a termination
        assert len(set(last.argmax(0))) > 1 or len(set(last.sum(0))) > 1
        for mode in modes:
            batched, own = rollout_of(factory, mode=mode, agents=agents)
            assert same(batched.frames, single.frames), (factory, mode)
            assert own == metrics


def test_one_that_resets_in_the_same_step_plays_the_same_episodes_between_its_pauses():
    def rows(factory, copy, **env):
        trainer, _ = start("ippo", vector(factory), tiny("ippo") | env)
        pool, found = trainer.collector.backend._pool, []
        step = pool.reset([0] * 4).step
        while len(found) < 20:
            if not step.waiting[copy].any():
                found.append(jax.tree.map(lambda x: x[copy], step))
            seen = step.features["agent"]
            strides = np.maximum(np.arange(4)[:, None] % 3, seen[..., -1]).astype(np.int32)
            strides = np.where(step.acting, strides, 0)[..., None]
            step = pool.step({"agent": Action(strides, np.zeros((4, 2, 0)))}, True).step
        return found

    for copy in range(3):
        paused = rows("Native", copy, **{"env.mode": "SameStep"})
        assert same(paused, rows("Race", copy, **{"env.seeded": False}))


def test_a_pause_takes_none_of_an_agents_time_and_is_no_step():
    settings = tiny("iql", **{"env.mode": "SameStep", "env.agents": 1, "algo.gamma": 0.5})
    trainer, state = start("iql", vector("Native"), settings | {"algo.gamma_start_share": 0})
    rollout = collect(trainer, state).rollout(0)
    assert rollout.frames.step.waiting.any()
    assert rollout.steps == (rollout.frames.step.acting[:-1]).sum()
    batch = batch_of(trainer, state, 200, rollout)
    assert set(np.unique(batch.decisions.discount).tolist()) == {0, 0.5}


def test_the_copies_of_a_sync_vector_env_keep_their_masks_and_their_checks():
    assert same(rollout_of("synced_by_method")[0].frames, rollout_of("Race")[0].frames)
    with pytest.raises(covey.InputError, match="statistics change"):
        covey.make(vector("normalised"))


def test_one_array_may_hold_all_agents_and_infos_need_not_be_by_copy():
    rollout, metrics = rollout_of("Stacked")
    assert rollout.frames.step.features["agent"][0, 1, 2].tolist() == [1, 2]
    assert {each["effort"] for each in metrics} == {1, 2, 3, 4}


def test_a_wrong_reset_mode_is_found_out():
    with pytest.raises(covey.CoveyError, match="autoreset_mode"):
        tiny_run("ippo", vector("Native"), {"env.mode": "SameStep", "env.claims": "NextStep"})


def test_a_batch_of_fixed_size_is_made_as_often_as_the_copies_need():
    assert plan_run("ippo", vector("three"), {}).run.num_envs == 3
    single, _ = rollout_of("Race", seeded=False)
    assert same(rollout_of("three")[0].frames, single.frames)


@pytest.mark.parametrize("two_each", [False, True])
@pytest.mark.parametrize("fixed", [0, 3])
def test_every_copy_is_in_one_share_and_every_worker_has_some(fixed, two_each):
    for copies, workers in np.random.default_rng(0).integers(1, 20, (50, 2)).tolist():
        shares = share_out(copies, workers, fixed, two_each)
        assert [i for x in shares for i in range(x.start, x.stop)] == list(range(copies))
        assert {x.worker for x in shares} == set(range(min(workers, len(shares))))
        assert len({x[2:] for x in shares}) == len(shares)


def test_the_example_is_checked_trained_scored_recorded_and_drawn(capsys, tmp_path):
    status, out, _ = cli(capsys, "check", FIRES)
    assert (status, "batch" in out) == (0, True), out
    run = tiny_run("mappo", FIRES, {"run.infos": ["near_misses"], "run.workers": 2}, steps=300)
    figures, data = run.evaluate(6), run.record(6)
    assert figures["distinct_episodes"] == 6
    assert figures["return"]["agent_0"] == pytest.approx(data["reward/agent_0"].sum() / 6)
    misses = sum(data[f"infos/near_misses/agent_{i}"].sum() for i in range(3))
    assert figures["metrics"]["near_misses"] == pytest.approx(misses / 18)
    assert Image.open(run.render(tmp_path / "fires.gif", episodes=1)).size == (256, 256)


def test_a_rule_plays_in_a_batch_as_in_single_copies(capsys, tmp_path):
    (tmp_path / "rule.py").write_text(
        "def run(seen, infos): return {a: 1 + int(x['odd']) for a, x in seen.items()}"
    )
    scores = [
        json.loads(
            cli(capsys, "eval", "rule.py:run", "--env", vector(x), "--episodes", 9, "--json")[1]
        )
        for x in ("Race", "synced")
    ]
    assert scores[0]["episode_returns"] == scores[1]["episode_returns"]
    assert covey.open("rule.py:run", vector("three")).evaluate(4)["return"]["agent_0"] == 10

"""Users' PettingZoo environments, from the first step to the GIF."""

import jax
import numpy as np
import pytest
import python_envs
from PIL import Image
from support import (
    ROOT,
    advance,
    cli,
    collect,
    hosted,
    logged,
    newest_checkpoint,
    probe,
    slow,
    start,
    tiny,
    tiny_run,
)

import covey
from covey.envs.source import open_source
from covey.learners.algorithms import ALGORITHMS
from covey.learners.ppo.learner import PPOLearner
from covey.learners.ppo.policy import StochasticPolicy
from covey.workers.pool import Pool, WorkerSettings


def test_the_example_is_learnt_evaluated_rendered_and_resumed(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    name = "pettingzoo:examples/corridor_env.py:make_env"
    settings = {"env.length": 5, "run.evaluations": 2}
    run = covey.train(
        "mappo", name, steps="10k", settings=settings, out=tmp_path / "run", quiet=True
    )
    monkeypatch.chdir(tmp_path)
    assert run.evaluate(50)["metrics"] == {"both_home": 1}
    assert 0 < float(logged(run.path)[0]["train/metrics/both_home"]) <= 1
    with Image.open(run.render(episodes=1)) as gif:
        assert gif.size == (200, 80)
    before = newest_checkpoint(run.path)["learners/0/optimiser/count"]
    with pytest.warns(UserWarning, match="new episodes"):
        run.resume(run.summary["steps"] + 1, quiet=True)
    assert before < newest_checkpoint(run.path)["learners/0/optimiser/count"] < 1.5 * before


@pytest.mark.parametrize(("algorithm", "in_infos"), [slow("mappo", False), slow("ddpg", True)])
def test_a_dozen_awkward_agents_reach_their_known_optimum(algorithm, in_infos):
    settings = {"env.masks_in_infos": in_infos, "algo.gamma": 0.0, "algo.hidden": [32, 32]}
    settings |= {"run.workers": 0, "run.evaluations": 1, "run.rollout_length": 14}
    if algorithm == "mappo":
        settings |= {"algo.learning_rate": 0.01, "algo.epochs": 4}
    else:
        settings |= {"algo.warmup": 200, "algo.update_interval": 5, "algo.batch_size": 32}
        settings |= {"algo.actor_rate": 0.003}
    run = covey.train(algorithm, hosted("Dozen"), steps=6000, settings=settings, quiet=True)
    assert run.evaluate(50)["return"] == pytest.approx(python_envs.Dozen.best_returns, rel=0.05)


@pytest.mark.parametrize("algorithm", ["mappo", slow("qmix")])
def test_both_collectors_give_the_same_rollout_and_update(algorithm):
    settings = tiny(algorithm, **{"env.limit": 4, "algo.network": "gru", "algo.gamma": 0.99})
    own = {"mappo": {"algo.entropy_bonus": 0.01}, "qmix": {"algo.warmup": 0, "algo.window": 4}}
    own["qmix"] |= {"algo.td_lambda": 0.6, "algo.burn_in": 4}  # their defaults differ by collector
    settings |= {"algo.learning_rate": 1e-3} | own[algorithm]
    found = []
    for env, more in [
        (probe("Counter"), {"env.visible": True, "env.agents": 2}),
        (hosted("Counter"), {}),
    ]:
        trainer, state = start(algorithm, env, settings | more, steps=1000)
        try:
            _, experience = trainer.collector.backend.program(trainer.collect)(state)
            state, _ = jax.jit(trainer.learn)(state, experience)
        finally:
            trainer.collector.close()
        frames = experience.frames
        frames = frames._replace(step=frames.step._replace(masks={}, waiting=None, away=None))
        found.append(jax.tree.leaves((frames, trainer.policies(state), state.returns)))
    for compiled, python in zip(*found, strict=True):
        np.testing.assert_allclose(compiled, python, atol=1e-5)


def test_workers_give_what_one_process_gives_and_never_import_jax():
    alone, spread = (tiny_run("ippo", hosted("Counter"), {"run.workers": n}) for n in (0, 2))
    expected, found = newest_checkpoint(alone.path), newest_checkpoint(spread.path)
    for name, tensor in expected.items():  # half of the copies at a time may round otherwise
        np.testing.assert_allclose(found[name], tensor, atol=1e-5, err_msg=name)
    figures = spread.evaluate(5)
    assert len(set(figures.pop("episode_seeds"))) == 5
    assert figures.pop("intervals")["return"]["agent_0"] == {"low": None, "high": None}
    assert figures == {
        "distinct_episodes": 1,
        "shared_reward": ["agent"],
        "episodes": 5,
        "return": {"agent_0": 4, "agent_1": 4},
        "metrics": {"jax": 0, "length": 4},
        "team_return": {"agent": 8},
        "episodes_cut": 0,
        "episode_returns": {"agent_0": [4] * 5, "agent_1": [4] * 5},
    }
    assert alone.evaluate(5)["metrics"]["jax"] == 1


def test_every_copy_is_seeded_apart():
    source = open_source(hosted("Lottery"), {})
    pool = Pool(source.recipe, source.spec, 4, WorkerSettings(workers=2), seed=0)
    try:
        assert len(np.unique(pool.reset([1, 2, 3, 4]).step.features["agent"])) == 8
    finally:
        pool.close()


def test_a_class_defined_on_the_spot_reaches_the_workers():
    class Longer(python_envs.Counter):
        def __init__(self, extra):
            super().__init__(limit=4 + extra)

    run = tiny_run("ippo", lambda extra: Longer(extra), {"env.extra": 2, "run.workers": 1})
    assert run.evaluate(2)["return"]["agent_0"] == 6
    assert covey.open(run.path, env=Longer).evaluate(2)["return"]["agent_0"] == 6
    assert covey.load(run.path).agents == ("agent_0", "agent_1")
    with pytest.raises(covey.InputError, match="env=callable"):
        covey.open(run.path).evaluate(2)


def test_an_environment_that_overwrites_its_action_does_not_reach_the_rollout():
    trainer, state = start("ddpg", hosted("Vandal"), tiny("ddpg"))
    rollout = collect(trainer, state).rollout(0)
    chosen = rollout.actions["agent"].continuous[..., 0]
    np.testing.assert_allclose(chosen[rollout.acted], rollout.reward[rollout.acted], atol=1e-6)


@pytest.mark.slow
def test_policies_move_between_a_scenario_and_its_twin_both_ways():
    twin, settings = "pettingzoo:mpe2.simple_reference_v3", {"env.max_cycles": 2}
    for here, there in [("simple_reference", twin), (f"{twin}:env", "simple_reference")]:
        run = tiny_run("ippo", here, settings)
        at_home, away = (run.evaluate(200, env=env)["return"]["agent_0"] for env in (None, there))
        assert away == pytest.approx(at_home, abs=0.25)
        assert -2.5 < away < -1.7  # two steps, at a mean distance of about 1.04


@pytest.mark.parametrize("algorithm", [slow("mappo"), slow("maddpg")])
def test_one_of_pettingzoos_own_environments(algorithm):
    settings = {"env.max_cycles": 10, "env.n_pursuers": 3, "env.n_evaders": 3}
    run = tiny_run(algorithm, "pettingzoo:pettingzoo.sisl.pursuit_v6", settings, steps=300)
    assert list(run.evaluate(2)["return"]) == ["pursuer_0", "pursuer_1", "pursuer_2"]
    assert any(key.startswith("learn/") for key in logged(run.path)[-1])


def test_an_endless_environment_is_learnt_in_windows_and_evaluated_up_to_a_limit(capsys):
    run = tiny_run("vdn", hosted("Counter"), {"env.limit": 0, "run.eval_step_limit": 9})
    figures = run.evaluate(2)
    assert figures["return"]["agent_0"] == 9
    assert (figures["episodes_cut"], figures["cut_by"]) == (2, {"run.eval_step_limit": 9})
    told = "2 of 2 episodes hadn't ended after 9 steps, and were cut short there. Raise run.eval_"
    assert told in cli(capsys, "eval", run.path, "--episodes", 2)[1]
    assert run.evaluate(2, settings={"env.limit": 9})["episodes_cut"] == 0
    assert float(logged(run.path)[-1]["learn/agent/loss"]) > 0


def test_a_mixer_warns_of_rewards_that_pull_against_each_other():
    with pytest.warns(UserWarning, match="agent_0 and agent_1 pull against each other"):
        tiny_run("vdn", hosted("Rivals"), {"algo.network": "mlp"})


def test_pictures_are_shrunk_by_the_worker_and_stay_bytes_in_the_replay():
    trainer, state = start("iql", hosted("Picture"), tiny("iql", **{"algo.image_size": 4}))
    step = collect(trainer, state).frames.step
    pixels = step.images["agent"][2]
    assert (pixels.dtype, pixels.shape[3:]) == ("uint8", (4, 4, 3))
    assert pixels[1, 0, 0, 0, 0].tolist() == [15, 16, 17]  # red is the mean of 1, 4, 25 and 28
    assert step.features["agent"][1, 0, 0].tolist() == [0, 1, 1]
    tables = state.learners[0].replay.tables
    assert tables["float32"].shape[-1] < 10 < tables["uint8"].shape[-1] == 2 * 48


@pytest.mark.slow
def test_halves_that_play_at_their_own_pace_collect_what_one_process_does():
    rollouts = []
    for workers in (0, 3):
        settings = tiny("ippo", **{"run.workers": workers, "run.num_envs": 5})
        trainer, state = start(
            "ippo",
            "pettingzoo:mpe2.simple_reference_v3",
            settings | {"algo.network": "gru", "algo.ensemble": 2},
        )
        try:
            rollouts.append(collect(trainer, advance(trainer, state, 1)))
        finally:
            trainer.collector.close()
    for alone, halved in zip(*map(jax.tree.leaves, rollouts), strict=True):
        np.testing.assert_allclose(halved, alone, atol=1e-5)


def test_a_users_policy_may_keep_a_carry_that_is_not_by_copy_and_differentiate_twice(monkeypatch):
    class Counting(StochasticPolicy):
        def initial_carry(self, copies):
            return super().initial_carry(copies)._replace(exploration=np.float32(0))

        def act(self, carry, frame, noise, explore):
            usual = super().initial_carry(len(noise))
            _, actions, extras = super().act(usual, frame, noise, explore)
            mlp, x = self.network.torsos["agent"].torso.mlp, jax.numpy.ones(3)
            curve = jax.grad(jax.grad(lambda scale: (mlp(scale * x) ** 2).sum()))(1.0)
            return carry._replace(exploration=carry.exploration + curve), actions, extras

    class Own(PPOLearner):
        def new_policy(self, key):
            usual = super().new_policy(key)
            return Counting(usual.team, usual.preprocessor, usual.network)

        def update(self, state, *_):
            return state, {}

    monkeypatch.setitem(ALGORITHMS, "own", ALGORITHMS["ippo"]._replace(learner=Own))
    run = tiny_run("own", hosted("Counter"), {"run.workers": 2}, steps=100)
    assert (run.summary["status"], run.summary["kernels"]) == ("finished", "xla")

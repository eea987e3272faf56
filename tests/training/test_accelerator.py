"""What an accelerator gets. Its programs are lowered for CUDA, or run on the CPU in its place."""

import re

import jax
import numpy as np
import pytest
import tomli_w
from support import cli, logged, newest_checkpoint, probe, slow, tiny, tiny_run

import covey
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.learners import replay
from covey.learners.algorithms import find_algorithm
from covey.settings.text import flatten
from covey.studies.sweep.file import plan_trials, read_sweep
from covey.system import compiler, machine
from covey.training.trainer import MAY_VARY, Trainer


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    monkeypatch.setattr(machine, "memory", lambda: 80 * 2**30)


def plan_of(algorithm, env, settings=None, **more):
    return plan_run(algorithm, env, gather(None, settings, **more))


def for_cuda(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def stacked(tree, seeds):
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((seeds, *x.shape), x.dtype), tree)


def assert_close(ours, theirs):
    ours = newest_checkpoint(ours)
    for name, tensor in newest_checkpoint(theirs).items():  # sums may round otherwise
        np.testing.assert_allclose(ours[name], tensor, rtol=2e-3, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [("mappo", "simple_spread"), ("matd3", "simple_speaker_listener"), ("qmix", "3m")],
)
def test_the_default_program_for_eight_seeds_stays_on_the_card(algorithm, env, accelerator):
    trainer = Trainer(plan_of(algorithm, env))
    assert trainer.plan.run.num_envs >= 1024
    text = for_cuda(trainer.chunk, stacked(trainer.shapes, 8), np.int32(1))
    assert set(re.findall(r"custom_call @(\w+)", text)) <= {"cu_threefry2x32_ffi"}
    for unwanted in ("callback", "optimization_barrier", "stablehlo.case", "stablehlo.if"):
        assert unwanted not in text
    # Only the chunk's own loop, of whole iterations, runs to a count that isn't a constant.
    ends = re.findall(r"cond \{\n(.*?)\} do \{", text, re.DOTALL)
    assert sum("stablehlo.constant" not in end for end in ends) == 1
    assert not re.search(r'"stablehlo.scatter"[^\n]*unique_indices = false', text)


def test_the_replay_is_written_without_a_scatter(accelerator, monkeypatch):
    given, add = [], replay.add

    def note(*arguments):
        given.append(jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments))
        return add(*arguments)

    monkeypatch.setattr(replay, "add", note)
    Trainer(plan_of("iql", probe("Counter"), tiny("iql"))).trace()
    assert "scatter" not in for_cuda(jax.vmap(add), *stacked(given[0], 8))
    monkeypatch.setattr("jax.default_backend", lambda: "cpu")
    assert "scatter" in for_cuda(jax.vmap(add), *stacked(given[0], 8))


def test_the_defaults_are_widened_and_the_run_says_so(accelerator):
    plan = plan_of("maddpg", "simple_speaker_listener")
    expected = {"run.width": 32, "run.num_envs": 1024, "algo.batch_size": 4096, "steps": 12_800_000}
    expected |= {"algo.update_interval": 800, "algo.replay_size": 1_600_000}
    expected |= {"algo.actor_rate": 0.0011, "run.horizon": 12_800_000}
    assert expected.items() <= flatten(plan.config.model_dump()).items()
    (note,) = plan.notes
    assert all(words in note for words in ("accelerator", "run.num_envs=1024", "actor_rate=0.0011"))
    assert (
        plan_run("maddpg", "simple_speaker_listener", plan.config.model_dump()).config
        == plan.config
    )


@pytest.mark.parametrize(
    ("settings", "steps", "width"),
    [
        ({}, 400_000, 1),
        ({}, 4_000_000, 4),  # so that it makes no fewer updates than on a CPU
        ({"algo.batch_size": 64}, None, 1),
        ({"run.num_envs": 16}, None, 1),
        ({"run.width": 8}, 1000, 8),
        ({"algo.actor_rate": 0.002}, None, 32),
    ],
)
def test_the_width_gives_way_to_what_the_user_set(settings, steps, width, accelerator):
    plan = plan_of("maddpg", "simple_speaker_listener", settings, steps=steps)
    assert plan.run.width == width
    assert plan.run.num_envs == settings.get("run.num_envs", 32 * width)
    assert settings.items() <= flatten(plan.config.model_dump()).items()
    assert ("a CPU's sizes" in plan.notes[-1]) == (width == 1)


def test_the_width_and_the_replay_fit_a_small_card(accelerator, monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 2**29)
    plan = plan_of("qmix", "3m")
    assert 1 < plan.run.width < 32
    assert plan.config.algo["replay_size"] < 100_000 * plan.run.width // 2


def test_a_run_moves_to_an_accelerator_and_learns_the_same(monkeypatch):
    settings = {"run.horizon": 600}
    stayed = tiny_run("matd3", probe("Uneven"), settings, out="stayed")
    moved = tiny_run("matd3", probe("Uneven"), settings, steps=300, out="moved")
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    assert moved.resume(600, quiet=True).summary["kernels"] == "xla" != stayed.summary["kernels"]
    assert_close(moved.path, stayed.path)


def test_a_sweeps_trials_of_one_shape_share_a_program(accelerator, monkeypatch, tmp_path, capsys):
    traced, chunk = [], Trainer.iteration
    monkeypatch.setattr(Trainer, "iteration", lambda *a: traced.append(a[1].varied) or chunk(*a))
    grid = {"algo.learning_rate": [0.001, 0.03], "algo.entropy_bonus": [0.2]}
    sweep = {"algorithms": ["ippo"], "environments": ["simple"], "steps": 400, "seeds": 2}
    (tmp_path / "s.toml").write_text(
        tomli_w.dumps(sweep | {"settings": tiny("ippo"), "grid": grid})
    )
    broken = plan_trials(read_sweep(tmp_path / "s.toml"), tmp_path / "all")[0][0]
    broken.path.mkdir(parents=True)
    (broken.path / "config.toml").write_bytes(broken.config.to_toml())  # it has no first policy
    status, _, errors = cli(capsys, "sweep", "s.toml", "--out", "all")
    assert (status, "1 of 4 runs failed" in errors) == (1, True)
    assert [list(varied) for varied in traced] == [["learning_rate"]]

    runs = [covey.open(path) for path in sorted(tmp_path.glob("all/*/seed-1"))]
    (last,) = (run for run in runs if "0.03\n" in (run.path / "config.toml").read_text())
    settings = {key: values[-1] for key, values in grid.items()}
    alone = tiny_run("ippo", "simple", settings, steps=400, seed=1)
    assert_close(last.path, alone.path)
    scores = [float(logged(run.path)[-1]["eval/return/agent"]) for run in (last, alone)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-3)


@pytest.mark.parametrize(
    "algorithm", ["mappo", "maddpg", "qmix", *map(slow, ["happo", "masac", "qplex", "pqn"])]
)
def test_no_setting_that_trials_may_vary_is_built_into_their_program(algorithm):
    def traced(value):
        keys = MAY_VARY.intersection(find_algorithm(algorithm).settings.model_fields)
        settings = tiny(algorithm) | {f"algo.{key}": value for key in keys}
        trainer = Trainer(plan_of(algorithm, probe("Counter"), settings))
        state = trainer.shapes._replace(varied=dict.fromkeys(keys, np.float32(0.5)))
        return jax.jit(trainer.iteration).lower(state).as_text()

    assert traced(0.123) == traced(0.456)


def test_a_card_that_jax_cannot_use_is_named_unless_it_was_turned_off(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "NVIDIA_CARDS", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "nvidia0").touch()
    assert compiler.unused_card() == []  # the tests ask JAX for the CPU
    monkeypatch.setattr(type(jax.config), "values", {"jax_platforms": None})
    assert "cuda extra" in plan_of("mappo", "simple").notes[-1]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert compiler.unused_card() == []

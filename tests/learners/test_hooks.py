"""The hooks that replace a step of an algorithm, and the examples that use them."""

import ast

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    CLOCK,
    CONTEXT,
    ROOT,
    advance,
    cli,
    collect,
    flags,
    logged,
    probe,
    same,
    slow,
    start,
    tiny,
    tiny_run,
)

import covey
from covey import extend
from covey.config.plan import plan_run
from covey.learners.algorithms import ALGORITHMS, Algorithm

IDEAS = ROOT / "examples/variants"
ON_POLICY = "td_target", "advantage", "policy_loss", "value_loss"
OFF_POLICY = "td_target", "td_loss", "explore", "priority"
PRIORITISED = {"algo.priority_exponent": 1.0, "algo.warmup": 0, "algo.update_interval": 30}
MOSTLY_GREEDY = {"algo.network": "mlp", "algo.epsilon_start": 0.1}  # or every choice is as likely


def subclass(monkeypatch, parent, **methods):
    child = type("Child", (getattr(extend, parent),), methods)
    monkeypatch.setitem(ALGORITHMS, "child", Algorithm.of(child))
    return "child"


@pytest.mark.parametrize(
    ("parent", "hooks", "settings"),
    [
        ("MAPPO", ON_POLICY, {}),
        ("QMIX", OFF_POLICY, PRIORITISED | MOSTLY_GREEDY),
        ("DDPG", OFF_POLICY, PRIORITISED | {"env.continuous": True}),
        slow("HAPPO", ON_POLICY, {}),
        slow("MAT", ON_POLICY, {}),
        slow("MASAC", OFF_POLICY, PRIORITISED),
        slow("QPLEX", OFF_POLICY, PRIORITISED | MOSTLY_GREEDY),
        slow("PQN", OFF_POLICY[:3], MOSTLY_GREEDY),
    ],
)
def test_each_hook_changes_the_weights_and_through_super_changes_nothing(
    parent, hooks, settings, monkeypatch
):
    def passing_on(name):
        return lambda self, *given: getattr(super(type(self), self), name)(*given)

    def switched(name):
        """It distorts its result, if `state.extra` is its number."""

        def hook(self, *given):
            usual = passing_on(name)(self, *given)
            odd = usual[:, ::-1] if name == "explore" else usual * (1 + jnp.sin(99 * usual))
            return jnp.where(given[-1].extra == hooks.index(name), odd + 0.1, usual)

        return hook

    def trained(algorithm, numbers=(None,)):
        trainer, state = start(algorithm, probe("Uneven"), tiny(parent.lower(), **settings))
        for number in numbers:
            own = state.learners[0]._replace(extra=None if number is None else jnp.int32(number))
            fresh = copied(state._replace(learners=(own,)))
            yield advance(trainer, fresh, 3).learners[0].policy.network

    [usual] = trained(parent.lower())
    [passed_on] = trained(subclass(monkeypatch, parent, **{x: passing_on(x) for x in hooks}))
    assert same(usual, passed_on)

    methods = {x: switched(x) for x in hooks} | {"init_extra": lambda *_: -1}
    unchanged, *changed = trained(subclass(monkeypatch, parent, **methods), range(-1, len(hooks)))
    assert [name for name, x in zip(hooks, changed, strict=True) if same(x, unchanged)] == []


def copied(state):
    """An iteration uses up the arrays that it is given."""
    return jax.tree.map(jnp.copy, state)


def test_ppos_batch_holds_what_its_names_say(monkeypatch):
    def policy_loss(self, ratio, advantage, batch):
        """Each term is 0 if the batch is right, and the logged loss is their sum."""
        taken = batch.actions["agent"].discrete
        logits = jnp.where(batch.masks["agent"], batch.outputs["agent"], -1e9)
        chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), taken, -1)[..., 0]
        return (
            abs(chosen - batch.log_probabilities)
            + abs(jnp.exp(chosen - batch.old_log_probabilities) - ratio)
            + abs(advantage - batch.advantages)
            + abs(batch.progress - 0.25)
        )

    def advantage(self, returns, value, batch):
        """The actions and the masks line up, even in a decision that was held."""
        legal = jnp.take_along_axis(batch.masks["agent"], batch.actions["agent"].discrete, -1)
        return jnp.where(legal[..., 0], batch.rewards, jnp.nan)

    name = subclass(monkeypatch, "IPPO", policy_loss=policy_loss, advantage=advantage)
    trainer, state = start(name, probe("Uneven"), tiny("ippo", **{"run.rollout_length": 3}))
    update = jax.jit(trainer.learners[0].update)
    own, clock = state.learners[0], CLOCK._replace(progress=np.float32(0.25))
    play = trainer.collector.backend.program(trainer.collect)
    for _ in range(4):
        rollout_state, experience = play(state._replace(learners=(own,)))
        state = state._replace(rollout_state=rollout_state)
        own, figures = update(own, experience.rollout(0), [], clock, CONTEXT.key)
        assert figures["policy_loss"] == pytest.approx(0, abs=1e-4)


def test_exploring_draws_legal_choices_by_the_hooks_chances_with_a_new_key_each_step(monkeypatch):
    def explore(self, values, batch):
        coin = jax.random.bernoulli(batch.key)
        return jnp.broadcast_to(jnp.where(coin, jnp.array([1.0, 3, 0]), 1), values.shape)

    settings = {"algo.warmup": 0, "run.num_envs": 64, "run.rollout_length": 400}
    name = subclass(monkeypatch, "IQL", explore=explore)
    rollout = collect(*start(name, probe("Uneven"), tiny("iql", **settings))).rollout(0)
    taken, mask = rollout.actions["agent"].discrete[..., 0], rollout.frames.step.masks["agent"][:-1]
    for barred, expected in [(2, [3 / 8, 5 / 8, 0]), (0, [0, 3 / 4, 1 / 4])]:
        chosen = taken[rollout.acted & ~mask[..., barred]]
        np.testing.assert_allclose(
            np.bincount(chosen, minlength=3) / chosen.size, expected, atol=0.05
        )


def test_logits_in_place_of_chances_stop_the_run(monkeypatch):
    name = subclass(monkeypatch, "IQL", explore=lambda self, values, batch: 0 * values - 1)
    with pytest.raises(covey.RunError, match="must return probabilities"):
        tiny_run(name, probe("Counter"), {"algo.network": "mlp"})


def test_a_priority_that_nothing_reads_brings_a_warning(monkeypatch):
    name = subclass(monkeypatch, "IQL", priority=lambda self, error, batch: error.sum((0, 2)))
    with pytest.warns(UserWarning, match="changes nothing while algo.priority_exponent is 0"):
        plan_run(name, probe("Counter"), {})


@pytest.mark.parametrize("file", sorted(IDEAS.glob("*.py")), ids=lambda file: file.stem)
def test_an_example_is_short_and_public_and_trains_by_its_own_command(file, capsys, tmp_path):
    tree = ast.parse(source := file.read_text())
    modules = {getattr(node, "module", "") for node in ast.walk(tree)}
    assert {each for each in modules if each.startswith("covey")} == {"covey.extend"}
    assert len(source.splitlines()) < 40
    (line,) = (x for x in ast.get_docstring(tree).splitlines() if x.startswith("covey "))
    words = line.replace("examples/", f"{ROOT}/examples/").split()[1:-2]
    words[2] = probe("Uneven")  # it has masks and deaths, and is quick to compile
    settings = tiny("qmix", **{"algo.network": "mlp"}) if "QMIX" in source else tiny("mappo")
    status, _, errors = cli(capsys, *words, "--steps", 400, *flags(settings), "--out", "run")
    assert status == 0, errors
    assert np.isfinite(
        [float(x) for k, x in logged(tmp_path / "run")[-1].items() if "loss" in k]
    ).all()

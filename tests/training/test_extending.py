import jax
import jax.numpy as jnp
import pytest
from safetensors.numpy import load_file
from support import ROOT, hosted, logged, newest_checkpoint, probe, tiny_run

import covey
from covey import extend
from covey.config.plan import plan_run
from covey.learners.algorithms import ALGORITHMS, Algorithm
from covey.learners.parts import PARTS

EXAMPLES = ROOT / "examples"


class WeightedSum(extend.Mixer):
    weight: jax.Array

    def __init__(self, agents, state_size, width, key):
        self.weight = 0.01 * jax.random.normal(key, (state_size, agents + 1))

    def __call__(self, values, state):
        outputs = state @ self.weight
        return (jax.nn.softplus(outputs[..., 1:]) * values).sum(-1) + outputs[..., 0]


def test_a_registered_mixer_is_trained(monkeypatch):
    monkeypatch.setitem(PARTS["mixer"], "weighted", None)  # so that it is removed afterwards
    extend.register_mixer("weighted", WeightedSum)
    run = tiny_run("qmix", probe("TwoStep"), {"algo.mixer": "weighted", "algo.network": "mlp"})
    state = newest_checkpoint(run.path)
    trained, target = (state[f"learners/0/training/{x}mixer/weight"] for x in ("", "target/"))
    assert trained.shape == (5, 3)
    assert (trained != target).any()


@pytest.mark.slow
def test_the_example_compiled_environment_is_learnt():
    name, settings = f"jax:{EXAMPLES}/compiled_env.py:make_env", {"run.evaluations": 1}
    run = covey.train("mappo", name, steps="100k", settings=settings, quiet=True)
    figures = run.evaluate(256)
    assert figures["return"]["carrier_0"] > -0.7  # a constant share earns -2.5
    assert figures["metrics"]["last_miss"] < 0.07


def test_the_example_scenario_trains_and_renders():
    run = tiny_run("ippo", f"jax:{EXAMPLES}/scenario.py:Gather", {"env.N": 2})
    assert run.policy.agents == ("bird_0", "bird_1")
    assert run.render(episodes=1).stat().st_size > 1000


def test_a_compiled_environment_that_breaks_its_spec_is_told_where():
    with pytest.raises(covey.InputError, match=r"float32\[1, 4\] for features.agent.*\[1, 1\]"):
        tiny_run("ippo", probe("Misshapen"))


class LinearNetwork(extend.Network):
    weights: dict

    def __init__(self, blueprint, key):
        sizes = blueprint.inputs.items()
        self.weights = {name: jnp.zeros((n, blueprint.outputs[name])) for name, n in sizes}

    def __call__(self, carry, inputs):
        return carry, {name: x @ self.weights[name] for name, x in inputs.features.items()}


def test_a_network_of_ones_own_trains_and_must_be_registered_to_load():
    extend.register_network("linear", LinearNetwork)
    try:
        run = tiny_run("mappo", "simple", {"algo.network": "linear"})
        assert load_file(run.path / "policy.safetensors")["0/network/weights/agent"].any()
        assert run.evaluate(2)["episodes"] == 2
    finally:
        del PARTS["network"]["linear"], PARTS["critic"]["linear"]
    with pytest.raises(covey.InputError, match="register that part first"):
        covey.load(run.path)
    with pytest.raises(covey.InputError, match="covey's own"):
        extend.register_network("mlp", LinearNetwork)


class Stubborn(extend.TeamPolicy):
    choice: jax.Array
    noise_size = 0

    def act(self, carry, frame, noise, explore):
        discrete = jnp.full((len(noise), self.team.size, 1), self.choice)
        return carry, {"agent": extend.Action(discrete, jnp.zeros((*discrete.shape[:2], 0)))}, ()


class StubbornSettings(extend.Settings):
    choice: int = 0


class StubbornLearner(extend.Learner):
    def new_policy(self, key):
        return Stubborn(self.team, jnp.int32(0))

    def init(self, policy, example, key):
        return policy

    def policy(self, state):
        return state

    def update(self, state, rollout, peers, clock, key):
        return Stubborn(self.team, jnp.int32(self.settings.choice)), {"seen": rollout.steps}


def test_a_learner_of_ones_own():
    extend.register_algorithm("stubborn", StubbornLearner, StubbornSettings)
    try:
        run = covey.train(
            "stubborn", probe("TwoStep"), steps=2000, settings={"algo.choice": 1}, quiet=True
        )
        assert covey.open(f"{run.path}@0").evaluate(1)["return"]["agent_0"] == 7
        assert run.evaluate(1)["return"]["agent_0"] == 8
        assert float(logged(run.path)[-1]["learn/agent/seen"]) > 1000
        for built_in in ("simple_spread", "simple_adversary", "3m"):  # whose presets it lacks
            assert plan_run("stubborn", built_in, {}).config.algo == {"choice": 0}
        with pytest.raises(covey.InputError, match=r"while it waits.*Use ippo"):
            plan_run("stubborn", hosted("Nim"), {})
    finally:
        del ALGORITHMS["stubborn"]


@pytest.mark.parametrize("name", ["happo", "entity", "vdn"])
def test_none_of_coveys_names_can_be_taken(name):
    for register in extend.register_algorithm, extend.register_network, extend.register_mixer:
        with pytest.raises(covey.InputError, match="covey's own"):
            register(name, StubbornLearner)


class Watchful(Stubborn):
    def act(self, carry, frame, noise, explore):
        assert frame.step.features["agent"].shape[-1] == self.team.groups[0].observation_size
        return super().act(carry, frame, noise, explore)


class WatchfulLearner(StubbornLearner):
    def new_policy(self, key):
        return Watchful(self.team, jnp.int32(0))

    def update(self, state, rollout, peers, clock, key):
        step, _, _ = rollout.frames
        return state, {"brightest": step.features["agent"].max()}


@pytest.mark.filterwarnings("ignore:.*image")
def test_a_learner_of_ones_own_is_given_whole_flat_observations(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "watchful", Algorithm(WatchfulLearner, StubbornSettings))
    settings = {"run.workers": 0, "run.num_envs": 2, "run.eval_episodes": 1}
    run = covey.train("watchful", hosted("Picture"), steps=50, settings=settings, quiet=True)
    assert float(logged(run.path)[-1]["learn/agent/brightest"]) == 191 + 4

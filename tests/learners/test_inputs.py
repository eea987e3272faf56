"""Learning from images, and from numbers in awkward units."""

import json
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
from foreign_envs import Units
from support import foreign, play, probe, slow, train_seeds

import covey
from covey.interop.onnx.model import export
from covey.learners.teams import StoredPolicy
from covey.nn.encoders import Convolution
from covey.play.policy import Policy

PPO = {"algo.learning_rate": 0.003, "run.rollout_length": 4, "algo.epochs": 2}


def stored_policies(*arguments):
    for trainer, state, _ in train_seeds(*arguments):
        yield StoredPolicy(trainer.plan.teams, trainer.policies(state), 0)


def exported_actions(stored, all_observations):
    export(stored, path := Path("team.onnx"))
    model = onnxruntime.InferenceSession(path)
    ports = json.loads(model.get_modelmeta().custom_metadata_map["inputs"])
    for observations in all_observations:
        given = {f"{agent}.observation": x.ravel() for agent, x in observations.items()}
        names = [f"{agent}.action" for agent in observations]
        given["memory"] = np.zeros(ports["memory"]["shape"])
        actions = model.run(names, {k: x.astype(ports[k]["dtype"]) for k, x in given.items()})
        yield dict(zip(observations, actions, strict=True))


@pytest.mark.parametrize(("kernel", "overlaps"), [(3, True), (4, False)])
def test_a_convolution_is_xlas_own(kernel, overlaps):
    layer = Convolution(2, 5, kernel, overlaps, jax.random.key(0))
    x = np.random.default_rng(0).normal(size=(3, 8, 10, 2)).astype("f")
    expected = jax.lax.conv_general_dilated(
        x,
        layer.linear.weight.reshape(kernel, kernel, 2, 5),
        window_strides=(1, 1) if overlaps else (4, 4),
        padding="VALID" if overlaps else [(0, 0), (0, 2)],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    np.testing.assert_allclose(jax.jit(Convolution.__call__)(layer, x), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "steps", "settings"),
    [
        ("mappo", 1000, PPO | {"algo.image_size": 8}),
        slow("mappo", 3000, PPO),
        slow("maddpg", 12_000, {"algo.batch_size": 32, "algo.shared_critic": True}),
        slow("qmix", 8000, {"algo.network": "mlp", "algo.window": 1, "algo.learning_rate": 0.002}),
    ],
)
def test_a_goal_in_a_picture_is_found_by_the_policy_and_its_export(algorithm, steps, settings):
    env = covey.make(probe("Goal"))
    for stored in stored_policies(algorithm, probe("Goal"), steps, settings):
        policy = Policy(stored)
        assert play(policy, env, 100).mean() > 0.9
    pictures = [env.reset(seed=seed)[0] for seed in range(20)]
    for seen, exported in zip(pictures, exported_actions(stored, pictures), strict=True):
        policy.reset()
        assert exported == policy.act(seen)


@pytest.mark.parametrize("algorithm", [slow("ippo"), "ddpg"])
def test_the_units_of_observations_and_rewards_do_not_matter(algorithm):
    settings = {"run.workers": 0, "run.num_envs": 16, "run.rollout_length": 8}
    named = [dict.fromkeys(Units.possible_agents, bit) for bit in (0, 1)]
    for stored in stored_policies(algorithm, foreign("Units"), 1500, settings):
        assert [Policy(stored).act(Units.show(bit)) for bit in (0, 1)] == named
    assert list(exported_actions(stored, map(Units.show, (0, 1)))) == named

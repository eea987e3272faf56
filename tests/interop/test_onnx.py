import json
import subprocess
import sys

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from support import ROOT, cli, hosted, lively, play, probe, slow

import covey
from covey.envs.parallel import to_gymnasium
from covey.interop.onnx.graph import OPSET, Graph, Value
from covey.interop.onnx.model import export
from covey.play.policy import Policy
from covey.spaces.kinds import read
from covey.spaces.observations import without_mask

CONTINUOUS = {"env.continuous_actions": True}
NEAR = {"algo.neighbours": 1}


def leaves(name, action):
    if not isinstance(action, dict | tuple):
        return {name: action}
    parts = action.items() if isinstance(action, dict) else enumerate(action)
    return {k: x for key, part in parts for k, x in leaves(f"{name}.{key}", part).items()}


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("maddpg", "simple_reference", {"algo.history": 2}),
        ("maddpg", "simple_reference", CONTINUOUS | {"env.discrete_messages": True}),
        ("mappo", "simple_tag", CONTINUOUS | {"algo.network": "gru", "algo.see_last_action": True}),
        ("ippo", "simple_spread", CONTINUOUS | NEAR | {"algo.network": "gat"}),
        ("vdn", "simple_spread", NEAR | {"algo.network": "gat", "algo.recurrent": True}),
        ("iql", "simple_spread", NEAR | {"algo.network": "gcn", "algo.position_slice": [2, 4]}),
        ("ippo", "simple_spread", CONTINUOUS | {"env.N": 5, "algo.nearest": 3}),
        ("masac", probe("Mixed"), {}),
        ("mat", "simple_speaker_listener", {"algo.blocks": 2}),
        ("sable", hosted("Dozen"), {"algo.attention_heads": 2}),
        slow("mat", "3m", {}),
        slow("sable", "simple_spread", CONTINUOUS),
        ("pqn", "simple_speaker_listener", {"algo.network": "gru"}),
        slow("isac", "3m", {}),
        slow("happo", "simple_tag", {}),
        slow("qplex", "3m", {}),
        ("qmix", "3m", {"algo.share_parameters": False}),
        ("qmix", "terran_5_vs_5", {"algo.network": "entity", "algo.recurrent": True}),
        ("ddpg", "simple_push", {"algo.ensemble": 2, "algo.see_all": True}),
        ("mappo", hosted("Dozen"), {"algo.distribution": "gaussian", "algo.network": "gru"}),
        (
            "ippo",
            hosted("SteeredPicture"),
            {"algo.image_size": 5, "algo.history": 2, "algo.see_all": True},
        ),
    ],
)
def test_an_exported_policy_acts_as_the_loaded_one(algorithm, env, settings, tmp_path):
    plan, stored = lively(algorithm, env, settings)
    export(stored, tmp_path / "team.onnx")
    model, policy = onnxruntime.InferenceSession(tmp_path / "team.onnx"), Policy(stored)
    described = {key: json.loads(x) for key, x in model.get_modelmeta().custom_metadata_map.items()}
    ports, env, seen = described["inputs"], plan.source.recipe.make(), set()
    assert ("noise" in ports) == ("algo.ensemble" in settings)
    assert bool(described["central"]) == (algorithm in ("mat", "sable"))
    for episode in range(2):
        observations, infos = env.reset(seed=episode)
        policy.reset(seed=episode)
        random, memory = np.random.default_rng(episode), np.zeros(ports["memory"]["shape"])
        while env.agents:
            given = {name: np.zeros(port["shape"]) for name, port in ports.items()}
            given |= {"memory": memory, "noise": random.random(np.shape(given.get("noise")), "f")}
            for agent in env.agents:
                sight = observations[agent]
                space = to_gymnasium(without_mask(read(env.observation_space(agent))))
                given |= leaves(f"{agent}.observation", sight)  # a Dict's parts go by name
                offered = infos.get(agent, {}) | (sight if isinstance(sight, dict) else {})
                offered |= {"observation": spaces.flatten(space, sight), "present": True}
                given.pop(f"{agent}.action_mask", None)
                given |= {f"{agent}.{key}": value for key, value in offered.items()}
            given = {k: np.asarray(x, ports[k]["dtype"]) for k, x in given.items() if k in ports}
            names = list(described["outputs"])
            found = dict(zip(names, model.run(names, given), strict=True))
            actions = policy.act({agent: observations[agent] for agent in env.agents}, infos)
            for agent, action in actions.items():
                for name, value in leaves(f"{agent}.action", action).items():
                    np.testing.assert_allclose(found[name], value, atol=2e-4, err_msg=name)
                    assert found[name].shape == np.shape(value)
                    seen.add(found[name].tobytes())
            memory, (observations, _, _, _, infos) = found["next_memory"], env.step(actions)
    assert len(seen) > 1


def test_the_example_plays_mpe2_without_jax_or_covey(spread_run, capsys):
    from mpe2 import simple_spread_v4

    assert cli(capsys, "export", spread_run.path, "--out", "team.onnx")[0] == 0
    code = "import runpy, sys; sys.modules.update(jax=None, covey=None); sys.argv.pop(0); "
    code += "runpy.run_path(sys.argv[0])"
    command = [sys.executable, "-c", code, ROOT / "examples/play_onnx.py", "team.onnx"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "agent_0.present" not in ended.stderr  # onnxruntime has no remark on optional inputs
    expected = play(covey.load(spread_run.path), simple_spread_v4.parallel_env(), 1)[0, 0]
    assert ended.stdout.endswith(f"{expected:.2f}\n")
    assert cli(capsys, "export", spread_run.path, "--out", "team.txt")[0] == 2


def test_an_exported_player_keeps_its_memory_while_it_waits(tmp_path):
    plan, stored = lively("ippo", hosted("Nim"), {"algo.network": "gru", "algo.history": 2})
    export(stored, tmp_path / "team.onnx")
    model, policy = onnxruntime.InferenceSession(tmp_path / "team.onnx"), Policy(stored)
    (size,) = next(port.shape for port in model.get_inputs() if port.name == "memory")
    agents, memory, random = plan.teams.spec.agents, np.zeros(size, "f"), np.random.default_rng(0)
    chosen = set()
    for mover, stones in zip(random.choice(agents, 40), random.integers(2, 9, 40), strict=True):
        given = {f"{agent}.observation": np.eye(9, dtype="f")[stones] for agent in agents}
        given |= {f"{agent}.waiting": np.array(agent != mover) for agent in agents}
        memory, action = model.run(["next_memory", f"{mover}.action"], given | {"memory": memory})
        assert policy.act({mover: {"stones": stones, "action_mask": [1, 1]}}) == {mover: action}
        chosen.add(int(action))
    assert chosen == {0, 1}


class Parts(gymnasium.Env):
    observation_space = spaces.Dict(
        [
            ("z", spaces.Discrete(3, start=-1)),
            ("a", spaces.MultiDiscrete([2, 3])),
            ("m", spaces.Box(0, 1, (2, 2))),
        ]
    )
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0, True, False, {}


def test_a_dicts_parts_are_inputs_by_name(tmp_path):
    _, stored = lively("ippo", Parts, {"run.workers": 0})
    export(stored, tmp_path / "team.onnx")
    model, policy = onnxruntime.InferenceSession(tmp_path / "team.onnx"), Policy(stored)
    (size,) = next(port.shape for port in model.get_inputs() if port.name == "memory")
    for seen in (Parts.observation_space.sample() for _ in range(10)):
        given = {f"agent_0.observation.{key}": np.asarray(x) for key, x in seen.items()}
        (action,) = model.run(["agent_0.action"], given | {"memory": np.zeros(size, "f")})
        np.testing.assert_allclose(action, policy.act({"agent_0": seen})["agent_0"], atol=1e-4)


@pytest.mark.parametrize("function", [jax.lax.round, jnp.round])
def test_halves_are_rounded_by_the_same_rule(function):
    x, graph = np.float32([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2.6]), Graph()
    graph.cast(graph.run(jax.make_jaxpr(function)(x), [Value("x")])[0], np.float32, "y")
    ports = [[onnx.helper.make_tensor_value_info(name, 1, x.shape)] for name in "xy"]
    made = onnx.helper.make_graph(graph.nodes, "round", *ports, graph.constants)
    model = onnx.helper.make_model(
        made, opset_imports=[onnx.helper.make_opsetid("", OPSET)], ir_version=9
    )
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert y.tolist() == function(x).tolist()

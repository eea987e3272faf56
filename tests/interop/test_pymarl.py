from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import cli

import covey


def agent(inputs=30 + 9 + 3, actions=9, width=16):
    shapes = {"fc1.weight": (width, inputs), "fc2.weight": (actions, width)}
    shapes |= {"fc1.bias": (width,), "fc2.bias": (actions,)}
    for source in ("ih", "hh"):
        shapes |= {f"rnn.weight_{source}": (3 * width, width), f"rnn.bias_{source}": (3 * width,)}
    random = np.random.default_rng(0)
    return {name: np.float32(random.normal(0, 0.5, shape)) for name, shape in shapes.items()}


def without_gru(weights):
    kept = {name: x for name, x in weights.items() if not name.startswith("rnn")}
    return kept | {"rnn.weight": weights["rnn.weight_ih"][:16], "rnn.bias": weights["fc1.bias"]}


def pymarl(w, x, memory):
    x = np.maximum(x @ w["fc1.weight"].T + w["fc1.bias"], 0)
    if "rnn.weight" in w:
        x = np.maximum(x @ w["rnn.weight"].T + w["rnn.bias"], 0)
        return x @ w["fc2.weight"].T + w["fc2.bias"], memory
    i = np.split(x @ w["rnn.weight_ih"].T + w["rnn.bias_ih"], 3, -1)
    h = np.split(memory @ w["rnn.weight_hh"].T + w["rnn.bias_hh"], 3, -1)
    reset, update = (1 / (1 + np.exp(-i[k] - h[k])) for k in (0, 1))
    memory = (1 - update) * np.tanh(i[2] + reset * h[2]) + update * memory
    return memory @ w["fc2.weight"].T + w["fc2.bias"], memory


@pytest.mark.parametrize("weights", [agent(), without_gru(agent())], ids=["gru", "mlp"])
def test_an_imported_agent_acts_as_pymarls_does(weights, capsys):
    save_file(weights, "agent.safetensors")
    assert cli(capsys, "import", "agent.safetensors", "3m", "--out", "run")[0] == 0
    policy, env, chosen = covey.load("run"), covey.make("3m"), set()
    observations, infos = env.reset(seed=0)
    memory, last = np.zeros((3, 16)), np.zeros((3, 9))
    while env.agents:
        x = np.hstack([list(observations.values()), last, np.eye(3)])
        values, memory = pymarl(weights, x, memory)
        expected = np.where([i["action_mask"] for i in infos.values()], values, -np.inf).argmax(1)
        actions = policy.act(observations, infos)
        assert list(actions.values()) == expected.tolist()
        last, chosen = np.eye(9)[expected], chosen | set(expected)
        observations, _, _, _, infos = env.step(actions)
    assert len(chosen) > 2
    assert "win_rate" in covey.open("run").evaluate(4)["metrics"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (agent(80 + 14 + 8, 14), "They fit: 8m."),
        (agent(7, 3), "none of SMAC's maps"),
        (agent() | {"fc1.bias": np.zeros(3, np.float32)}, "don't fit one another"),
        ({"other": np.zeros(3)}, "isn't a PyMARL recurrent agent"),
        (b"text", "can't be read"),
        (b"PK\x03\x04", "torch isn't installed|isn't a state dictionary"),
    ],
)
def test_wrong_weights_are_refused(content, message, tmp_path):
    from covey.interop.pymarl import import_agent

    path = tmp_path / "weights"
    path.write_bytes(content) if isinstance(content, bytes) else save_file(content, path)
    with pytest.raises(covey.InputError, match=message):
        import_agent(path, "3m", "run", {})
    assert not (tmp_path / "run").exists()


def test_with_as_many_agents_as_actions_it_asks_what_the_agent_reads(capsys):
    save_file(agent(30 + 5, 5), "agent.safetensors")
    words = ["import", "agent.safetensors", "simple_spread", "--set", "env.N=5", "--out", "run"]
    status, _, message = cli(capsys, *words)
    assert (status, "--set algo.see_number=true" in message) == (2, True)
    assert cli(capsys, *words, "--set", "algo.see_number=true")[0] == 0
    config = Path("run/config.toml").read_text()
    assert "see_number = true\nsee_last_action = false" in config

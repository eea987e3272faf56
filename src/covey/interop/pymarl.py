"""`covey import`: a run from the weights of PyMARL's or EPyMARL's agent."""

from collections.abc import Mapping
from contextlib import closing
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from covey.config.plan import plan_run
from covey.config.request import settings_table
from covey.envs.battle.data import BATTLES
from covey.envs.source import open_source
from covey.errors import InputError, unknown
from covey.store.folder import Place, RunFolder
from covey.system.trees import Tensors, by_name, from_tensors
from covey.training.launch import write_start
from covey.training.recorder import History, Recorder
from covey.types import EnvSpec

# Where each of PyTorch's tensors goes in the agent's torso, with a GRU and with EPyMARL's default.
RECURRENT = {
    "fc1.weight": "mlp/layers/0/weight",
    "fc1.bias": "mlp/layers/0/bias",
    "rnn.weight_ih": "gru/from_input/weight",
    "rnn.bias_ih": "gru/from_input/bias",
    "rnn.weight_hh": "gru/from_memory/weight",
    "rnn.bias_hh": "gru/from_memory/bias",
    "fc2.weight": "head/weight",
    "fc2.bias": "head/bias",
}
FEED_FORWARD = {
    f"{layer}.{part}": f"mlp/layers/{i}/{part}"
    for i, layer in enumerate(["fc1", "rnn", "fc2"])
    for part in ("weight", "bias")
}
EXTRA_INPUTS = ("see_last_action", "see_number")  # PyMARL's obs_last_action and obs_agent_id


def import_agent(weights: Path, env: str, out: Place, settings: Mapping[str, Any]) -> RunFolder:
    folder, given = RunFolder(out), settings_table(settings, ("env", "algo"))
    for key in given.get("algo", {}).keys() - set(EXTRA_INPUTS):
        raise unknown("setting", key, EXTRA_INPUTS, "algo.")
    folder.refuse_if_taken()
    tensors = _read(weights)
    places = RECURRENT if tensors.keys() == RECURRENT.keys() else FEED_FORWARD
    (width, inputs), (actions, last) = tensors["fc1.weight"].shape, tensors["fc2.weight"].shape
    spec, told = open_source(env, given.get("env", {})).spec, given.get("algo", {})
    ways = [way for way in _extra_inputs(spec, inputs, actions) if way | told == way]
    if not ways:
        fitting = [n for n in BATTLES if _extra_inputs(open_source(n, {}).spec, inputs, actions)]
        raise InputError(
            f"{weights} has {inputs} inputs and {actions} actions, which don't fit {env}"
            + (" with those algo.* settings. " if told else ". ")
            + (f"They fit: {', '.join(fitting)}." if fitting else "They fit none of SMAC's maps.")
        )
    if len(ways) > 1:
        raise InputError(
            f"{env} has as many agents as actions, so {weights} doesn't show what the agent reads "
            "after its observation. Add --set algo.see_last_action=true if it was trained with "
            "obs_last_action, or --set algo.see_number=true for obs_agent_id."
        )
    network = {"network": "gru" if places is RECURRENT else "mlp", "hidden": [width, last]}
    off = dict.fromkeys(("normalise_observations", "layer_norm", "dueling"), False)
    plain = off | {"warmup": 0, "history": 1, "nearest": 0}
    plan = plan_run("qmix", env, given | {"algo": network | plain | ways[0]})

    untrained = jax.jit(plan.teams.new_policies)(np.uint32(0))
    torso = f"0/network/torsos/{spec.groups[0].name}/torso/"
    taken = {torso + places[name]: np.ascontiguousarray(x.T) for name, x in tensors.items()}
    try:
        policies = from_tensors(untrained, by_name(untrained) | taken)
    except ValueError as error:
        raise InputError(f"The layers in {weights} don't fit one another: {error}.") from None
    with folder.writing():
        write_start(folder, plan, policies)
        with closing(Recorder(folder, plan, History(), policies)) as recorder:
            recorder.write_summary("imported")
    return folder


def _extra_inputs(spec: EnvSpec, inputs: int, actions: int) -> list[dict[str, bool]]:
    """Returns each choice of inputs after the observation that makes the sizes fit."""
    group, *others = spec.groups
    if others or group.action.heads != (actions,) or group.action.continuous:
        return []
    return [
        dict(zip(EXTRA_INPUTS, (last_action, number), strict=True))
        for last_action, number in product([True, False], {False, group.size > 1})
        if inputs == group.observation_size + actions * last_action + group.size * number
    ]


def _read(path: Path) -> Tensors:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    try:
        tensors = load(content)
    except (SafetensorError, KeyError, TypeError) as error:
        if not content.startswith((b"PK", b"\x80")):  # a zip file or a pickle, as PyTorch writes
            raise InputError(f"{path} can't be read as safetensors or PyTorch: {error}.") from None
        tensors = _read_torch(path)
    if tensors.keys() not in (RECURRENT.keys(), FEED_FORWARD.keys()):
        raise InputError(
            f"{path} isn't a PyMARL recurrent agent, whose tensors are {', '.join(RECURRENT)}, "
            "nor EPyMARL's without a GRU. "
            f"It has {', '.join(list(tensors)[: len(RECURRENT)]) or 'none'}."
        )
    for name, tensor in tensors.items():
        if tensor.ndim != 1 + ("weight" in name) or not np.isfinite(tensor).all():
            raise InputError(f"In {path}, {name} has the wrong number of axes, or isn't finite.")
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def _read_torch(path: Path) -> Tensors:
    if not find_spec("torch"):
        raise InputError(
            f"{path} is a PyTorch file, and torch isn't installed. "
            "Run `pip install torch`, or convert the file to safetensors."
        )
    import torch

    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return {str(name): tensor.detach().float().numpy() for name, tensor in state.items()}
    except Exception as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"{path} isn't a state dictionary of tensors alone: {reason}.") from None

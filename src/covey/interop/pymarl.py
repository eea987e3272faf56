"""`covey import`: a run from the weights of a PyMARL-style recurrent agent."""

from collections.abc import Mapping
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from covey.config.plan import plan_run, settings_table
from covey.envs.battle.data import MAPS
from covey.envs.source import open_source
from covey.errors import InputError
from covey.store.folder import Place, RunFolder
from covey.store.tensors import Tensors, by_name, from_tensors
from covey.training.launch import write_start
from covey.training.recorder import History, Recorder
from covey.types import EnvSpec

# Where each of PyTorch's tensors goes in the agent's torso.
PLACES = {
    "fc1.weight": "mlp/layers/0/weight",
    "fc1.bias": "mlp/layers/0/bias",
    "rnn.weight_ih": "gru/from_input/weight",
    "rnn.bias_ih": "gru/from_input/bias",
    "rnn.weight_hh": "gru/from_memory/weight",
    "rnn.bias_hh": "gru/from_memory/bias",
    "fc2.weight": "head/weight",
    "fc2.bias": "head/bias",
}


def import_agent(weights: Path, env: str, out: Place, settings: Mapping[str, Any]) -> RunFolder:
    folder, given = RunFolder(out), settings_table(settings, ("env",))
    folder.refuse_if_taken()
    tensors = _read(weights)
    (width, inputs), actions = tensors["fc1.weight"].shape, len(tensors["fc2.weight"])
    spec = open_source(env, given.get("env", {})).spec
    if not (seen := _extra_inputs(spec, inputs, actions)):
        fitting = [n for n in MAPS if _extra_inputs(open_source(n, {}).spec, inputs, actions)]
        raise InputError(
            f"{weights} has {inputs} inputs and {actions} actions, which don't fit {env}. "
            + (f"They fit: {', '.join(fitting)}." if fitting else "They fit none of SMAC's maps.")
        )
    network = {"network": "gru", "hidden": [width, len(tensors["rnn.bias_hh"]) // 3], "history": 1}
    plain = {"normalise_observations": False, "dueling": False, "warmup": 0}
    plan = plan_run("qmix", env, given | {"algo": network | plain | seen})

    untrained = jax.jit(plan.teams.new_policies)(np.uint32(0))
    torso = f"0/network/torsos/{spec.groups[0].name}/torso/"
    taken = {torso + PLACES[name]: np.ascontiguousarray(x.T) for name, x in tensors.items()}
    try:
        policies = from_tensors(untrained, by_name(untrained) | taken)
    except ValueError as error:
        raise InputError(f"The layers in {weights} don't fit one another: {error}.") from None
    with folder.writing():
        write_start(folder, plan, policies)
        with closing(Recorder(folder, plan, History(), policies)) as recorder:
            recorder.write_summary("imported")
    return folder


def _extra_inputs(spec: EnvSpec, inputs: int, actions: int) -> dict[str, bool]:
    """What the agent reads after its observation, or nothing if no choice makes the sizes fit."""
    group, *others = spec.groups
    if others or group.action.heads != (actions,) or group.action.continuous:
        return {}
    for last_action, number in [(True, True), (True, False), (False, True), (False, False)]:
        numbers = group.size * (number and group.size > 1)
        if inputs == group.observation_size + actions * last_action + numbers:
            return {"see_last_action": last_action, "see_number": number}
    return {}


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
    if set(tensors) != set(PLACES):
        raise InputError(
            f"{path} isn't a PyMARL recurrent agent, whose tensors are {', '.join(PLACES)}. "
            f"It has {', '.join(list(tensors)[: len(PLACES)]) or 'none'}."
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

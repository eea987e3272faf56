"""The greedy policy as one function of named arrays, and the ONNX file that holds it."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.interpreters.partial_eval import dce_jaxpr
from onnx import checker, helper

import covey
from covey.interop.onnx.graph import OPSET, Graph, Value
from covey.learners.teams import StoredPolicy
from covey.nn.heads import one_hot
from covey.nn.kernels.library import XLA, using
from covey.play.stepper import Memory, noise_size, respond, ruled_agents
from covey.spaces import kinds
from covey.spaces.actions import heads_of
from covey.spaces.agents import AgentCodec
from covey.spaces.images import split_flat
from covey.spaces.kinds import flat_size, parts_of
from covey.spaces.observations import without_mask
from covey.spaces.text import from_text
from covey.store.files import write_bytes
from covey.types import Action, Group

FORMAT = 4  # of the model's inputs, outputs and metadata
IR_VERSION = 9  # the first that has this opset, so that older runtimes can read the file
Arrays = dict[str, Any]


class Port(NamedTuple):
    """An input or an output of the model."""

    example: np.ndarray
    meaning: str
    optional: bool = False  # the example is then its default

    def value_info(self, name: str) -> Any:
        dtype = helper.np_dtype_to_tensor_dtype(self.example.dtype)
        kind = helper.make_tensor_type_proto(dtype, self.example.shape)
        if self.optional:  # an initialiser would do as a default, but onnxruntime warns of each
            kind = helper.make_optional_type_proto(kind)
        return helper.make_value_info(name, kind, self.meaning)

    def metadata(self) -> dict[str, Any]:
        example = self.example
        return {"dtype": example.dtype.name, "shape": example.shape, "meaning": self.meaning}


class Exported:
    """One step of the greedy policy, as a function from named arrays to named arrays."""

    def __init__(self, policy: StoredPolicy) -> None:
        self.policies, self.spec = jax.device_put(policy.policies), policy.teams.spec
        self.codec = AgentCodec(self.spec)
        self._start = Memory.blank(self.policies, self.spec, 1)
        self.meanings = {"next_memory": "Pass it as memory at the episode's next step."}

    def inputs(self) -> dict[str, Port]:
        inputs, f32 = {}, np.float32
        placed = {a for team in self.policies if team.needs_positions for a in team.team.agents}
        for g in self.spec.groups:
            space = without_mask(from_text(g.observation_space))
            for agent in g.agents:
                seen = f"{space}, flat as gymnasium.spaces.flatten makes it."
                inputs[f"{agent}.observation"] = Port(np.zeros(g.observation_size, f32), seen)
                here = "False while the agent is out of the episode."
                inputs[f"{agent}.present"] = Port(np.array(True), here, True)
                if not self.spec.all_act:
                    waits = "True while the agent is in the episode, but it isn't its turn to act."
                    inputs[f"{agent}.waiting"] = Port(np.array(False), waits, True)
                if g.action.heads:
                    legal = f"True for each legal choice of heads of sizes {list(g.action.heads)}."
                    all_legal = np.ones(g.action.choices, bool)
                    inputs[f"{agent}.action_mask"] = Port(all_legal, legal, True)
                if agent in placed:
                    position = np.zeros(self.spec.position_size, f32)
                    inputs[f"{agent}.position"] = Port(position, "As in infos[agent]['position'].")
        memory = "Zeros at an episode's first step, and then the last next_memory."
        noise = (
            "Uniform in [0, 1), new at each step: it draws an ensemble's member, or random play."
        )
        return inputs | {
            "memory": Port(np.zeros(len(_pack(self._start)), f32), memory),
            "noise": Port(np.zeros(noise_size(self.policies), f32), noise),
        }

    def __call__(self, given: Arrays) -> Arrays:
        spec = self.spec

        def stack(agents: tuple[str, ...], part: str, missing: Any = None) -> Array:
            return jnp.stack([given.get(f"{agent}.{part}", missing) for agent in agents])[None]

        present, waiting = stack(spec.agents, "present"), stack(spec.agents, "waiting", False)
        parts = {
            g.name: split_flat(stack(g.agents, "observation"), spec.images_in(g))
            for g in spec.groups
        }
        step = self.codec.blank_step(1)._replace(
            features={name: vector for name, (vector, _) in parts.items()},
            masks={g.name: stack(g.agents, "action_mask") for g in spec.groups if g.action.heads},
            position=stack(spec.agents, "position", np.zeros(spec.position_size, np.float32)),
            present=present & ~waiting,
            acting=present & ~waiting,
            waiting=None if spec.all_act else waiting,
            images={name: images for name, (_, images) in parts.items() if images},
        )
        memory, noise = _unpack(given["memory"], self._start), given["noise"][None]
        memory, actions = respond(self.policies, memory, step, noise, False, spec)
        outputs = {"next_memory": _pack(memory)}
        ruled = ruled_agents(self.policies)
        for group in spec.groups:
            for row, agent in ((i, x) for i, x in enumerate(group.agents) if x not in ruled):
                own = Action(*(part[0, row] for part in actions[group.name]))
                for name, space, value in _in_space(f"{agent}.action", group, own):
                    outputs[name], self.meanings[name] = value, f"An action in {space}."
        return outputs


def export(policy: StoredPolicy, path: Path) -> None:
    exported = Exported(policy)
    inputs, graph = dict(sorted(exported.inputs().items())), Graph()
    traced, shapes = _trace(exported, {name: each.example for name, each in inputs.items()})
    given = {name: Value(name) if x.example.size else x.example for name, x in inputs.items()}
    given |= {name: graph.or_default(name, x.example) for name, x in inputs.items() if x.optional}
    always = {"memory"}  # inputs that the model takes even if it never reads them
    for group in exported.spec.groups:
        origin = exported.spec.origin_of(group)
        for name in (f"{agent}.observation" for agent in group.agents):
            ports, given[name] = _observation(graph, name, group, inputs.pop(name), origin)
            inputs, always = inputs | ports, always | ports.keys()
    results = graph.run(traced, list(given.values()))
    outputs = {}
    for (name, shape), result in zip(sorted(shapes.items()), results, strict=True):
        dtype = np.dtype(np.int64 if shape.dtype.kind == "i" else np.float32)
        graph.cast(result, dtype, name)
        outputs[name] = Port(np.zeros(shape.shape, dtype), exported.meanings[name])
    nodes, constants, read = graph.needed_for(list(shapes))
    inputs = {name: inputs[name] for name in sorted(inputs) if name in read | always}
    input_infos = [port.value_info(name) for name, port in inputs.items()]
    output_infos = [port.value_info(name) for name, port in outputs.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "policy", input_infos, output_infos, constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="covey",
        producer_version=covey.__version__,
        doc_string="One step of a team's greedy policy. The metadata describes inputs and outputs.",
    )
    described = {
        "format": FORMAT,
        "agents": exported.spec.agents,
        "central": [team.team.agents for team in exported.policies if team.acts_centrally],
        "inputs": {name: x.metadata() | {"optional": x.optional} for name, x in inputs.items()},
        "outputs": {name: x.metadata() for name, x in outputs.items()},
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in described.items()})
    checker.check_model(model)
    write_bytes(path, model.SerializeToString())


def _observation(
    graph: Graph, name: str, group: Group, whole: Port, origin: np.ndarray | None
) -> tuple[dict[str, Port], Any]:
    """Returns an agent's inputs, and the flat float32 observation that the graph makes of them.

    A Dict has no order, so its parts go by name. Any `origin` is subtracted here, in 64 bits,
    which JAX doesn't have.
    """
    space = without_mask(from_text(group.observation_space))
    dtype = np.float32 if origin is None else np.float64
    if _has_choice_of_order(space):
        ports, flat = _parts(graph, name, space, dtype)
    else:
        ports = {name: whole._replace(example=whole.example.astype(dtype))}
        flat = Value(name) if group.observation_size else ports[name].example
    return ports, flat if origin is None else graph.cast(graph.add("Sub", flat, origin), np.float32)


def _parts(graph: Graph, name: str, space: kinds.Space, dtype: type) -> tuple[dict[str, Port], Any]:
    """Returns an input for each leaf of the space, and all of them flattened and joined."""
    ports, flat = {}, []
    for part, leaf in _named_leaves(name, space):
        if not (size := flat_size(leaf)):
            continue
        is_index = isinstance(leaf, kinds.Discrete | kinds.MultiDiscrete)
        ports[part] = Port(np.zeros(leaf.shape, np.int64 if is_index else dtype), f"In {leaf}.")
        value = graph.reshape(Value(part), [prod(leaf.shape)])
        if is_index:
            counts, starts = heads_of(leaf), np.ravel(getattr(leaf, "start", 0)).tolist()
            choices = np.hstack([x + np.arange(n) for x, n in zip(starts, counts, strict=True)])
            value = graph.add("Gather", value, np.repeat(np.arange(len(counts)), counts))
            value = graph.cast(graph.add("Equal", value, choices), dtype)
        flat.append(graph.reshape(value, [size]))
    return ports, graph.add("Concat", *flat, axis=0)


def _has_choice_of_order(space: kinds.Space) -> bool:
    """Whether the space is, or holds, a Dict with several parts."""
    if isinstance(space, kinds.Dict):
        return len(space) > 1 or any(map(_has_choice_of_order, space.values()))
    return isinstance(space, kinds.Tuple) and any(map(_has_choice_of_order, space))


def _named_leaves(name: str, space: kinds.Space) -> Iterator[tuple[str, Any]]:
    if not isinstance(space, kinds.Dict | kinds.Tuple):
        yield name, space
        return
    for key, part in parts_of(space):
        yield from _named_leaves(f"{name}.{key}", part)


def _trace(function: Callable[[Arrays], Arrays], examples: Arrays) -> tuple[Any, Arrays]:
    """Trace to a jaxpr, and prune what only a learner needs, such as actions' probabilities."""
    with using(XLA):  # ONNX has nodes only for the plain layers
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(examples)
    pruned, _ = dce_jaxpr(traced.jaxpr, [True] * len(shapes), instantiate=True)
    return traced.replace(jaxpr=pruned), shapes


def _in_space(name: str, group: Group, action: Action) -> Iterator[tuple[str, kinds.Space, Array]]:
    """Yield each leaf of the action space with its value: a traceable `ActionCodec.to_space`."""
    spec, whole = group.action, from_text(group.action_space)
    discrete, continuous = action.discrete, spec.to_bounds(action.continuous)
    if isinstance(whole, kinds.Discrete):
        strides = np.cumprod([1, *spec.heads[:-1]])
        discrete = (discrete * strides).sum(keepdims=True)
    elif isinstance(whole, kinds.Box):
        continuous = jnp.concatenate([continuous, one_hot(spec, discrete)])
    numbers = {False: iter(discrete), True: iter(continuous)}
    for part, space in _named_leaves(name, whole):
        is_box = isinstance(space, kinds.Box)
        value = jnp.stack(list(islice(numbers[is_box], prod(space.shape)))).reshape(space.shape)
        if is_box and space.dtype.kind != "f":
            value = value.round().astype(jnp.int32)
        yield part, space, value + getattr(space, "start", 0)


def _pack(tree: Any) -> Array:
    return ravel_pytree(jax.tree.map(jnp.float32, tree))[0]


def _unpack(flat: Array, like: Any) -> Any:
    floats = ravel_pytree(jax.tree.map(jnp.float32, like))[1](flat)
    return jax.tree.map(lambda x, old: x.astype(old.dtype), floats, like)

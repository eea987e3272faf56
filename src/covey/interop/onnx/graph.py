"""Translates a traced JAX function into ONNX nodes.

Policies use few of JAX's primitives, so one table covers them, users' own networks included. All
that doesn't depend on an input is worked out here, and stored as a constant.
"""

from collections.abc import Callable, Sequence
from itertools import count, pairwise
from string import ascii_lowercase
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal
from onnx import helper, numpy_helper

from covey.errors import InputError

OPSET = 20


class Value(NamedTuple):
    """A tensor that the model computes. Constants are NumPy arrays."""

    name: str


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._numbers = count()

    def add(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> Value:
        output = Value(name or f"value{next(self._numbers)}")
        names = [self._name(each) for each in inputs]
        # onnxruntime 1.19 names the nodes that it fuses after these, and refuses two of one name.
        node = helper.make_node(operator, names, [output.name], output.name, **attributes)
        self.nodes.append(node)
        return output

    def cast(self, x: Any, dtype: Any, name: str = "") -> Value:
        return self.add("Cast", x, name=name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: Any, shape: Sequence[int]) -> Any:
        return self.add("Reshape", x, _ints(shape)) if isinstance(x, Value) else x.reshape(shape)

    def or_default(self, name: str, default: np.ndarray) -> Value:
        """Returns the tensor in an optional input, or `default` if none was given."""
        kind = helper.np_dtype_to_tensor_dtype(default.dtype)

        def branch(operator: str, *inputs: str, **attributes: Any) -> Any:
            result = f"value{next(self._numbers)}"
            node = helper.make_node(operator, inputs, [result], **attributes)
            port = helper.make_tensor_value_info(result, kind, default.shape)
            return helper.make_graph([node], result, [], [port])

        return self.add(
            "If",
            self.add("OptionalHasElement", Value(name)),
            then_branch=branch("OptionalGetElement", name),
            else_branch=branch("Constant", value=numpy_helper.from_array(default)),
        )

    def run(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        """Add the nodes of a closed jaxpr, and return its results."""
        known = dict(zip(jaxpr.jaxpr.constvars, map(np.asarray, jaxpr.consts), strict=True))
        known |= dict(zip(jaxpr.jaxpr.invars, arguments, strict=True))

        def read(var: Any) -> Any:
            dtype = var.aval.dtype
            return np.asarray(var.val, dtype) if isinstance(var, Literal) else known[var]

        for equation in jaxpr.jaxpr.eqns:
            results = self._apply(equation, [read(var) for var in equation.invars])
            for var, result in zip(equation.outvars, results, strict=True):
                known[var] = result if var.aval.size else np.zeros(var.aval.shape, var.aval.dtype)
        return [read(var) for var in jaxpr.jaxpr.outvars]

    def needed_for(self, outputs: Sequence[str]) -> tuple[list[Any], list[Any], set[str]]:
        """Returns the nodes and constants that lead to the outputs, and all that they read."""
        wanted, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if wanted.intersection(node.output):
                nodes.append(node)
                wanted.update(node.input)
        return nodes[::-1], [each for each in self.constants if each.name in wanted], wanted

    def _apply(self, equation: Any, inputs: list[Any]) -> list[Any]:
        name, params = equation.primitive.name, equation.params
        if name == "scan":
            return self._unrolled(equation, inputs)
        if name in ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call"):
            return self.run(params.get("jaxpr") or params["call_jaxpr"], inputs)
        if not any(var.aval.size for var in equation.outvars):
            return [None] * len(equation.outvars)
        if not any(isinstance(each, Value) for each in inputs):
            results = equation.primitive.bind(*inputs, **params)
            return [np.asarray(each) for each in jax.tree.leaves(results)]
        if name not in RULES:
            raise InputError(f"The policy uses JAX's {name}, which covey can't write as ONNX.")
        shapes = [var.aval for var in (*equation.invars, *equation.outvars)]
        result = RULES[name](self, Call(inputs, shapes, params))
        return result if isinstance(result, list) else [result]

    def _unrolled(self, equation: Any, inputs: list[Any]) -> list[Any]:
        """Add a scan, with each of its steps written out."""
        params, body = equation.params, equation.params["jaxpr"]
        is_scanned = [
            a.aval.ndim > b.ndim for a, b in zip(equation.invars, body.in_avals, strict=True)
        ]
        pairs = zip(equation.outvars, body.out_avals, strict=True)
        carried, end = sum(a.aval.ndim == b.ndim for a, b in pairs), is_scanned.count(False)
        constants, carry, rows = inputs[: end - carried], inputs[end - carried : end], {}
        for i in sorted(range(params["length"]), reverse=params["reverse"]):
            row = [
                self.add("Gather", x, _ints(i)) if isinstance(x, Value) else x[i]
                for x in inputs[end:]
            ]
            results = self.run(body, [*constants, *carry, *row])
            carry, rows[i] = results[:carried], results[carried:]
        columns = zip(*(rows[i] for i in sorted(rows)), strict=True)
        return [*carry, *(self.stack(column, 0) for column in columns)]

    def stack(self, parts: Sequence[Any], axis: int) -> Any:
        if not any(isinstance(part, Value) for part in parts):
            return np.stack(parts, axis)
        rows = [self.add("Unsqueeze", x, _ints([axis])) for x in parts]
        return self.add("Concat", *rows, axis=axis)

    def _name(self, x: Any) -> str:
        if isinstance(x, Value):
            return x.name
        name = f"constant{next(self._numbers)}"
        self.constants.append(numpy_helper.from_array(np.asarray(x), name))
        return name


class Call(NamedTuple):
    """One use of a primitive."""

    inputs: list[Any]
    shapes: list[Any]  # of the inputs, and then of the outputs
    params: dict[str, Any]


# A rule adds the nodes for one call to the graph, and returns the call's results.
Rule = Callable[[Graph, Call], Any]


def _ints(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def _direct(operator: str) -> Rule:
    return lambda graph, call: graph.add(operator, *call.inputs)


def _reduce(operator: str) -> Rule:
    def rule(graph: Graph, call: Call) -> Any:
        if not call.params["axes"]:
            return call.inputs[0]
        x, dtype = call.inputs[0], call.shapes[0].dtype
        x = graph.cast(x, np.int32) if dtype == np.bool else x
        return graph.cast(graph.add(operator, x, _ints(call.params["axes"]), keepdims=0), dtype)

    return rule


def _arg_reduce(operator: str) -> Rule:
    def rule(graph: Graph, call: Call) -> Value:
        index = graph.add(operator, *call.inputs, axis=call.params["axes"][0], keepdims=0)
        return graph.cast(index, call.shapes[1].dtype)

    return rule


def _broadcast(graph: Graph, call: Call) -> Value:
    shape = np.ones(len(call.params["shape"]), int)
    shape[list(call.params["broadcast_dimensions"])] = call.shapes[0].shape
    padded = graph.reshape(call.inputs[0], shape.tolist())
    return graph.add("Expand", padded, _ints(call.params["shape"]))


def _rearrange(function: Callable[..., Any]) -> Rule:
    """The rule for a primitive that only moves elements: run it on indices, and gather those."""

    def rule(graph: Graph, call: Call) -> Any:
        places = np.arange(call.shapes[0].size, dtype=np.int32).reshape(call.shapes[0].shape)
        if any(isinstance(each, Value) for each in call.inputs[1:]):
            raise InputError("The policy indexes by a computed value, which covey can't export.")
        moved = np.asarray(function(places, *call.inputs[1:], **call.params | {"fill_value": 0}))
        return graph.add("Gather", graph.reshape(call.inputs[0], [-1]), moved)

    return rule


def _gather(graph: Graph, call: Call) -> Value:
    """A computed index, along one axis, moves each element's place by a fixed stride."""
    (x, index), (table, indices, result) = call.inputs, call.shapes
    numbers, modes = call.params["dimension_numbers"], jax.lax.GatherScatterMode
    is_in_bounds = call.params["mode"] in (modes.CLIP, modes.PROMISE_IN_BOUNDS)
    if not (isinstance(index, Value) and is_in_bounds and indices.shape[-1] == 1):
        return _rearrange(jax.lax.gather)(graph, call)
    (axis,), places = numbers.start_index_map, np.arange(table.size).reshape(table.shape)
    first = jax.lax.gather(places, np.zeros(indices.shape, int), **call.params)
    last = table.shape[axis] - call.params["slice_sizes"][axis]
    shape = [1 if i in numbers.offset_dims else size for i, size in enumerate(result.shape)]
    index = graph.cast(graph.reshape(index, shape), np.int64)
    index = graph.add("Clip", index, _ints(0), _ints(last))
    moved = graph.add("Mul", index, _ints(places.strides[axis] // places.itemsize))
    return graph.add("Gather", graph.reshape(x, [-1]), graph.add("Add", moved, _ints(first)))


def _top_k(graph: Graph, call: Call) -> list[Value]:
    k, axis = _ints([call.params["k"]]), call.params.get("axis", -1)
    values = graph.add("TopK", *call.inputs, k, axis=axis)
    indices = Value(f"{values.name}_second")
    graph.nodes[-1].output.append(indices.name)  # no other operator here has two outputs
    return [values, graph.cast(indices, call.shapes[-1].dtype)]


def _slice(graph: Graph, call: Call) -> Value:
    starts, limits = call.params["start_indices"], call.params["limit_indices"]
    ranges = starts, limits, range(len(starts)), call.params["strides"] or [1] * len(starts)
    return graph.add("Slice", call.inputs[0], *map(_ints, ranges))


def _split(graph: Graph, call: Call) -> list[Value]:
    edges, axis = np.cumsum([0, *call.params["sizes"]])[:, None], _ints([call.params["axis"]])
    return [graph.add("Slice", *call.inputs, start, end, axis) for start, end in pairwise(edges)]


def _concatenate(graph: Graph, call: Call) -> Value:
    parts = [x for x, shape in zip(call.inputs, call.shapes, strict=False) if shape.size]
    return graph.add("Concat", *parts, axis=call.params["dimension"])


def _pad(graph: Graph, call: Call) -> Value:
    before, after, between = zip(*call.params["padding_config"], strict=True)
    if any(between):
        raise InputError("The policy pads between elements, which covey can't export.")
    return graph.add("Pad", call.inputs[0], _ints([*before, *after]), call.inputs[1])


def _unstack(graph: Graph, call: Call) -> list[Value]:
    (x,), axis = call.inputs, call.params["axis"]
    return [graph.add("Gather", x, _ints(i), axis=axis) for i in range(call.shapes[0].shape[axis])]


def _select(graph: Graph, call: Call) -> Value:
    flag, no, yes = call.inputs
    if call.shapes[1].dtype == np.bool:  # onnxruntime's Where takes no booleans
        yes, no = graph.add("And", flag, yes), graph.add("And", graph.add("Not", flag), no)
        return graph.add("Or", yes, no)
    return graph.add("Where", flag, yes, no)


def _dot_general(graph: Graph, call: Call) -> Value:
    (summed, other_summed), (batch, other_batch) = call.params["dimension_numbers"]
    left = ascii_lowercase[: call.shapes[0].ndim]
    right = list(ascii_lowercase[13 : 13 + call.shapes[1].ndim])
    for i, j in zip((*summed, *batch), (*other_summed, *other_batch), strict=True):
        right[j] = left[i]
    if (left, right) == ("ab", ["b", "o"]) and not batch:
        return graph.add("MatMul", *call.inputs)
    kept = [left[i] for i in batch] + [c for c in [*left, *right] if (c in left) != (c in right)]
    return graph.add("Einsum", *call.inputs, equation=f"{left},{''.join(right)}->{''.join(kept)}")


def _reshape(graph: Graph, call: Call) -> Value:
    return graph.reshape(call.inputs[0], call.shapes[-1].shape)


def _round(graph: Graph, call: Call) -> Value:
    """ONNX takes a half to the even neighbour, and `lax.round` by default away from zero."""
    (x,), even = call.inputs, graph.add("Round", *call.inputs)
    if call.params["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        return even
    half = np.array(0.5, call.shapes[0].dtype)
    is_half = graph.add("Equal", graph.add("Abs", graph.add("Sub", x, even)), half)
    away = graph.add("Add", x, graph.add("Mul", graph.add("Sign", x), half))
    return graph.add("Where", is_half, away, even)


# These primitives are each one operator, as JAX's name:ONNX's.
_DIRECT = (
    "abs:Abs add:Add and:And cos:Cos copy:Identity div:Div eq:Equal erf:Erf exp:Exp floor:Floor "
    "ge:GreaterOrEqual gt:Greater le:LessOrEqual log:Log logistic:Sigmoid lt:Less max:Max min:Min "
    "mul:Mul neg:Neg not:Not or:Or pow:Pow sign:Sign sin:Sin sqrt:Sqrt "
    "optimization_barrier:Identity stop_gradient:Identity sub:Sub tanh:Tanh"
)
RULES: dict[str, Rule] = {
    **{pair.split(":")[0]: _direct(pair.split(":")[1]) for pair in _DIRECT.split()},
    "argmax": _arg_reduce("ArgMax"),
    "argmin": _arg_reduce("ArgMin"),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "convert_element_type": lambda graph, call: graph.cast(call.inputs[0], call.shapes[1].dtype),
    "dot_general": _dot_general,
    "dynamic_slice": _rearrange(
        lambda *x, slice_sizes, **_: jax.lax.dynamic_slice(x[0], x[1:], slice_sizes)
    ),
    "expm1": lambda graph, call: graph.add("Sub", graph.add("Exp", *call.inputs), np.float32(1)),
    "gather": _gather,
    "integer_pow": lambda graph, call: graph.add("Pow", *call.inputs, np.float32(call.params["y"])),
    "log1p": lambda graph, call: graph.add("Log", graph.add("Add", *call.inputs, np.float32(1))),
    "ne": lambda graph, call: graph.add("Not", graph.add("Equal", *call.inputs)),
    "pad": _pad,
    "reduce_and": _reduce("ReduceMin"),
    "reduce_max": _reduce("ReduceMax"),
    "reduce_min": _reduce("ReduceMin"),
    "reduce_or": _reduce("ReduceMax"),
    "reduce_sum": _reduce("ReduceSum"),
    "reshape": _reshape,
    "round": _round,
    "rsqrt": lambda graph, call: graph.add("Reciprocal", graph.add("Sqrt", *call.inputs)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda graph, call: graph.add("Mul", *call.inputs, *call.inputs),
    "squeeze": _reshape,
    "stack": lambda graph, call: graph.stack(call.inputs, call.params["axis"]),
    "top_k": _top_k,
    "transpose": lambda graph, call: graph.add(
        "Transpose", *call.inputs, perm=call.params["permutation"]
    ),
    "unstack": _unstack,
}

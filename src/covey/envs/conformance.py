"""Checks a compiled environment's shapes against its spec, by tracing it and without running it."""

import jax
import numpy as np

from covey.envs.base import Env
from covey.errors import CoveyError, InputError
from covey.spaces.agents import AgentCodec
from covey.system.importing import blame
from covey.types import TimeStep, Tree


def check_shapes(env: Env) -> TimeStep:
    """Return a time step's shapes, or raise if `reset`, `step` and the spec disagree on them."""
    try:
        codec = AgentCodec(env.spec)
        actions, blank = jax.tree.map(lambda x: x[0], (codec.blank_actions(1), codec.blank_step(1)))
        first = jax.eval_shape(lambda: env.reset(jax.random.key(0)))
        second = jax.eval_shape(lambda state: env.step(state, actions, jax.random.key(0)), first[0])
    except CoveyError:
        raise
    except Exception as error:
        raise InputError(f"The environment can't be compiled: {blame(error)}") from error

    # Infos are read only after a step, and only those that `run.infos` names.
    first, second = ((state, step._replace(infos=None)) for state, step in (first, second))
    masks = {name: mask for name, mask in blank.masks.items() if name in first[1].masks}
    metrics = dict.fromkeys(first[1].metrics, np.float32(0))
    expected = blank._replace(masks=masks, metrics=metrics, waiting=None, away=None)
    expected = expected._replace(shaping=blank.reward if env.spec.shaped else None)
    _compare(expected, first[1], "its spec", "reset()")
    _compare(first[1], second[1], "reset()", "step()")
    _compare({"state": first[0]}, {"state": second[0]}, "reset()", "step()")
    return first[1]


def _compare(expected: Tree, actual: Tree, expected_by: str, given_by: str) -> None:
    wanted, found = _shapes(expected), _shapes(actual)
    for name in wanted | found:
        if wanted.get(name) != found.get(name):
            raise InputError(
                f"The environment's {given_by} gives {found.get(name, 'nothing')} for {name}, "
                f"where {expected_by} has {wanted.get(name, 'nothing')}."
            )


def _shapes(tree: Tree) -> dict[str, str]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): f"{leaf.dtype}{list(leaf.shape)}"
        for path, leaf in jax.tree.leaves_with_path(tree)
    }

"""Starts any learner's policy from a clone's weights.

Every policy's outputs begin with the choices' scores, and then the continuous part before its
tanh. So the clone's greedy actions carry over. What follows them is dropped, or starts at 0.
"""

from typing import Any

import jax
import numpy as np

from covey.learners.base import Learner
from covey.learners.policy import TeamPolicy
from covey.system.trees import by_name, from_tensors, to_tensors

MUST_MATCH = (
    *("network", "hidden", "layer_norm", "share_parameters", "history", "nearest", "recurrent"),
    *("see_number", "see_last_action", "see_all", "normalise_observations"),
    *("attention_heads", "ensemble"),
)


def from_clone(learner: Learner, clone: Any) -> TeamPolicy:
    """Make the learner's policy with the clone's weights, or raise a ValueError that says why."""
    ours, theirs = learner.settings, clone.settings
    if clone.team.roles != learner.team.roles:
        raise ValueError(f"that run's team is {clone.team.name}")
    # Sable's decay changes what its weights mean, and none of their shapes.
    for key in (*MUST_MATCH, "decay") if theirs.network == "sable" else MUST_MATCH:
        if (was := getattr(theirs, key)) != (now := getattr(ours, key)):
            was, now = (str(list(x) if key == "hidden" else x).lower() for x in (was, now))
            raise ValueError(f"it has algo.{key}={now}, and the clone has {was}")
    continuous = any(group.action.continuous for group in clone.team.groups)
    if continuous and getattr(ours, "distribution", theirs.distribution) != theirs.distribution:
        raise ValueError(f"a clone needs algo.distribution={theirs.distribution}")
    untrained = jax.jit(learner.new_policy)(jax.random.key(0))
    tensors, wanted = to_tensors(untrained), by_name(untrained)
    if "warming_up" in tensors:  # it plays as the clone from the first step, and not at random
        tensors["warming_up"] = np.array(False)
    for name, x in to_tensors(clone).items():
        # An entity network's last outputs are its queries, which must not move.
        may_resize = name.startswith("network/") and name in wanted and not _aims(clone)
        tensors[name] = _resized(x, wanted[name].shape) if may_resize else x
    return from_tensors(untrained, tensors)


def _aims(clone: Any) -> bool:
    """Whether any of its actions are aimed at entities."""
    layouts = clone.preprocessor.layouts.values()
    return any(each.first_action is not None for layout in layouts for each in layout.sets)


def _resized(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Cut an output layer to `shape`, or pad it with zeros. Other arrays are left as they are."""
    if x.ndim != len(shape) or np.not_equal(x.shape, shape).sum() != 1:
        return x
    resized, common = np.zeros(shape, x.dtype), tuple(map(slice, np.minimum(x.shape, shape)))
    resized[common] = x[common]
    return resized

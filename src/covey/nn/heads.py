"""From a network's outputs to actions.

Randomness comes in as uniform noise, so that a whole rollout's can be drawn in one call.
"""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax import Array

from covey.nn.noise import gumbel
from covey.types import Action, Actions, ActionSpec, Group

MASKED = -1e9  # finite, so that an agent with no legal action gives no NaN
LONGEST_UNROLLED = 16


# XLA vectorises only a long last axis. So these work on transposes, and it cancels those that meet.


def total(x: Array) -> Array:
    """Sum over the last axis."""
    return x.T.sum(0).T


def log_softmax(logits: Array) -> Array:
    shifted = logits.T - jax.lax.stop_gradient(logits.T).max(0)
    return (shifted - jnp.log(jnp.exp(shifted).sum(0))).T


def entropy(log_probabilities: Array) -> Array:
    return -total((jnp.exp(log_probabilities.T) * log_probabilities.T).T)


def mask_logits(logits: Array, mask: Array | None) -> Array:
    return logits if mask is None else jnp.where(mask, logits, MASKED)


def unmask_if_empty(spec: ActionSpec, mask: Array) -> Array:
    """The mask, with every choice allowed in any head that had none."""
    return jnp.concatenate([head | ~head.any(-1, keepdims=True) for head in spec.by_head(mask)], -1)


def _argmax(scores: Array) -> Array:
    if scores.shape[-1] > LONGEST_UNROLLED:
        return scores.argmax(-1, keepdims=True)
    best, *others = jnp.split(scores, scores.shape[-1], -1)
    index = jnp.zeros(best.shape, jnp.int32)
    for i, score in enumerate(others, 1):
        best, index = jnp.maximum(best, score), jnp.where(score > best, i, index)
    return index


def best_choices(spec: ActionSpec, scores: Array) -> Array:
    """The index of the highest score in each head."""
    best = [_argmax(head) for head in spec.by_head(scores)]
    return jnp.concatenate([jnp.zeros((*scores.shape[:-1], 0), jnp.int32), *best], -1)


def one_hot(spec: ActionSpec, discrete: Array) -> Array:
    heads = [jax.nn.one_hot(discrete[..., i], size) for i, size in enumerate(spec.heads)]
    return jnp.concatenate([jnp.zeros((*discrete.shape[:-1], 0)), *heads], -1)


def chosen(spec: ActionSpec, scores: Array, discrete: Array) -> Array:
    """The sum over heads of the score of each head's choice."""
    return total(jnp.where(one_hot(spec, discrete).T > 0, scores.T, 0).T)


def as_vector(spec: ActionSpec, action: Action, valid: Array) -> Array:
    """One-hot heads and then the continuous part, with zeros where no action was taken."""
    vector = jnp.concatenate([one_hot(spec, action.discrete), action.continuous], -1)
    return jnp.where(valid[..., None], vector, 0)


def as_vectors(
    slots: Iterable[tuple[Group, slice]], actions: Actions, valid: Array
) -> dict[str, Array]:
    """Apply `as_vector` to several groups. `slots` places each on the last axis of `valid`."""
    return {g.name: as_vector(g.action, actions[g.name], valid[..., slot]) for g, slot in slots}


def log_probabilities(spec: ActionSpec, logits: Array) -> Array:
    return jnp.concatenate([logits[..., :0], *map(log_softmax, spec.by_head(logits))], -1)


def probabilities(spec: ActionSpec, outputs: Array, mask: Array | None) -> Array:
    """Of each discrete choice, from outputs that begin with logits."""
    return jnp.exp(log_probabilities(spec, mask_logits(outputs[..., : spec.choices], mask)))


def gumbel_softmax(spec: ActionSpec, logits: Array, noise: Array, hard: bool) -> Array:
    """A relaxed sample for each head. A `hard` one is one-hot, with the relaxed one's gradient."""
    scores = logits + gumbel(noise)
    soft = jnp.exp(log_probabilities(spec, scores))
    if not hard:
        return soft
    return one_hot(spec, best_choices(spec, scores)) + (soft - jax.lax.stop_gradient(soft))

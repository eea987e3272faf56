"""How far a network's outputs are from the actions that were taken.

It is the loss of cloning. It also keeps the other learners near their data: with action values as
the logits it is CQL's penalty (Kumar et al. 2020), and for an actor it is that of TD3+BC (Fujimoto
and Gu 2021).
"""

import jax.numpy as jnp
from jax import Array

from covey.learners import losses
from covey.learners.batches import Minibatch
from covey.nn import heads
from covey.types import Team

CLONING_LOSS = "cloning_loss"


def distance(team: Team, batch: Minibatch) -> Array:
    """The mean cross-entropy over the legal choices, plus the continuous part's squared error."""
    assert batch.outputs
    each = []
    for group in team.groups:
        spec, action = group.action, batch.actions[group.name]
        logits, rest, _ = jnp.split(batch.outputs[group.name], [spec.choices, spec.width], -1)
        legal = heads.mask_logits(logits, batch.masks.get(group.name))
        surprise = -heads.chosen(spec, heads.log_probabilities(spec, legal), action.discrete)
        each.append(surprise + heads.total(losses.squared_loss(jnp.tanh(rest) - action.continuous)))
    return losses.masked_mean(jnp.concatenate(each, -1), batch.acted)

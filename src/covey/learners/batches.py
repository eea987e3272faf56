"""The `batch` that a hook is given."""

from typing import Any, NamedTuple

from jax import Array

from covey.errors import InputError
from covey.learners import targets
from covey.nn.networks import ByGroup, Network
from covey.types import Actions, Tree


class Minibatch(NamedTuple):
    """Some decisions of a team, as [time, batch, agents, ...]. What isn't known yet is None."""

    key: Array
    progress: Array  # from 0 to 1 over run.horizon
    extra: Tree  # `state.extra`
    network: Network
    features: ByGroup
    actions: Actions  # those that were taken
    masks: ByGroup  # of the groups that have any
    acted: Array  # bool [..., the team's agents]
    valid: Array  # bool, shaped as the values are: which of them count
    outputs: ByGroup | None = None
    values: Array | None = None
    returns: Array | None = None  # what the values are trained towards

    # While targets and advantages are worked out.
    rewards: Array | None = None
    discounts: Array | None = None
    next_values: Array | None = None
    spans: Array | None = None  # rows from a decision to the one that follows it
    deviation: Array | float = 1  # of each agent's returns so far, for PPO's advantage

    # In PPO's losses.
    advantages: Array | None = None
    log_probabilities: Array | None = None
    old_log_probabilities: Array | None = None
    old_values: Array | None = None
    entropy: Array | None = None

    # In Q-learning.
    next_outputs: ByGroup | None = None  # the target network's, in the row after
    next_masks: ByGroup | None = None
    gaps: Array | float = 0  # what algo.action_gap takes off each target

    def lambda_returns(
        self, reward: Array, discount: Array, next_value: Array, decay: float | Array
    ) -> Array:
        """TD(lambda) targets, which follow each agent's decisions to its episode's end."""
        if self.spans is None:
            raise InputError(
                "batch.lambda_returns needs sequences of decisions. Only td_target and advantage "
                "have those, and not in DDPG or SAC."
            )
        return targets.lambda_returns(reward, discount, next_value, self.spans, self.valid, decay)


class Context(NamedTuple):
    """What every batch of an update has in common."""

    state: Any  # the learner's, from before the rollout
    progress: Array
    key: Array

    def batch(self, *arrays: Any, **named: Any) -> Minibatch:
        return Minibatch(self.key, self.progress, self.state.extra, *arrays, **named)

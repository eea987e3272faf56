"""What a learner is, with the hooks that a user's subclass may override."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners.batches import Context, Minibatch
from covey.learners.policy import TeamPolicy
from covey.nn.networks import ByGroup
from covey.types import Clock, Rollout, Team, Tree

Metrics = dict[str, Array]
HOOKS = (
    *("rewards", "extra_loss", "init_extra", "update_extra", "metrics"),
    *("td_target", "advantage", "policy_loss", "value_loss", "td_loss", "explore", "priority"),
)
EXTRA_KEY = 2**31 - 1  # folded in, and far from any update's number


class Learner(ABC):
    """Trains one team. Its methods are pure: all that changes is in the state that they pass on.

    `init` and `update` wrap `start` and `learn_from` in the hooks. A learner that is written from
    scratch replaces both. The constructor raises `InputError` if the settings don't fit the team.
    """

    Settings: ClassVar[Any]
    pools_rewards = False  # whether it learns from the mean of its agents' rewards
    learns_from_data = False  # whether it can learn from actions that its policy didn't choose

    def __init__(self, settings: Any, team: Team) -> None:
        self.settings, self.team = settings, team

    @abstractmethod
    def new_policy(self, key: Array) -> TeamPolicy:
        """An untrained policy."""

    def start(self, policy: Any, example: Rollout, key: Array) -> Any:
        raise NotImplementedError("A learner needs an init method.")

    def learn_from(
        self, state: Any, rollout: Rollout, peers: Sequence[TeamPolicy], clock: Clock, key: Array
    ) -> tuple[Any, Metrics]:
        raise NotImplementedError("A learner needs an update method.")

    # Each hook is given the state from before the update, and rewards that no hook has changed.

    def rewards(self, state: Any, rollout: Rollout) -> Array:
        """What the agents learn from, as [time, copies, the team's agents]."""
        return self.team.take(rollout.reward)

    def extra_loss(self, state: Any, batch: Minibatch) -> Array:
        """A number to add to the loss of the agents' network."""
        return jnp.float32(0)

    def init_extra(self, state: Any, rollout: Rollout, key: Array) -> Tree:
        """The first `state.extra`, which checkpoints keep. The rollout has only its shapes."""
        return None

    def update_extra(self, state: Any, rollout: Rollout, key: Array) -> Tree:
        """The next `state.extra`."""
        return state.extra

    def metrics(self, state: Any, rollout: Rollout) -> Metrics:
        """Numbers to log, by name."""
        return {}

    def observations(self, state: Any, rollout: Rollout) -> ByGroup:
        """By group, [time + 1, copies, agents, size]: standardised, and 0 for those absent."""
        return state.policy.preprocessor.flat(rollout.frames.step)

    def init(self, policy: Any, example: Rollout, key: Array) -> Any:
        """The first state. `example` has the shapes of the frames that `update` will get."""
        state = self.start(policy, example, key)
        extra = self.init_extra(state, example, jax.random.fold_in(key, EXTRA_KEY))
        return state._replace(extra=self._arrays("init_extra", extra))

    def update(
        self, state: Any, rollout: Rollout, peers: Sequence[TeamPolicy], clock: Clock, key: Array
    ) -> tuple[Any, Metrics]:
        """Learn from a rollout. `peers` are the other teams' target policies.

        The metrics are means. One named `updates`, if given, is their weight in the logs.
        """
        rewarded = self._charge(self._with_own_rewards(state, rollout))
        learnt, metrics = self.learn_from(state, rewarded, peers, clock, key)
        extra = self.update_extra(state, rollout, jax.random.fold_in(key, EXTRA_KEY))
        extra = self._arrays("update_extra", extra)
        if _shapes(extra) != _shapes(state.extra):
            raise InputError(
                f"{self._name('update_extra')} must return arrays like those of init_extra, "
                f"{_shapes(state.extra)}, and returned {_shapes(extra)}."
            )
        own = self.metrics(state, rollout)
        if not isinstance(own, Mapping) or any(jnp.ndim(x) for x in own.values()):
            raise InputError(f"{self._name('metrics')} must return a dict of single numbers.")
        if taken := own.keys() & {*metrics, "updates"}:
            raise InputError(f"{self._name('metrics')} can't log {taken.pop()!r}, as covey does.")
        return learnt._replace(extra=extra), metrics | {k: jnp.float32(x) for k, x in own.items()}

    def without_past(self, state: Any, rollout: Rollout) -> Any:
        """Drop the replay and any memory, so that an update learns from this rollout alone."""
        return state

    def _charge(self, rollout: Rollout) -> Rollout:
        """Take what `run.limits` charges off the rewards."""
        return rollout.charged()

    def policy(self, state: Any) -> TeamPolicy:
        """The policy that `state` holds, as it is stored and evaluated."""
        return state.policy

    def behaviour_policy(self, state: Any, progress: Array) -> TeamPolicy:
        """The policy as it collects rollouts."""
        return self.policy(state)

    def target_policy(self, state: Any) -> TeamPolicy:
        """What other teams' critics should expect this team to do next."""
        return self.policy(state)

    def check(self, copies: int, rollout_length: int) -> None:  # noqa: B027
        """Raise `InputError` if rollouts of this shape won't do."""

    def call_hook(self, name: str, shape: tuple[int, ...], *arguments: Any) -> Array:
        """Call a hook and check its result. Another shape would broadcast into a wrong loss."""
        result = getattr(self, name)(*arguments)
        if (given := getattr(result, "shape", None)) != shape:
            raise InputError(
                f"{self._name(name)} must return an array of shape {shape}, and returned "
                f"{result if given is None else f'one of {given}'}. covey does the averaging."
            )
        return result.astype(jnp.float32)

    def extra_losses(self, context: Context, batch: Minibatch) -> Metrics:
        """Call any `extra_loss` hook, and return its loss under the name by which it is logged."""
        if type(self).extra_loss is Learner.extra_loss:
            return {}
        if (value := self.extra_loss(context.state, batch)) is None or jnp.ndim(value):
            given = value if value is None else f"{value.shape} of them. Take their masked_mean"
            raise InputError(
                f"{self._name('extra_loss')} must return a single number, and returned {given}."
            )
        return {"extra_loss": jnp.float32(value)}

    def _with_own_rewards(self, state: Any, rollout: Rollout) -> Rollout:
        if type(self).rewards is Learner.rewards:
            return rollout
        rewards, step = self.rewards(state, rollout), rollout.frames.step
        given, shape = getattr(rewards, "shape", None), self.team.take(rollout.reward).shape
        if given != shape:
            raise InputError(
                f"{self._name('rewards')} must return an array of shape {shape}: time, copies and "
                f"the team's agents. It returned {f'one of {given}' if given else rewards}."
            )
        return rollout.with_reward(step.reward.at[1:, :, self.team.columns].set(rewards))

    def _arrays(self, hook: str, tree: Tree) -> Tree:
        """Make every leaf of a hook's result an array, so that a checkpoint can hold it."""

        def as_array(path: tuple, x: Any) -> Array:
            if not eqx.is_array_like(x):
                raise InputError(
                    f"{self._name(hook)} must return only arrays, and its "
                    f"{jax.tree_util.keystr(path) or 'result'} is a {type(x).__name__}. For a "
                    "network, use covey.extend.MLP, or keep only eqx.filter(network, eqx.is_array)."
                )
            # A Python number gets a fixed type, or a resumed run would compile another program.
            array = jnp.asarray(x)
            return array.astype(array.dtype) if array.weak_type else array

        return jax.tree.map_with_path(as_array, tree)

    def _name(self, hook: str) -> str:
        return f"{type(self).__name__}.{hook}"


def _shapes(tree: Tree) -> str:
    return str(jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", tree))

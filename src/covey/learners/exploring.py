"""How the policies of the off-policy learners act: greedily, or as `explore` says."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.learners.actor import ActionInputs, Actor
from covey.nn import heads
from covey.nn.noise import gumbel, normal
from covey.types import Action, ActionSpec, Tree

NEVER = -1e4  # the score of a legal choice with no chance, which is still above a barred one's
WRONG_CHANCES = "wrong_chances"  # a metric that turns NaN, which is how compiled code stops a run


class Exploring(NamedTuple):
    """The `batch` of `explore`. Arrays have a row for each agent of one group, in each copy."""

    policy: "OffPolicyActor"
    spec: ActionSpec
    mask: Array  # bool [rows, choices]
    uniform: Array  # noise: in Q-learning [rows, 1], and otherwise [rows, continuous]
    normal: Array  # [rows, continuous], of variance 1, and correlated in time with algo.noise=ou
    key: Array | None = None
    progress: Array | None = None
    extra: Tree = None


def side_by_side(chances: Array, continuous: Array) -> Array:
    """Join the two parts of what `explore` returns."""
    # Given an empty part here, XLA 0.10 may lose the kernels' calls from the whole program.
    return jnp.concatenate([part for part in (chances, continuous) if part.size], -1)


class Explorer(eqx.Module):
    """A learner's `explore`, with what it may read of the run."""

    explore: Callable[[Array, Exploring], Array] = eqx.field(static=True)
    progress: Array
    extra: Tree

    def __call__(self, outputs: Array, batch: Exploring, noise: Array) -> Array:
        # A policy is given noise and no key, so the hook's key is made from the noise's bits.
        bits = jax.lax.bitcast_convert_type(noise.ravel(), jnp.uint32)
        key = jax.random.fold_in(jax.random.key(bits[0]), bits[-1])
        return self.explore(
            outputs, batch._replace(key=key, progress=self.progress, extra=self.extra)
        )


class OffPolicyActor(Actor):
    """A policy that explores through `explore`, and plays at random while it warms up."""

    exploration: Any  # Q-learning's epsilon, the deviation of DDPG's noise, or None in SAC
    warming_up: Array
    explorer: Explorer | None = None  # only while it collects rollouts

    @abstractmethod
    def explore(self, outputs: Array, batch: Exploring) -> Array:
        """The chance of each discrete choice, and then the continuous part of the action."""

    def scores(self, spec: ActionSpec, outputs: Array) -> Array:
        """The network's outputs as `explore` reads them."""
        return outputs

    @property
    def noise_kept(self) -> float:
        """The part of its normal noise that it keeps from one step to the next."""
        return 0

    def noise_per_agent(self, spec: ActionSpec) -> int:
        return spec.width

    def exploring_probabilities(
        self, spec: ActionSpec, outputs: Array, mask: Array | None
    ) -> Array:
        return heads.probabilities(spec, jnp.where(self.warming_up, 0, outputs), mask)

    def choose(self, inputs: ActionInputs, explore: bool) -> tuple[Action, Array, Tree]:
        spec, drift = inputs.spec, inputs.drift
        wrong: Tree = ()  # the rows in which a user's hook gave a negative chance, or NaN
        outputs = self.scores(spec, inputs.outputs)
        scores, continuous, _ = jnp.split(outputs, [spec.choices, spec.width], -1)
        continuous = jnp.tanh(continuous)
        if explore:
            for_heads, uniform = jnp.split(inputs.noise, [spec.choices], -1)
            own, kept = uniform[..., : spec.continuous], self.noise_kept
            drift = kept * drift + (1 - kept**2) ** 0.5 * normal(own)
            mask = jnp.ones(scores.shape, bool) if inputs.mask is None else inputs.mask
            batch = Exploring(self, spec, mask, uniform, drift)
            if self.explorer:
                wanted = self.explorer(outputs, batch, inputs.noise)
                wrong = (mask & ~(wanted[..., : spec.choices] >= 0)).any(-1)
            else:
                wanted = self.explore(outputs, batch)
            chances, continuous = jnp.split(wanted, [spec.choices], -1)
            scores = jnp.where(chances > 0, jnp.log(chances), NEVER)
            scores = jnp.where(self.warming_up, 0, scores) + gumbel(for_heads)
            continuous = jnp.where(self.warming_up, 2 * own - 1, continuous.clip(-1, 1))
        discrete = heads.best_choices(spec, heads.mask_logits(scores, inputs.mask))
        return Action(discrete, continuous), drift, wrong

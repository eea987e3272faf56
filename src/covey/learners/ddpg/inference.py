"""Each agent's models of the others' policies, learnt from what they do (Lowe et al. 2017)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from covey.learners import losses
from covey.learners.base import Metrics
from covey.learners.ddpg.settings import DDPGSettings
from covey.learners.optimise import Optimiser
from covey.learners.preprocessor import Preprocessor
from covey.learners.replay import ReplayBatch
from covey.nn import heads
from covey.nn.distributions import Distribution, parameter_count
from covey.nn.layers import stacked
from covey.nn.networks import ByGroup, Independent, Inputs
from covey.nn.noise import gumbel, uniform
from covey.types import Frame, Tree

ENTROPY_BONUS = 0.001


class Models(NamedTuple):
    """A network's first axis is the agent that holds the model."""

    network: Independent
    target: Independent
    optimiser: Tree


@dataclass(frozen=True)
class Inference:
    settings: DDPGSettings
    preprocessor: Preprocessor

    @property
    def _optimiser(self) -> Optimiser:
        return Optimiser(self.settings, self.settings.critic_rate, stacked=True)

    def start(self, key: Array) -> Models:
        preprocessor, everyone = self.preprocessor, self.preprocessor.everyone
        inputs = {g.name: preprocessor.layout(g).size for g in everyone.groups}
        outputs = {g.name: parameter_count(g.action) for g in everyone.groups}
        spec = preprocessor.network_spec(inputs, outputs, gain=0.1)
        spec = replace(spec, team=everyone, share_parameters=False)
        network = stacked(lambda key: Independent(spec, key), preprocessor.team.size, key)
        return Models(network, network, self._optimiser.init(network))

    def fit(self, models: Models, newest: ReplayBatch, progress: Array) -> tuple[Models, Metrics]:
        """Take one step towards the newest actions, which the others' present policies chose."""
        team = self.preprocessor.team
        others = team.columns[:, None] != np.arange(len(team.spec.agents))
        gradients, metrics = jax.vmap(jax.grad(self._loss, has_aux=True), (0, 0, None))(
            models.network, others, newest
        )
        network, optimiser = self._optimiser.step(
            models.network, gradients, models.optimiser, progress
        )
        target = optax.incremental_update(network, models.target, self.settings.tau)
        return Models(network, target, optimiser), jax.tree.map(jnp.mean, metrics)

    def predict(self, models: Models, frames: Frame, key: Array) -> ByGroup:
        """What each agent expects of everyone at the last frame: [team size, 1, B, n, width]."""

        def expected(network: Independent, key: Array) -> ByGroup:
            distribution, actions = self._distributions(network, frames), {}
            for i, (group, slot) in enumerate(self.preprocessor.everyone.slots()):
                own = distribution[group.name]
                noise = uniform(jax.random.fold_in(key, i), *own.logits.shape)
                # As the true target policies do, it draws choices and adds no continuous noise.
                discrete = heads.best_choices(group.action, own.logits + gumbel(noise))
                action = own.mode()._replace(discrete=discrete)
                present = frames.step.present[-1:, :, slot]
                actions[group.name] = heads.as_vector(group.action, action, present).clip(-1, 1)
            return actions

        return jax.vmap(expected)(models.target, jax.random.split(key, self.preprocessor.team.size))

    def _loss(
        self, network: Independent, others: Array, batch: ReplayBatch
    ) -> tuple[Array, Metrics]:
        distribution = self._distributions(network, jax.tree.map(lambda x: x[:-1], batch.frames))
        counted = batch.acted & others
        terms: dict[str, list[tuple[Array, Array]]] = {}
        for group, slot in self.preprocessor.everyone.slots():
            own, valid = distribution[group.name], counted[..., slot]
            taken = batch.actions[group.name]
            taken = jax.tree.map(lambda x, valid=valid: jnp.where(valid[..., None], x, 0), taken)
            found = {"model_log_likelihood": own.log_probability(taken), "entropy": own.entropy()}
            if group.action.heads:
                found["model_accuracy"] = 1.0 * (own.mode().discrete == taken.discrete).all(-1)
            if group.action.continuous:
                found["model_error"] = abs(own.mode().continuous - taken.continuous).mean(-1)
            for name, values in found.items():
                terms.setdefault(name, []).append((values, valid))
        means = {
            name: losses.masked_mean(*(jnp.concatenate(x, -1) for x in zip(*pairs, strict=True)))
            for name, pairs in terms.items()
        }
        return -means["model_log_likelihood"] - ENTROPY_BONUS * means.pop("entropy"), means

    def _distributions(self, network: Independent, frames: Frame) -> dict[str, Distribution]:
        observed, last = self.preprocessor.observe_last(frames)
        inputs = Inputs(observed, last.fresh, last.step.present, last.step.position)
        _, outputs = network(network.initial_carry(last.fresh.shape[1]), inputs)
        return {
            g.name: Distribution(g.action, "gaussian", outputs[g.name], last.step.masks.get(g.name))
            for g in self.preprocessor.everyone.groups
        }

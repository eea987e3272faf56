"""An intrinsic reward with its own network: random network distillation (Burda et al. 2019).

covey train examples/curiosity.py:Curious simple_spread --set algo.curiosity=0.1
"""

import jax
import jax.numpy as jnp
import optax

from covey.extend import MAPPO, MLP, masked_mean


class Curious(MAPPO):
    """MAPPO whose agents are also paid for seeing what a predictor hasn't learnt yet."""

    class Settings(MAPPO.Settings):
        curiosity: float = 0.1
        """The weight of the predictor's error in the reward."""
        predictor_rate: float = 1e-3
        """Adam's rate for the predictor."""

    def init_extra(self, state, rollout, key):
        target, predictor = {}, {}
        for name, x in self.observations(state, rollout).items():  # by group of like agents
            key, a, b = jax.random.split(key, 3)
            target[name], predictor[name] = (MLP((x.shape[-1], 64, 16), k) for k in (a, b))
        return target, predictor, optax.adam(self.settings.predictor_rate).init(predictor)

    def surprise(self, predictor, state, rollout):  # [time, copies, agents]
        target, seen = state.extra[0], self.observations(state, rollout)
        errors = [predictor[name](x[1:]) - target[name](x[1:]) for name, x in seen.items()]
        return jnp.concatenate([jnp.square(error).mean(-1) for error in errors], -1)

    def mean_surprise(self, predictor, state, rollout):
        return masked_mean(self.surprise(predictor, state, rollout), self.team.take(rollout.acted))

    def rewards(self, state, rollout):
        bonus = self.surprise(state.extra[1], state, rollout) * self.team.take(rollout.acted)
        return super().rewards(state, rollout) + self.settings.curiosity * bonus

    def update_extra(self, state, rollout, key):
        target, predictor, moments = state.extra
        gradients = jax.grad(self.mean_surprise)(predictor, state, rollout)
        steps, moments = optax.adam(self.settings.predictor_rate).update(gradients, moments)
        return target, optax.apply_updates(predictor, steps), moments

    def metrics(self, state, rollout):
        return {"surprise": self.mean_surprise(state.extra[1], state, rollout)}

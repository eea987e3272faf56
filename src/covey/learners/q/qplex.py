"""QPLEX (Wang et al. 2021): QMIX with a mixer that also reads the joint action."""

import jax.numpy as jnp
from jax import Array

from covey.learners.preprocessor import Preprocessor
from covey.learners.q.learner import QMIX, Choices
from covey.learners.q.settings import QPLEXSettings
from covey.nn import heads
from covey.nn.mixers import DuplexMixer


class QPLEX(QMIX):
    """Q-learning through a duplex dueling mixer, which can fit any joint value."""

    Settings = QPLEXSettings

    def new_mixer(self, preprocessor: Preprocessor, key: Array) -> DuplexMixer:
        s, team = self.settings, self.team
        choices = sum(group.size * group.action.choices for group in team.groups)
        state_size = preprocessor.global_state_size
        return DuplexMixer(team.size, state_size, choices, s.mixer_width, s.mixer_heads, key)

    def value(self, mixer: DuplexMixer, choices: Choices, state: Array) -> Array:
        team, actions = self.team, list[Array]()
        for group, slot in team.slots():
            action = heads.one_hot(group.action, choices.discrete[group.name])
            actions += jnp.unstack(jnp.where(choices.counted[..., slot, None], action, 0), axis=-2)
        best = choices.greedy(team, choices.values).chosen(team)
        return mixer(choices.chosen(team), state, best, jnp.concatenate(actions, -1))[..., None]

"""Learned communication: each agent hears the mean of the messages of the others that are there.

covey train ippo simple_spread --set algo.network=examples/variants/commnet.py:CommNet --steps 300k
"""

import equinox as eqx
import jax
import jax.numpy as jnp

from covey.extend import MLP, Network


class CommNet(Network):
    uses_positions = False

    speakers: dict  # these two are by group
    listeners: dict
    slots: tuple = eqx.field(static=True)  # each group's name, and its places in the team

    def __init__(self, spec, key):
        self.slots = tuple((g.name, slot.start, slot.stop) for g, slot in spec.team.slots())
        width, self.speakers, self.listeners = spec.hidden[0], {}, {}
        for name, start, _ in self.slots:
            keys = jax.random.split(jax.random.fold_in(key, start))
            self.speakers[name] = MLP((spec.inputs[name], width, width), keys[0])
            sizes = 2 * width, *spec.hidden, spec.outputs[name]
            self.listeners[name] = MLP(sizes, keys[1], spec.gain)

    def __call__(self, carry, inputs):
        said = {name: self.speakers[name](inputs.features[name]) for name, *_ in self.slots}
        here = inputs.present[..., None]
        sent = jnp.where(here, jnp.concatenate(list(said.values()), -2), 0)
        others = jnp.maximum(here.sum(-2, keepdims=True) - here, 1)
        heard = (sent.sum(-2, keepdims=True) - sent) / others
        both = {name: (said[name], heard[..., a:b, :]) for name, a, b in self.slots}
        return carry, {name: self.listeners[name](x) for name, x in both.items()}

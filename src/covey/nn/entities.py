"""A network and a mixer that read sets of entities. No weight depends on how many there are."""

from dataclasses import replace
from functools import partial
from math import prod

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from covey.nn.kernels import attend as kernel
from covey.nn.kernels.library import instructions_for
from covey.nn.layers import MLP, rows_of
from covey.nn.layout import EntitySet, Layout, SetRows
from covey.nn.mixers import Mixer, State, Values
from covey.nn.networks import GCN, Independent, NetworkSpec
from covey.nn.torsos import Torso
from covey.system.compiler import computed
from covey.types import Team

Codes = Float[Array, "entities *batch width"]
HIGHEST_SCORE = 30.0  # its exponential is still far from overflowing


class EntityTorso(eqx.Module):
    """Each entity is encoded beside the agent's own features, and attention pools each set.

    If it `aims`, the score of an action that is aimed at an entity is that entity's code times a
    query. The queries are the last of the torso's outputs.
    """

    encoders: dict[str, MLP]  # by set
    torso: Torso
    layout: Layout = eqx.field(static=True)
    aims: bool = eqx.field(static=True)

    def __init__(self, spec: NetworkSpec, group: str, key: PRNGKeyArray, aims: bool) -> None:
        layout = spec.layouts[group]
        self.layout, self.aims = layout, aims
        key, *keys = jax.random.split(key, 1 + len(layout.sets))
        own = layout.own_size(spec.inputs[group])
        half = max(spec.hidden[0] // 4, 1)  # a code is values, and as many scores
        self.encoders = {
            each.name: MLP((layout.row_size(each) + own, 2 * half, 2 * half), own_key)
            for each, own_key in zip(layout.sets, keys, strict=True)
        }
        aimed = [each for each in layout.sets if aims and each.first_action is not None]
        outputs = spec.outputs[group] + sum(2 * half - s.count * s.takes_choices for s in aimed)
        sizes = own + half * len(layout.sets), *spec.hidden, outputs
        self.torso = Torso(sizes, spec.recurrent, spec.gain, key, spec.layer_norm)

    @property
    def carry_size(self) -> int:
        return self.torso.carry_size

    def __call__(
        self, carry: Array, x: Array, fresh: Array, waiting: Array | None = None
    ) -> tuple[Array, Array]:
        own, sets = self.layout.unpack(x)
        codes = {}
        for each, rows in sets.items():
            beside = jnp.broadcast_to(own, (each.count, *own.shape))
            codes[each] = self.encoders[each.name](jnp.concatenate([rows.features, beside], -1))
        pooled = [_attend(codes[each], rows.present) for each, rows in sets.items()]
        carry, outputs = self.torso(carry, jnp.concatenate([own, *pooled], -1), fresh, waiting)
        return carry, computed(_with_aimed_scores(outputs, codes, sets)) if self.aims else outputs


def _attend(codes: Codes, present: Array) -> Array:
    """Pool a set, with a head for each value. A blank entity that scores 0 is always there."""
    if instructions := instructions_for((codes, present), ()):
        batch = codes.shape[1:-1]
        flags = rows_of(jnp.broadcast_to(present, (*codes.shape[:-1], 1)))
        return kernel.attend(instructions, prod(batch), rows_of(codes), flags).reshape(*batch, -1)
    values, scores = jnp.split(codes, 2, -1)
    weights = present * jnp.exp(jnp.minimum(scores, HIGHEST_SCORE))
    return (weights * values).sum(0) / (1 + weights.sum(0))


def _with_aimed_scores(
    outputs: Array, codes: dict[EntitySet, Codes], sets: dict[EntitySet, SetRows]
) -> Array:
    """Swap the queries at the end of `outputs` for the scores of the choices aimed at entities."""
    scores = {}
    for each, code in codes.items():
        if each.first_action is not None:
            outputs, query = jnp.split(outputs, [outputs.shape[-1] - code.shape[-1]], -1)
            scores[each] = computed((code * query).sum(-1)) / code.shape[-1] ** 0.5
    for each in sorted((s for s in scores if s.takes_choices), key=lambda s: s.choices.start):
        before, after = jnp.split(outputs, [each.choices.start], -1)
        outputs = jnp.concatenate([before, jnp.moveaxis(scores[each], 0, -1), after], -1)
    for each in (s for s in scores if s.gated and s.count):
        choices, choice = np.arange(outputs.shape[-1], dtype=np.float32), sets[each].choice
        aimed = (choices >= each.choices.start) & (choice[0] > 0)
        placed = jnp.where(choice == 1 + choices, scores[each][..., None], 0).sum(0)
        outputs = jnp.where(aimed, placed, outputs)
    return outputs


class EntityNetwork(Independent):
    """Agents that read their observations as sets, and may aim actions at the entities."""

    reads_entities = True

    def __init__(self, spec: NetworkSpec, key: PRNGKeyArray, aims: bool = True) -> None:
        super().__init__(spec, key, partial(EntityTorso, aims=aims))


class EntityCritic(GCN):
    """Each agent's view is read as sets, and then the agents attend to one another."""

    attends = True
    reads_entities = True

    def __init__(self, spec: NetworkSpec, key: PRNGKeyArray) -> None:
        def encoder(asked: NetworkSpec, key: PRNGKeyArray) -> Independent:
            return EntityNetwork(replace(asked, hidden=spec.hidden[:1]), key, aims=False)

        super().__init__(spec, key, encoder)


class EntityMixer(Mixer):
    """QMIX's two monotonic layers, on the joined observations.

    An agent's weights come from a summary of its own view, and from the mean of everyone's.
    """

    reads_state = False
    reads_entities = True

    encoders: dict[str, MLP]
    first_weights: MLP
    others: MLP  # the first bias, the second weights and the second bias
    layouts: tuple[Layout, ...] = eqx.field(static=True)
    team: Team = eqx.field(static=True)

    def __init__(
        self,
        agents: int,
        state_size: int,
        width: int,
        key: PRNGKeyArray,
        team: Team,
        layouts: dict[str, Layout],
    ) -> None:
        first_key, other_key, *keys = jax.random.split(key, 2 + len(layouts))
        self.team, self.layouts = team, tuple(layouts[group.name] for group in team.spec.groups)
        self.encoders = {
            name: MLP((layout.summary_size, 2 * width, width), key)
            for (name, layout), key in zip(layouts.items(), keys, strict=True)
        }
        self.first_weights = MLP((2 * width, width), first_key, gain=0.3)
        self.others = MLP((width, 2 * width, 2 * width + 1), other_key, gain=0.3)

    def __call__(self, values: Values, state: State) -> Float[Array, "*batch"]:
        each = []
        for group, layout in zip(self.team.spec.groups, self.layouts, strict=True):
            views, state = jnp.split(state, [group.size * layout.size], -1)
            summary = layout.summary(views.reshape(*views.shape[:-1], group.size, -1))
            each.append(self.encoders[group.name](summary, rectified=True))
        codes = jnp.concatenate(each, -2)
        context, own = codes.mean(-2), self.team.take(codes, -2)
        weights = self.first_weights((own, jnp.broadcast_to(context[..., None, :], own.shape)))
        width = own.shape[-1]
        bias, second, last = jnp.split(self.others(context), [width, 2 * width], -1)
        hidden = jax.nn.elu((values[..., None] * abs(weights)).sum(-2) + bias)
        return (hidden * abs(second)).sum(-1) + last[..., 0]

"""Where the sets of entities are in what an entity network is given."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


@dataclass(frozen=True)
class EntitySet:
    """A row is an entity's features, whether it is present, and if gated, its `SetRows.choice`."""

    name: str
    count: int
    features: int
    first_action: int | None = None
    gated: bool = False  # only some agents aim at it; see `Entities.aimed_if`

    @property
    def size(self) -> int:
        return self.features + 1 + self.gated

    @property
    def takes_choices(self) -> bool:
        """Whether every agent has a choice for each of them."""
        return self.first_action is not None and not self.gated

    @property
    def choices(self) -> slice:
        assert self.first_action is not None
        return slice(self.first_action, self.first_action + self.count)


class SetRows(NamedTuple):
    """A set's entities, which are the first axis."""

    features: Array  # of every step of the history
    present: Array  # [count, ..., 1]
    choice: Array  # likewise, in a gated set: 1 + the choice that is aimed at it, or 0 for none


@dataclass(frozen=True)
class Layout:
    """An input is `history` of the agent's own vectors, then as many of each set, newest first.

    Any images' codes follow, and last, for a critic, the action that it is to value.
    """

    own: int
    sets: tuple[EntitySet, ...]
    history: int = 1
    last_action: int = 0  # its width, where each own vector ends with one
    action: int = 0

    @property
    def size(self) -> int:
        """The size of an input, without any codes or action to value."""
        frame = self.own + self.last_action + sum(each.count * each.size for each in self.sets)
        return self.history * frame

    def own_size(self, inputs: int) -> int:
        """How many of a network's `inputs` `unpack` gives as the agent's own features."""
        aimed = sum(each.count for each in self.sets if each.takes_choices)
        own = self.history * (self.own + self.last_action) + inputs - self.size
        return own - aimed * self._actions

    def row_size(self, each: EntitySet) -> int:
        return self.history * (each.features + 1) + each.takes_choices * self._actions

    @property
    def summary_size(self) -> int:
        return self.own_size(self.size) + sum(map(self.row_size, self.sets))

    def unpack(self, x: Array) -> tuple[Array, dict[EntitySet, SetRows]]:
        """The agent's own features [..., size], and each set's rows.

        The part of an action that is aimed at an entity joins that entity's row.
        """
        own, actions, rows = [], [], dict[EntitySet, list[Array]]()
        newest = dict[EntitySet, list[Array]]()
        for _ in range(self.history):
            vector, action, x = jnp.split(x, [self.own, self.own + self.last_action], -1)
            own.append(vector)
            actions += [action] if self.last_action else []
        for each in self.sets:
            for _ in range(self.history):
                flat, x = jnp.split(x, [each.count * each.size], -1)
                table = jnp.moveaxis(flat.reshape(*x.shape[:-1], each.count, each.size), -2, 0)
                rows.setdefault(each, []).append(table[..., : each.features + 1])
                newest.setdefault(each, jnp.split(table[..., each.features :], [1], -1))
        codes, action = jnp.split(x, [x.shape[-1] - self.action], -1)
        aimed = sorted((s for s in self.sets if s.takes_choices), key=lambda s: -s.choices.start)
        for rest in [*actions, action] if self.action else actions:
            for each in aimed:
                before, at, after = jnp.split(rest, [each.choices.start, each.choices.stop], -1)
                rows[each].append(jnp.moveaxis(at, -1, 0)[..., None])
                rest = jnp.concatenate([before, after], -1)
            own.append(rest)
        joined = {each: SetRows(jnp.concatenate(x, -1), *newest[each]) for each, x in rows.items()}
        return jnp.concatenate([*own, codes], -1), joined

    def summary(self, x: Array) -> Array:
        """The agent's own features, and the mean row of each set."""
        own, sets = self.unpack(x)
        means = (rows.features.sum(0) / max(each.count, 1) for each, rows in sets.items())
        return jnp.concatenate([own, *means], -1)

    @property
    def _actions(self) -> int:
        """How many actions an input holds."""
        return self.history * bool(self.last_action) + bool(self.action)

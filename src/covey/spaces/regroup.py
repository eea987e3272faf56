"""Moves arrays from one spec's groups to another's, where both have the same agents."""

from collections.abc import Mapping
from itertools import groupby

import jax
import jax.numpy as jnp
import numpy as np

from covey.types import EnvSpec, Group, TimeStep, Tree

# The fields of a time step that have one number for each agent.
BY_AGENT = "present", "acting", "reward", "waiting", "away", "shaping", "infos"


def act_alike(a: EnvSpec, b: EnvSpec) -> bool:
    """Whether two specs split each agent's actions into the same heads."""
    first, second = ({x: g.action for g in spec.groups for x in g.agents} for spec in (a, b))
    return first == second


def restacked(
    by_group: Mapping[str, Tree], spec: EnvSpec, groups: tuple[Group, ...], axis: int
) -> dict[str, Tree]:
    """Stack the rows of each of `groups`, from arrays that hold `spec`'s groups on this axis."""
    places = {agent: (g.name, row) for g in spec.groups for row, agent in enumerate(g.agents)}

    def rows_of(group: Group) -> Tree:
        if group in spec.groups:
            return by_group[group.name]
        parts = []
        for name, run in groupby(map(places.__getitem__, group.agents), lambda place: place[0]):
            rows = np.array([row for _, row in run])
            parts.append(jax.tree.map(lambda x, rows=rows: x.take(rows, axis), by_group[name]))
        return jax.tree.map(lambda *xs: jnp.concatenate(xs, axis), *parts)

    return {group.name: rows_of(group) for group in groups}


def reordered(tree: Tree, old: EnvSpec, new: EnvSpec, axis: int) -> Tree:
    """Put arrays that have every agent on this axis into the `new` spec's order of agents."""
    order = np.array([old.agents.index(agent) for agent in new.agents])
    return tree if old.agents == new.agents else jax.tree.map(lambda x: x.take(order, axis), tree)


def regrouped(step: TimeStep, old: EnvSpec, new: EnvSpec, axis: int) -> TimeStep:
    """Move a time step, whose agents are on this axis, to the `new` spec's groups."""
    rows = step.present.shape[:axis]
    masks = {g.name: jnp.ones((*rows, g.size, g.action.choices), bool) for g in old.groups}
    masked = tuple(g for g in new.groups if step.masks and g.action.heads)
    pictured = tuple(g for g in new.groups if new.images_in(g))
    by_agent = {name: getattr(step, name) for name in ("position", *BY_AGENT)}
    return step._replace(
        features=restacked(step.features, old, new.groups, axis),
        masks=restacked(masks | step.masks, old, masked, axis),
        images=step.images and restacked(step.images, old, pictured, axis),
        ruled=step.ruled and restacked(step.ruled, old, new.groups, axis),
        **reordered(by_agent, old, new, axis),
    )

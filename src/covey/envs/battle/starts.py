"""How an episode starts: which units there are, where they stand, and how they are numbered."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.data import SIDE, Draft, Map, Squad
from covey.envs.battle.game.roster import PACKING, Field, Roster
from covey.errors import InputError

SQUADS_REORDERED = 0.02  # the share of episodes in which a map's enemy squads come in any order
MIDDLE, CLEARING = SIDE / 2, 2.0  # SMACv2's enemies start this far from the middle, on each axis
DIAGONALS = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)], np.float32)
Placed = list[tuple[str, float, float]]


class Start(NamedTuple):
    """The units that an episode starts with, allies first."""

    kind: Array  # int32 [units]
    place: Array  # [units, 2]


def make_start(battle: Map | Draft, field: Field) -> Callable[[Array], Start]:
    return _on_map(battle, field) if isinstance(battle, Map) else _drafted(battle, field)


def _on_map(battle: Map, field: Field) -> Callable[[Array], Start]:
    # SMAC numbers allies by type, then x, then y.
    placed = sorted(_deploy(battle, battle.allies, field)) + _deploy(battle, battle.enemies, field)
    kind = np.array([field.names.index(name) for name, _, _ in placed], np.int32)
    place = np.array([place for _, *place in placed], np.float32)
    squad = np.repeat(range(len(battle.enemies)), [each.count for each in battle.enemies])

    def start(key: Array) -> Start:
        draws = jax.random.uniform(key, (2, field.enemies + 1))
        later = field.enemies * draws[0, : len(battle.enemies)].argsort()[squad]
        created = np.arange(field.enemies) + later * (draws[0, -1] < SQUADS_REORDERED)
        order = field.allies + _as_listed(created, draws[1, 1:])
        order = jnp.concatenate([np.arange(field.allies), order])
        return Start(jnp.asarray(kind)[order], jnp.asarray(place)[order])

    return start


def _as_listed(created: Array | np.ndarray, coins: Array) -> Array:
    """Order enemies as the game does: newest first, a coin puts each at the front or the end."""
    age = created.max() + 1 - created
    return jnp.where(coins < 0.5, age, -age).argsort()


def _deploy(battle: Map, squads: Sequence[Squad], field: Field) -> Placed:
    """Put each unit on the first free point of a grid, centred on its squad's place."""
    placed, terrain, grid = Placed(), field.terrain, _grid()
    for squad in squads:
        unit = battle.unit(squad.unit)
        if not terrain.ground[int(squad.at[0]), int(squad.at[1])]:
            raise InputError(f"The {squad.unit} squad at {list(squad.at)} isn't on the ground.")
        places = squad.at + grid * 2 * unit.radius * PACKING
        for corner in DIAGONALS:
            cells = (places + corner * unit.radius * 0.7).clip(0, SIDE - 1).astype(int)
            on_map = ((places > 0) & (places < SIDE)).all(1)
            places = places[on_map & terrain.walkable[*cells.T]]
        for name, *place in placed:
            other = field.kinds[field.names.index(name)]
            if (other.moves_by == "flying") == (unit.moves_by == "flying"):
                room = (unit.radius + other.radius) * PACKING - 1e-3
                places = places[np.linalg.norm(places - place, axis=1) > room]
        if len(places) < squad.count:
            raise InputError(f"There is no room for {squad.count} {squad.unit} on this terrain.")
        placed += [(squad.unit, x, y) for x, y in places[: squad.count].round(4).tolist()]
    return placed


def _grid() -> np.ndarray:
    """Whole points by their distance from the middle, and then anticlockwise from the south."""
    x, y = np.indices((2 * SIDE + 1,) * 2).reshape(2, -1) - SIDE
    return np.stack([x, y], -1)[np.lexsort((np.arctan2(x, -y) % (2 * np.pi), x**2 + y**2))]


def _drafted(battle: Draft, field: Field) -> Callable[[Array], Start]:
    n, m = battle.sizes
    numbers = jnp.array([field.names.index(name) for name in battle.race.units], jnp.int32)

    def start(key: Array) -> Start:
        keys = jax.random.split(key, 5)
        team, extras = _team(battle, n, keys[0]), _team(battle, m - n, keys[1])
        kind = numbers[jnp.concatenate([team, team, extras])]
        roster = Roster(field, kind[:, None])
        draws = jax.random.uniform(keys[2], (1 + m,))
        surrounded = _surrounded(roster, keys[3])
        place = jnp.where(draws[0] < 0.5, _reflected(n, m, keys[4]), surrounded)
        place = place.clip(roster.radius, SIDE - roster.radius)
        # Kinds are numbered by name, so this is SMACv2's order of allies.
        allies = jnp.lexsort((place[:n, 1], place[:n, 0], kind[:n]))
        order = jnp.concatenate([allies, n + _as_listed(np.arange(m), draws[1:])])
        return Start(kind[order], place[order])

    return start


def _team(battle: Draft, size: int, key: Array) -> Array:
    """Draw a team's unit types. They aren't all the race's last type, if that can't win alone."""
    weights = np.array(battle.race.weights)
    last, drawn = len(weights) - 1, []
    is_last = np.eye(last + 1)[-1]
    must_change = jnp.bool(not battle.race.last_stands_alone)
    for i, draw in enumerate(jax.random.uniform(key, (size,))):
        # While all so far are of that type, weigh it by the chance that a later unit differs.
        chances = weights * (1 - must_change * weights[last] ** (size - 1 - i) * is_last)
        drawn.append((draw * chances.sum() >= chances.cumsum()[:-1]).sum())
        must_change &= drawn[-1] == last
    return jnp.array(drawn, jnp.int32)


def _reflected(n: int, m: int, key: Array) -> Array:
    """Place allies in the west, an enemy mirroring each, and extra enemies anywhere in the east."""
    draws = jax.random.uniform(key, (m, 2))
    allies = draws[:n] * np.array([MIDDLE - 1, SIDE])
    extras = draws[n:] * np.array([MIDDLE, SIDE]) + np.array([MIDDLE, 0])
    return jnp.concatenate([allies, allies.at[:, 0].set(SIDE - allies[:, 0]), extras])


def _surrounded(roster: Roster, key: Array) -> Array:
    """Place allies in the middle, and enemies in one to four groups, each on its own diagonal."""
    n, m = roster.field.allies, roster.field.enemies
    count, shuffle, depth, membership = jnp.split(jax.random.uniform(key, (9 + m,)), [1, 5, 9])
    group = (membership * jnp.floor(1 + 4 * count)).astype(jnp.int32)
    out = CLEARING + depth * (MIDDLE - CLEARING)
    points = MIDDLE + jnp.asarray(DIAGONALS)[shuffle.argsort()] * out[:, None]
    centres = jnp.concatenate([jnp.full((n, 2), MIDDLE), points[group]])
    earlier = jnp.tril(group[:, None] == group, -1).sum(1)
    pattern = jnp.asarray(_grid()[:m], jnp.float32)[jnp.concatenate([np.arange(n), earlier])]
    return centres + pattern * 2 * roster.radius * PACKING

"""Players walk to food, and load it together if their levels add up to its own."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from gymnasium import spaces
from jax import Array

from covey.envs.base import Env
from covey.envs.grid import WIDEST, Board, as_bits, pick, places_on_board
from covey.settings.base import Count, Settings, Steps
from covey.spaces.layout import make_spec
from covey.types import Actions, Entities, TimeStep

MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)])  # by action
LOAD, HIGHEST_LEVEL = 5, 2
UNSEEN = -1, -1, 0
PLAYER, FOOD = (40, 105, 215), (215, 75, 55)


class Field(Settings):
    """The parameters that a task's name gives."""

    side: Annotated[Count, pydantic.Field(ge=5, le=WIDEST)]
    players: Annotated[Count, pydantic.Field(ge=2, le=20)]
    foods: Annotated[Count, pydantic.Field(le=20)]
    sight: Count
    coop: bool


class ForagingSettings(Settings):
    paper_food: bool = False
    """Draw foods' levels as lbforaging 1 did for the benchmark paper. The highest is one lower."""
    max_episode_steps: Steps = 50
    """The time limit."""


class Things(NamedTuple):
    place: Array  # int32 [count, 2]: row and column
    level: Array  # int32 [count]. A food that is gone has 0.


class ForagingState(NamedTuple):
    players: Things
    foods: Things  # in reading order
    all_food: Array  # the sum of their levels at the start
    time: Array


class ForagingEnv(Env):
    def __init__(self, field: Field, settings: ForagingSettings) -> None:
        self.field, self.settings, n = field, settings, field.players
        levels = [HIGHEST_LEVEL * min(n, 3)] * field.foods + [HIGHEST_LEVEL] * n
        high = np.array([(field.side - 1, field.side - 1, x) for x in levels], np.float32).ravel()
        seen = spaces.Box(np.tile(np.array(UNSEEN, np.float32), len(levels)), high)
        agents = [f"agent_{i}" for i in range(n)]
        own = 3 * field.foods
        foods = Entities("foods", 0, field.foods, 3, position_size=2, origin=own, blank=UNSEEN)
        others = replace(foods, name="players", start=own + 3, count=n - 1)
        spec = make_spec(
            dict.fromkeys(agents, seen),
            dict.fromkeys(agents, spaces.Discrete(len(MOVES))),
            position_size=2,
            max_steps=settings.max_episode_steps,
            entities={"agent": [foods, others]},
        )
        self.spec = replace(spec, all_act=True)
        self._self_first = np.array([[i, *np.delete(range(n), i)] for i in range(n)])

    def reset(self, key: Array) -> tuple[ForagingState, TimeStep]:
        field, n = self.field, self.field.players
        where, how_high = jax.random.uniform(key, (2, n + field.foods))
        places, placed = _scatter(field, where)
        levels = 1 + (how_high[:n] * HIGHEST_LEVEL).astype(jnp.int32)
        most = jnp.sort(levels)[:3].sum()
        drawn = 1 + (how_high[n:] * (most - self.settings.paper_food)).astype(jnp.int32)
        foods = Things(places[n:], (most if field.coop else drawn) * placed[n:])
        # Sort the foods into reading order, by a product with the matrix of that permutation.
        cell = foods.place @ np.array([field.side, 1]) * field.foods + np.arange(field.foods)
        order = (cell[:, None] > cell).sum(1) == np.arange(field.foods)[:, None]
        foods = jax.tree.map(lambda x: order.astype(jnp.int32) @ x, foods)
        state = ForagingState(Things(places[:n], levels), foods, foods.level.sum(), jnp.int32(0))
        return state, self._time_step(state, 0.0)

    def step(
        self, state: ForagingState, actions: Actions, key: Array
    ) -> tuple[ForagingState, TimeStep]:
        (place, level), foods = state.players, state.foods
        chosen = actions["agent"].discrete[:, 0]
        wanted = place + jnp.asarray(MOVES, jnp.int32)[chosen]
        on_food = ((_manhattan(wanted, foods.place) == 0) & (foods.level > 0)).any(1)
        inside = ((wanted >= 0) & (wanted < self.field.side)).all(1)
        wanted = jnp.where((inside & ~on_food)[:, None], wanted, place)
        # All who want one cell stay. So a player can walk onto one whose own move failed.
        uncontested = (_manhattan(wanted, wanted) == 0).sum(1, keepdims=True) == 1
        place = jnp.where(uncontested, wanted, place)

        lifts = ((_manhattan(place, foods.place) == 1) & (chosen == LOAD)[:, None]) * level[:, None]
        loaded = foods.level * (lifts.sum(0) >= foods.level)
        reward = (lifts * loaded / jnp.maximum(lifts.sum(0) * state.all_food, 1)).sum(1)
        foods = foods._replace(level=foods.level - loaded)
        after = ForagingState(Things(place, level), foods, state.all_food, state.time + 1)
        return after, self._time_step(after, reward)

    def draw(self, state: ForagingState) -> np.ndarray:
        side, limit = self.field.side, self.settings.max_episode_steps
        board = Board(side, side, f"step {state.time}/{limit}")
        for things, shape, colour in (
            (state.foods, board.disc, FOOD),
            (state.players, board.square, PLAYER),
        ):
            for place, level in zip(things.place.tolist(), things.level, strict=True):
                if level:
                    shape(place, 0.8, colour)
                    board.label(place, level)
        return board.pixels()

    def places_in_picture(self, state: ForagingState) -> np.ndarray:
        return places_on_board(self.field.side, self.field.side, np.asarray(state.players.place))

    def observation_names(self, agent: str) -> list[str]:
        foods = [f"food {i}" for i in range(self.field.foods)]
        things = [*foods, "own", *(f"other player {i}" for i in range(self.field.players - 1))]
        return [f"{thing}.{x}" for thing in things for x in ("row", "column", "level")]

    def action_names(self, agent: str) -> list[str]:
        return ["stay", "north", "south", "west", "east", "load"]

    def _time_step(self, state: ForagingState, reward: Array | float) -> TimeStep:
        (place, level), foods, sight = state.players, state.foods, self.field.sight
        corner = jnp.maximum(place - sight, 0)[:, None]  # of each player's view
        near = (abs(foods.place - place[:, None]) <= sight).all(-1) & (foods.level > 0)
        # lbforaging shows players in a full window from that corner, even beyond `sight`.
        mates = place[self._self_first] - corner
        in_view = ((mates >= 0) & (mates <= 2 * sight)).all(-1)
        seen = [
            _visible_first(foods.place - corner, jnp.broadcast_to(foods.level, near.shape), near),
            _visible_first(mates, level[self._self_first], in_view),
        ]
        left = foods.level.sum()
        return self.time_step(
            {"agent": jnp.concatenate(seen, 1)},
            position=place,
            reward=reward,
            terminated=(left == 0) & (state.time > 0),
            truncated=state.time >= self.settings.max_episode_steps,
            metrics={"cleared": left == 0},
        )


def _scatter(field: Field, draws: Array) -> tuple[Array, Array]:
    """Place the players and then the foods. Return the places, and whether each found room.

    Food keeps off the edge, and far enough from other food that no cell touches two.
    """
    side, rows = field.side, np.arange(field.side, dtype=np.int32)
    inner = (rows > 0) & (rows < side - 1)
    free, places = as_bits(np.ones((side, side), bool)), []
    for i, draw in enumerate(draws):
        if i == field.players:
            free &= as_bits(np.outer(inner, inner))
        row, column = pick(free, side, draw)
        reach = (2 if i >= field.players else 0) - abs(rows - row)  # along each row
        taken = (1 << column + reach + 1) - (1 << jnp.maximum(column - reach, 0))
        free &= ~jnp.where(reach >= 0, taken, 0)
        places.append(jnp.stack([row, column]))
    place = jnp.stack(places)
    return place, place[:, 0] < field.side


def _manhattan(these: Array, those: Array) -> Array:
    """The distance in moves between each pair of places, as [these, those]."""
    return abs(these[:, None] - those).sum(-1)


def _visible_first(place: Array, level: Array, visible: Array) -> Array:
    """List each viewer's visible things in order, padded with UNSEEN, as [viewers, things, 3]."""
    count = visible.shape[1]
    earlier = (visible[:, None] & np.tri(count, k=-1, dtype=bool)).sum(-1)
    goes_to = visible[:, None] & (earlier[:, None] == np.arange(count)[:, None])
    rows = jnp.concatenate([place, level[..., None]], -1) - np.array(UNSEEN)
    return (goes_to[..., None] * rows[:, None]).sum(2) + np.array(UNSEEN)

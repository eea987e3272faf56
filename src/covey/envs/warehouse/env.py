"""Robots carry requested shelves to the goal, and must put each back before taking another."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from covey.envs.base import Env
from covey.envs.grid import INK, Board, as_bits, pick, places_on_board
from covey.envs.warehouse.traffic import who_moves
from covey.errors import InputError
from covey.settings.base import Settings, Steps
from covey.spaces.layout import make_spec
from covey.types import Actions, TimeStep

FORWARD, LEFT, RIGHT, TOGGLE = range(1, 5)  # 0 does nothing
AHEAD = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)], np.int32)  # facing up, down, left and right
TURNED = np.array([range(4), range(4), (2, 3, 1, 0), (3, 2, 0, 1), range(4)], np.int32)  # by action
VIEW = np.indices((3, 3)).reshape(2, -1).T - 1
EMPTY, SHELF, REQUESTED = range(3)  # what a cell holds
BLOCK = 9, 3  # the rows and columns of a block of shelves, with the aisle before it
SHELVES = {SHELF: (165, 172, 190), REQUESTED: (30, 160, 120)}
UNLOADED, LOADED = (245, 150, 40), (215, 60, 50)


class WarehouseSettings(Settings):
    max_steps: Steps = 500
    """The time limit."""


class WarehouseState(NamedTuple):
    place: Array  # int32 [robots, 2]: row and column
    facing: Array
    carrying: Array
    shelves: Array  # int8 [rows, columns]
    deliveries: Array
    time: Array


class WarehouseEnv(Env):
    def __init__(
        self, blocks: tuple[int, int], robots: int, requests: int, settings: WarehouseSettings
    ) -> None:
        self.robots, self.requests, self.settings = robots, requests, settings
        rows, columns = self.shape = BLOCK[0] * blocks[0] + 2, BLOCK[1] * blocks[1] + 1
        self.goals = [(rows - 1, columns // 2 - 1), (rows - 1, columns // 2)]
        self.aisle = np.zeros(self.shape, bool)
        self.aisle[:: BLOCK[0]] = self.aisle[:, :: BLOCK[1]] = self.aisle[-1] = True
        self.aisle[-BLOCK[0] - 1 :, [column for _, column in self.goals]] = True
        if requests >= (shelves := (~self.aisle).sum()):
            raise InputError(f"A warehouse of {shelves} shelves can't have {requests} requests.")
        self._cells = np.arange(rows * columns).reshape(self.shape)
        agents = [f"agent_{i}" for i in range(robots)]
        spec = make_spec(
            dict.fromkeys(agents, spaces.Box(-np.inf, np.inf, (8 + 7 * len(VIEW),))),
            dict.fromkeys(agents, spaces.Discrete(len(TURNED))),
            position_size=2,
            max_steps=settings.max_steps,
        )
        self.spec = replace(spec, all_act=True)

    def reset(self, key: Array) -> tuple[WarehouseState, TimeStep]:
        place_key, facing_key, request_key = jax.random.split(key, 3)
        cell = jax.random.choice(place_key, self._cells.size, (self.robots,), replace=False)
        wanted = jax.random.choice(request_key, self._cells[~self.aisle], (self.requests,), False)
        state = WarehouseState(
            place=jnp.stack(jnp.divmod(cell, self.shape[1]), -1),
            facing=jax.random.randint(facing_key, (self.robots,), 0, len(AHEAD)),
            carrying=jnp.zeros(self.robots, bool),
            shelves=jnp.int8(~self.aisle) + jnp.isin(self._cells, wanted),
            deliveries=jnp.int32(0),
            time=jnp.int32(0),
        )
        return state, self._time_step(state, 0.0)

    def step(
        self, state: WarehouseState, actions: Actions, key: Array
    ) -> tuple[WarehouseState, TimeStep]:
        chosen = actions["agent"].discrete[:, 0]
        place, shelves = self._drive(state, chosen == FORWARD)
        toggled = jnp.where(
            state.carrying, _at(self.aisle, place), _at(state.shelves, place) != EMPTY
        )
        reward = jnp.zeros(self.robots, jnp.int32)
        for goal, draw in zip(self.goals, jax.random.uniform(key, (2,)), strict=True):
            delivered = shelves[goal] == REQUESTED
            row, column = pick(as_bits(shelves == SHELF), self.shape[1], draw)
            asked = self._cells == row * self.shape[1] + column
            shelves += delivered * (jnp.int8(asked) - (self._cells == self._cells[goal]))
            reward += delivered & (place == np.array(goal)).all(1)
        after = WarehouseState(
            place=place,
            facing=jnp.asarray(TURNED)[chosen, state.facing],
            carrying=jnp.where(chosen == TOGGLE, toggled, state.carrying),
            shelves=shelves,
            deliveries=state.deliveries + reward.sum(),
            time=state.time + 1,
        )
        return after, self._time_step(after, reward)

    def draw(self, state: WarehouseState) -> np.ndarray:
        caption = f"step {state.time}/{self.settings.max_steps}, delivered {state.deliveries}"
        board = Board(*self.shape, caption)
        for goal in self.goals:
            board.square(goal, 1, INK)
            board.label(goal, "G")
        for place in np.argwhere(state.shelves).tolist():
            board.square(place, 0.9, SHELVES[int(state.shelves[*place])])
        for place, facing, carrying in zip(*state[:3], strict=True):
            board.disc(place.tolist(), 0.7, LOADED if carrying else UNLOADED)
            board.disc((place + 0.2 * AHEAD[facing]).tolist(), 0.2, INK)
        return board.pixels()

    def places_in_picture(self, state: WarehouseState) -> np.ndarray:
        return places_on_board(*self.shape, np.asarray(state.place))

    def observation_names(self, agent: str) -> list[str]:
        facing = [f"facing {way}" for way in ("up", "down", "left", "right")]
        own = [f"own.{x}" for x in ("column", "row", "carrying", *facing, "in aisle")]
        cells = [f"cell at row {row:+}, column {column:+}" for row, column in VIEW]
        return own + [
            f"{cell}.{x}" for cell in cells for x in ("robot", *facing, "shelf", "requested")
        ]

    def action_names(self, agent: str) -> list[str]:
        return ["stay", "forward", "turn left", "turn right", "load or unload"]

    def _drive(self, state: WarehouseState, forward: Array) -> tuple[Array, Array]:
        """Move the robots that go forward, and return their new places and the grid of shelves."""
        place, carrying, shelves = state.place, state.carrying, state.shelves
        ahead = (place + jnp.asarray(AHEAD)[state.facing]).clip(0, np.array(self.shape) - 1)
        cell, next_cell = self._cell_number(place), self._cell_number(ahead)
        carried_ahead = ((next_cell[:, None] == cell) & carrying).any(1)
        shelf_ahead = (_at(shelves, ahead) != EMPTY) & ~carried_ahead
        moves = who_moves(cell, jnp.where(forward & ~(carrying & shelf_ahead), next_cell, cell))
        load = _at(shelves, place) * (carrying & moves)
        for i in range(self.robots):
            shelves += load[i] * (jnp.int8(self._cells == next_cell[i]) - (self._cells == cell[i]))
        return jnp.where(moves[:, None], ahead, place), shelves

    def _time_step(self, state: WarehouseState, reward: Array | float) -> TimeStep:
        place, facing = state.place, jax.nn.one_hot(state.facing, len(AHEAD))
        view = place[:, None] + VIEW
        shelf = _at(jnp.pad(state.shelves, 1), view + 1)
        there = (view[:, :, None] == place).all(-1)
        # rware shows an empty cell as facing up.
        its_facing = jax.nn.one_hot((there * state.facing).sum(-1), len(AHEAD))
        cells = jnp.dstack([there.any(-1), its_facing, shelf != EMPTY, shelf == REQUESTED])
        own = place[:, ::-1], state.carrying, facing, _at(self.aisle, place)
        return self.time_step(
            {"agent": jnp.column_stack([*own, cells.reshape(self.robots, -1)])},
            position=place,
            reward=reward,
            truncated=state.time >= self.settings.max_steps,
            metrics={"deliveries": state.deliveries},
        )

    def _cell_number(self, place: Array) -> Array:
        return place[..., 0] * self.shape[1] + place[..., 1]


def _at(grid: Array | np.ndarray, place: Array) -> Array:
    return jnp.asarray(grid)[place[..., 0], place[..., 1]]

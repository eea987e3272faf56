"""The orders, observations and reward of one side of a battle, whose units come first."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.base import Env
from covey.envs.battle import scoring
from covey.envs.battle.data import Draft, Map
from covey.envs.battle.game.combat import retarget
from covey.envs.battle.game.roster import Field, Roster
from covey.envs.battle.game.units import NOBODY, Units
from covey.envs.battle.sensing import DIRECTIONS, FIRST_MOVE, FIRST_TARGET, STOP, Sensors
from covey.envs.battle.settings import BattleSettings
from covey.envs.battle.spotting import Spotted, nothing_spotted, spot
from covey.spaces.layout import make_spec
from covey.spaces.smac import NO_OP, ByAgent, smac_spaces
from covey.types import EnvSpec, TimeStep

MOVE = 2.0  # how far away the point is that a move heads for


class View(NamedTuple):
    """What one army is shown after a step."""

    observed: Array
    masks: Array
    state: Array
    position: Array
    reward: Array
    over: Array
    metrics: dict[str, Array]


class Army:
    def __init__(self, battle: Map | Draft, settings: BattleSettings) -> None:
        self.battle, self.settings, self.field = battle, settings, Field(battle)
        self.sensors = Sensors(battle, self.field, settings)

    def roster(self, units: Units) -> Roster:
        return Roster(self.field, units.kind[:, None])

    def order(self, units: Units, chosen: Array) -> Units:
        """Give the units their orders. As in the game, an impossible order is ignored."""
        roster, (n, m) = self.roster(units), self.battle.sizes
        rest, slot = (0, m), chosen - FIRST_TARGET
        possible = self.sensors.aimed_at(roster, roster.may_target[:n, :, 0] & units.alive)
        attacks = ((slot[:, None] == np.arange(m)) & possible).any(1)
        aim = jnp.where(attacks, slot + n * ~roster.heals[:n, 0], NOBODY)
        obeys = jnp.pad(attacks | ((chosen >= STOP) & (chosen < FIRST_TARGET)), rest) & units.alive
        heading = jnp.pad(chosen - FIRST_MOVE, rest, constant_values=-1)
        offset = MOVE * ((heading[:, None] == np.arange(4))[..., None] * DIRECTIONS).sum(1)
        target = jnp.where(obeys, jnp.pad(aim, rest), units.target)
        return retarget(units, target)._replace(
            ordered=jnp.where(obeys, jnp.pad(chosen != STOP, rest), units.ordered),
            recovering=jnp.where(obeys, 0, units.recovering),
            marching=jnp.where(obeys, offset.any(1), units.marching),
            goal_x=jnp.where(obeys, units.x + offset[:, 0], units.goal_x),
            goal_y=jnp.where(obeys, units.y + offset[:, 1], units.goal_y),
        )

    def spot(self, units: Units, key: Array, before: Spotted | None = None) -> Spotted | None:
        """Update which enemies are spotted. The result is None unless `obs_wipe_unspotted`."""
        if not self.settings.obs_wipe_unspotted:
            return None
        sight, _ = self.sensors.ranges(self.roster(units))
        return spot(before or nothing_spotted(*self.battle.sizes), units, sight, key)

    def view(
        self, units: Units, before: Units, last_actions: Array, time: Array, spotted: Spotted | None
    ) -> View:
        roster, progress, n = self.roster(units), time / self.battle.limit, self.field.allies
        masks, result = self.sensors.masks(roster, units), scoring.judge(roster, units)
        shown = np.arange(self.field.enemies) >= spotted.wiped[:, None] if spotted else True
        return View(
            self.sensors.observations(roster, units, masks, shown, last_actions, progress),
            masks,
            self.sensors.state(roster, units, last_actions, progress),
            jnp.stack([units.x[:n], units.y[:n]], -1),
            scoring.reward(roster, self.settings, before, units, result),
            result.over,
            {
                "win_rate": result.won,
                "dead_allies": (~units.alive[:n]).sum(),
                "dead_enemies": (~units.alive[n:]).sum(),
            },
        )


def battle_spec(sides: Mapping[str, tuple[Army, View]]) -> EnvSpec:
    """Build a spec from each role's army and its view's shapes. The first role gives the state."""
    observations: ByAgent = {}
    actions: ByAgent = {}
    entities = {}
    for role, (army, view) in sides.items():
        count, size = view.observed.shape
        own_observations, own_actions = smac_spaces(count, size, army.sensors.actions, role)
        observations |= own_observations
        actions |= own_actions
        entities[role] = army.sensors.entities(size)
    army, view = next(iter(sides.values()))
    spec = make_spec(
        observations,
        actions,
        sides=[[role] for role in sides],
        state_size=view.state.size,
        position_size=2,
        max_steps=army.battle.limit,
        entities=entities,
    )
    return replace(spec, all_act=True, masked=True, dead_action=NO_OP)


def battle_step(env: Env, views: Mapping[str, View], truncated: Array) -> TimeStep:
    """Build a time step from each role's view. The first role gives the state and the metrics."""
    first = next(iter(views.values()))
    return env.time_step(
        {role: view.observed for role, view in views.items()},
        masks={role: view.masks for role, view in views.items()},
        state=first.state,
        position=jnp.concatenate([view.position for view in views.values()]),
        reward=jnp.concatenate([jnp.full(len(view.masks), view.reward) for view in views.values()]),
        terminated=first.over,
        truncated=truncated,
        metrics=first.metrics,
    )

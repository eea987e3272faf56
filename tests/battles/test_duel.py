"""Battles in which agents command both armies."""

import jax
import numpy as np
import pytest
from support import lively

from covey.config.inherit import fitted
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.envs.battle.data import Map
from covey.envs.battle.duel import Duel
from covey.envs.battle.sensing import FIRST_MOVE, FIRST_TARGET, STOP
from covey.envs.battle.settings import BattleSettings
from covey.envs.source import open_source
from covey.play.policy import Policy
from covey.types import Action

NORTH, EAST = FIRST_MOVE, FIRST_MOVE + 2


def test_each_army_sees_moves_and_is_paid_as_the_other_would_be():
    allies, enemies = ([{"unit": "marine", "at": at}] for at in ([13.5, 15], [18.5, 17]))
    battle = Map.parse({"limit": 20, "allies": allies, "enemies": enemies, "attack_move": [9, 16]})
    env, key = Duel(battle, BattleSettings(enemy="agents")), jax.random.key(0)
    state, shown = jax.jit(env.reset)(key)
    step = jax.jit(env.step)

    def play(state, *moves):
        actions = [Action(np.int32([[move]]), np.zeros((1, 0))) for move in moves]
        return step(state, dict(zip(("agent", "enemy"), actions, strict=True)), key)

    for move in STOP, NORTH, EAST:
        state, shown = play(state, move, move)
        np.testing.assert_allclose(*shown.features.values(), atol=0.02)
        assert np.array_equal(*shown.masks.values())
    assert state.battle.units.x[1] < 18.5
    assert state.battle.units.y[1] < 17
    paid = 0
    for _ in range(3):
        state, shown = play(state, STOP, FIRST_TARGET)
        paid += shown.reward
    assert state.battle.units.life[0] < state.battle.units.life[1] == 45
    assert paid[1] > paid[0] == 0


@pytest.mark.parametrize(
    ("teams", "enemy", "scripted_allies"),
    [({"enemy": "script"}, "script", False), ({"agent": "script"}, "agents", True)],
)
def test_the_script_can_be_given_either_side(teams, enemy, scripted_allies):
    plan = plan_run("mappo", "3m", gather(None, {"env.enemy": "agents"}, teams=teams))
    assert (plan.config.env["enemy"], plan.config.env["scripted_allies"]) == (
        enemy,
        scripted_allies,
    )
    assert len(plan.teams.learning) == 1


def test_a_policy_from_self_play_acts_the_same_against_the_script():
    _, stored = lively("mappo", "3m", {"run.self_play": True})
    alone = fitted("run", stored, open_source("3m", {}))
    seen = {"agent_1": np.random.default_rng(0).normal(size=30)}
    masks = {"agent_1": {"action_mask": np.ones(9)}}
    both, one = (Policy(each).probabilities(seen, masks)["agent_1"] for each in (stored, alone))
    assert len(alone.teams.spec.agents) == 3
    np.testing.assert_allclose(both, one, atol=1e-6)

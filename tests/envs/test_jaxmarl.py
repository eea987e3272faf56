import sys

import numpy as np
import pytest
from support import TESTS, collect, iterate, start, tiny

import covey
from covey.config.file import RunSettings
from covey.training.trainer import shape_rewards
from covey.types import Clock

SETTINGS = tiny("mappo", **{"run.rollout_length": 4})


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.syspath_prepend(TESTS / "envs/stand_in")
    yield
    sys.modules.pop("jaxmarl", None)


@pytest.mark.parametrize(("burns_at", "final"), [(9, 3), (2, 2)])
def test_masks_the_world_state_and_both_endings_come_through(burns_at, final):
    trainer, state = start("mappo", "jaxmarl:kitchen", SETTINGS | {"env.burns_at": burns_at})
    step = collect(trainer, state).frames.step
    assert step.reward[1 : final + 1, 0].tolist() == [[1, 2]] * final  # the only legal actions
    assert step.state[1, 0].tolist() == [1, 1, 1, 1]
    assert step.last[:, 0].argmax() == final
    assert step.present[final].all() == (burns_at == 9)  # only a time limit bootstraps
    assert step.features["agent"][final, 0].tolist() == [[final], [final]]


@pytest.mark.parametrize(("lives", "won"), [(3, True), (4, False)])
def test_a_win_on_the_last_step_terminates_and_any_time_limit_truncates(lives, won):
    env = covey.make("jaxmarl:duel", burns_at=lives)
    env.reset(seed=0)
    for _ in range(3):
        _, _, terminated, truncated, infos = env.step(dict.fromkeys(env.agents, 2))
    assert (terminated["agent_0"], truncated["agent_0"]) == (won, not won)
    assert (infos["agent_0"]["metrics"]["win_rate"], infos["agent_0"]["noise"]) == (won, 2)


def test_shaped_and_team_rewards_are_learnt_from_and_never_reported():
    trainer, state = start("mappo", "jaxmarl:kitchen", SETTINGS | {"env.burns_at": 9})
    rollout, team = collect(trainer, state).rollout(0), trainer.learners[0].team

    def paid(progress, **settings):
        clock = Clock(np.float32(0), np.float32(progress))
        return shape_rewards(rollout, team, RunSettings(**settings), clock).reward[0, 0].tolist()

    assert paid(0) == [11, 22]
    assert paid(0.25, shaping=0.5) == [6, 12]
    assert paid(0.7) == paid(0, shaping=0) == [1, 2]
    assert paid(1, team_reward="sum") == [3, 3]
    assert paid(0, team_reward="mean") == [16.5, 16.5]
    assert iterate(trainer, state)[1]["train/return/agent"] == (4 * 4.5, 4)


def test_a_mistyped_name_is_met_with_the_nearest():
    with pytest.raises(covey.InputError, match="Did you mean 'kitchen'"):
        covey.make("jaxmarl:kitchn")

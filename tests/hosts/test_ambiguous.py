"""Environments whose interface leaves open how they are meant."""

import subprocess
import sys

import pytest
from gymnasium import Env, spaces
from gymnasium.vector import SyncVectorEnv
from pettingzoo import AECEnv
from pettingzoo.utils import conversions
from support import TESTS

import covey
from covey.config.plan import plan_run
from covey.envs.source import open_source

TWO = spaces.Discrete(2)


class Relay(AECEnv):
    """Each of four moves pays its number. The second player sees the first's move."""

    possible_agents, render_mode = ("first", "second"), None

    def __init__(
        self, flagged=False, shows=True, pays="mover", clears=True, accumulates=True, zeroes=True
    ):
        self.zeroes = zeroes
        self.metadata = {"is_parallelizable": flagged}
        self.shows, self.pays, self.clears, self.accumulates = shows, pays, clears, accumulates

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return TWO

    def observe(self, agent):
        return self.said if self.shows and agent == "second" else 2

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.rewards, self._cumulative_rewards = ({"first": 0, "second": 0} for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos, self.said, self.moves = {"first": {}, "second": {}}, 2, 0

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover] *= not self.zeroes
        self.moves += 1
        if self.clears:
            self._clear_rewards()
        self.rewards |= (
            {mover: action}
            if self.pays == "mover"
            else dict.fromkeys(self.agents, action if self.pays == "all" else -1)
        )
        if self.accumulates and self.clears:
            self._accumulate_rewards()
        elif self.accumulates:  # `rewards` is left standing, and only the mover's counts
            self._cumulative_rewards[mover] += action
        self.said, self.agent_selection = (action, "second") if mover == "first" else (2, "first")
        self.terminations = dict.fromkeys(self.agents, self.moves == 4)
        return None


def always_one(seen, infos):
    return dict.fromkeys(seen, 1)


def spec_of(factory, **arguments):
    return open_source(factory, arguments).spec


def test_a_turn_earns_what_pettingzoos_own_loop_would_sum():
    assert covey.open(always_one, lambda: Relay(clears=False)).evaluate(2)["return"] == {
        "first": 2,
        "second": 2,
    }
    with pytest.raises(covey.InputError, match="_accumulate_rewards"):
        spec_of(Relay, accumulates=False)
    with pytest.raises(covey.InputError, match="shows it again"):
        spec_of(Relay, zeroes=False)


def test_players_who_are_always_paid_alike_are_one_team():
    assert spec_of(Relay).sides == spec_of(Relay, pays="a cost").sides == (("first",), ("second",))
    plan = plan_run("ippo", Relay, {"env": {"pays": "all"}, "run": {"workers": 0}})
    assert [team.name for team in plan.teams] == ["first,second"]
    assert any("one team" in note for note in plan.notes)


def test_a_game_that_shows_moves_within_a_round_is_played_by_turns_whatever_its_flag():
    assert spec_of(Relay, flagged=True).turn_based
    assert not spec_of(Relay, flagged=True, shows=False).turn_based
    assert spec_of(lambda: conversions.turn_based_aec_to_parallel(Relay())).turn_based
    assert not open_source(Relay, {"flagged": True}, turn_based=False).spec.turn_based
    with pytest.warns(UserWarning, match="aec_to_parallel hides"):
        assert not spec_of(lambda: conversions.aec_to_parallel(Relay(flagged=True))).turn_based


class Alternating:
    """As RLlib's examples are written, with one flag for each kind of ending."""

    possible_agents = ("left", "right")

    def __init__(self, config=None):
        self.moves = config.get("moves", 4)

    def get_observation_space(self, agent):
        return TWO

    def get_action_space(self, agent):
        return TWO

    def reset(self, seed=None, options=None):
        self.time = 0
        return {"left": 0}, {}

    def step(self, actions):
        self.time += 1
        mover, other = self.possible_agents[:: 1 if self.time % 2 else -1]
        rewards = {mover: actions[mover], other: None}
        return {other: 0}, rewards, self.time == self.moves, False, {}


def test_an_rllib_game_that_asks_one_player_at_a_time_is_turn_based():
    spec = spec_of(Alternating)
    assert (spec.turn_based, spec.sides) == (True, (("left",), ("right",)))
    assert covey.open(always_one, Alternating).evaluate(2)["return"] == {"left": 2, "right": 2}


class Arm(Env):
    observation_space = action_space = spaces.Tuple([TWO, TWO])

    def __init__(self, n_agents=None, keyed=False):
        self.n_agents, self.seen = n_agents, {"x": 0, "y": 1} if keyed else (0, 1)
        if keyed:
            self.observation_space = self.action_space = spaces.Dict(x=TWO, y=TWO)

    def reset(self, seed=None, options=None):
        return self.seen, {}


@pytest.mark.parametrize("keyed", [False, True])
def test_one_agent_with_paired_spaces_can_say_that_it_is_one(keyed):
    assert [len(spec_of(Arm, n_agents=n, keyed=keyed).agents) for n in (None, 1)] == [2, 1]


def test_an_attribute_named_envs_is_read_only_from_a_sync_vector_env():
    assert len(spec_of(type("Own", (Arm,), {"envs": {}})).agents) == 2
    assert len(spec_of(lambda: SyncVectorEnv([lambda: Arm(n_agents=1)])).agents) == 1


def test_copies_whose_reset_depends_on_the_episode_before_dont_disturb_each_other():
    name = "gymnasium:lbforaging:Foraging-2s-10x10-3p-3f-v3"
    assert plan_run("ippo", name, {"run": {"workers": 0}}).run.num_envs > 1


def test_an_id_that_the_calling_script_registers_reaches_workers():
    script = f"""
import sys; sys.path.append({str(TESTS)!r})
import covey, gymnasium, vector_envs
class Own(vector_envs.Race): pass
gymnasium.register("Own-v0", "__main__:Own", max_episode_steps=2)
data = covey.open("random", "gymnasium:Own-v0").record(3, settings={{"run.workers": 2}})
assert data["step"].tolist() == [0, 1] * 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)

"""What `covey check` finds, `covey train` finds too, before it writes anything."""

import numpy as np
import pytest
from gymnasium import spaces
from python_envs import Counter
from support import cli, flags, foreign, tiny, tiny_run

import covey
from covey.config.plan import plan_run
from covey.config.request import gather

HERE = {"run.workers": 0}


@pytest.mark.parametrize(
    ("name", "settings", "cure"),
    [
        ("OneSimulator", HERE, "set run.workers equal to run.num_envs"),
        ("OneSimulator", {}, "set run.workers equal to run.num_envs"),
        ("OneSimulator", HERE | {"env.guarded": True}, "set run.workers equal to run.num_envs"),
        ("Mistaken", HERE | {"env.mistake": "vector"}, "weigh them into one"),
        ("Mistaken", HERE | {"env.mistake": "team"}, "dict.fromkeys(agents, reward)"),
        ("Mistaken", HERE | {"env.mistake": "dones"}, "must return five things"),
        ("Mistaken", HERE | {"env.mistake": "indices"}, "not a list of the legal ones"),
    ],
)
def test_both_commands_refuse_with_the_cure(name, settings, cure, capsys, tmp_path):
    status, report, _ = cli(capsys, "check", foreign(name), *flags(settings))
    assert (status, cure in report) == (2, True)
    status, _, message = cli(capsys, "train", "mappo", foreign(name), *flags(settings))
    assert (status, cure in message, len(message.splitlines())) == (2, True, 1)
    assert not list(tmp_path.iterdir())


def test_copies_may_share_global_generators_or_have_a_process_each(capsys):
    apart = flags({"run.workers": 2, "run.num_envs": 2})
    assert "No problems" in cli(capsys, "check", foreign("OneSimulator"), *apart)[1]
    status, report, _ = cli(capsys, "check", foreign("GlobalDice"))
    assert (status, "reset(seed=...) is ignored" in report) == (0, True)


def test_a_check_that_runs_out_of_time_does_not_call_the_episode_endless(capsys, monkeypatch):
    monkeypatch.setattr("covey.hosts.inspection.MOST_SECONDS", 0.05)
    report = cli(capsys, "check", foreign("Sluggish"), "--set", "env.limit=5000")[1]
    assert "This check ran out of time" in report
    assert "No problems found" in report


def test_an_environment_that_draws_only_when_it_renders_is_made_to_render(capsys):
    plan = plan_run("ippo", foreign("Screen"), gather(None, HERE))
    assert plan.config.env == {"render_mode": "rgb_array"}
    assert plan.source.recipe.make().render_mode == "rgb_array"
    assert any("change only when it renders" in note for note in plan.notes)
    assert "change only when it renders" in cli(capsys, "check", foreign("Screen"))[1]
    with pytest.warns(UserWarning, match="make it with render_mode='rgb_array'"):
        plan = plan_run("ippo", foreign("screen_without_arguments"), gather(None, HERE))
    assert plan.config.env == {}


def test_a_run_that_never_sees_a_reward_says_so():
    with pytest.warns(UserWarning, match="No agent has had any reward"):
        tiny_run("ippo", foreign("Mistaken"), {"env.mistake": "nothing"}, steps=100)


def variant(seen=None, look=None, info=None, **members):
    """A Counter that shows `look(self)` in the space `seen`, with `info` for each agent."""

    def reset(self, seed=None, options=None):
        observations, _ = Counter.reset(self)
        return observations, dict.fromkeys(observations, info or {})

    if seen:
        members |= {
            "observation_space": lambda self, agent: seen,
            "observe": lambda self: dict.fromkeys(self.possible_agents, look(self)),
        }
    return type("Variant", (Counter,), {"reset": reset} | members)


def clock(dtype):
    return spaces.Box(0, 2**32 - 1, (1,), dtype)


@pytest.mark.parametrize(
    ("env", "told"),
    [
        (variant(info={"legal_actions": [1]}), r"\['legal_actions'\] isn't read as an action mask"),
        (variant(action_masks=lambda self: {}), r"action_masks\(\) isn't read"),
        (variant(clock(float), lambda e: [1.7e9 + e.time if e.time else 0]), "rounds away"),
        (variant(state=lambda self: [1.7e9 + self.time]), r"state\(\) has a number near 1.7e"),
        (variant(clock(float), lambda e: np.random.default_rng().random(1)), "can't tell whether"),
    ],
)
def test_what_may_be_misread_is_warned_of(env, told):
    with pytest.warns(UserWarning, match=told):
        plan_run("mappo", env, gather(None, HERE))


@pytest.mark.parametrize("state", [lambda self: "running", lambda self, agent: [0]])
def test_a_state_of_another_meaning_is_refused_with_the_cure(state):
    with pytest.raises(covey.InputError, match=r"set algo\.use_state=false"):
        plan_run("mappo", variant(state=state), gather(None, HERE))


def test_a_mask_that_fixes_every_switch_is_refused_with_the_cure():
    def plan_with(mask):
        switches = {"action_space": lambda self, agent: spaces.MultiBinary(2)}
        env = variant(info={"action_mask": mask}, step=lambda self, _: ended, **switches)
        return plan_run("mappo", env, gather(None, HERE))

    ended = {}, {"agent_0": 0, "agent_1": 0}, {"__all__": True}, {}, {}
    assert plan_with([0, 2]).teams.spec.masked
    with pytest.raises(covey.InputError, match="never left it a choice"):
        plan_with([0, 1])


def test_unsigned_clocks_pictures_of_flags_and_additive_masks_in_observations_are_read():
    def spec_of(*how):
        return plan_run("mappo", variant(*how), gather(None, HERE)).teams.spec

    assert (
        spec_of(clock(np.uint32), lambda e: np.uint32([1.7e9 + e.time])).origins[0].value == 1.7e9
    )
    flags = spec_of(spaces.Box(0, 255, (80, 80), np.uint8), lambda e: np.eye(80, dtype=np.uint8))
    assert flags.images[0].dtype == "float32"
    both = spaces.Dict(time=clock(float), action_masks=spaces.Box(-np.inf, 0, (2,)))
    masked = spec_of(both, lambda e: {"time": [e.time], "action_masks": [0, -np.inf]})
    assert (masked.masked, masked.groups[0].observation_size) == (True, 1)


def test_check_finds_copies_that_share_only_the_clock_of_a_long_episode(capsys):
    status, report, _ = cli(capsys, "check", foreign("OneClock"))
    assert (status, "disturb each other" in report) == (2, True)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_fault_past_the_inspection_is_still_wrong_input(workers, capsys):
    settings = tiny("ippo", **{"env.limit": 50, "run.workers": workers})
    status, _, message = cli(capsys, "train", "ippo", foreign("LateVector"), *flags(settings))
    assert (status, "Traceback" in message, "weigh them into one" in message) == (2, False, True)
    assert "Last good checkpoint: step 104" in message

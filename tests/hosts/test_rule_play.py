"""What a rule may choose."""

import pytest
from gymnasium import spaces

import covey
from covey.hosts.rules import Rule, RulePlay
from covey.spaces.agents import AgentCodec
from covey.spaces.layout import make_spec


def test_a_rule_may_choose_a_bound_that_float32_rounds_but_nothing_beyond():
    dial = {"heater": spaces.Box(20, 20.3, (1,))}
    rule = Rule("as_told()", ("heater",), lambda observations, infos: observations)
    play = RulePlay([rule], AgentCodec(make_spec(dial, dial)))
    assert play.choose({"heater": [20.3]}, {}, ["heater"]) == {"heater": [20.3]}
    assert play.latest["heater"].continuous.item() == pytest.approx(1)
    with pytest.raises(covey.InputError, match=r"\[20.301\] is outside"):
        play.choose({"heater": [20.301]}, {}, ["heater"])

"""How a run reads its environment, and how much of it is held."""

import jax
import numpy as np
import pytest
from support import collect, foreign, probe, start, tiny

import covey
from covey.config.memory import MIB
from covey.config.plan import draft_run
from covey.config.request import gather
from covey.training.launch import validate
from covey.training.trainer import Trainer


def draft(algorithm, name, settings):
    return draft_run(algorithm, name, gather(None, settings))


def test_roles_gather_agents_by_pattern():
    assert len(draft("ippo", foreign("Cars"), {}).teams.spec.groups) == 3
    spec = draft("ippo", foreign("Cars"), {"run.roles.car": "car*"}).teams.spec
    assert {g.name: g.agents for g in spec.groups} == {"car": ("car0", "car1"), "bus": ("bus",)}
    with pytest.raises(covey.InputError, match="matches none of the 3 agents"):
        draft("ippo", foreign("Cars"), {"run.roles.van": "van*"})


def test_roles_reorder_a_compiled_environments_agents_with_their_rewards():
    trainer, state = start("ippo", probe("Uneven"), tiny("ippo", **{"run.roles.odd": "agent_1"}))
    assert trainer.plan.teams.spec.agents == ("agent_0", "agent_2", "agent_1")
    step = collect(trainer, state).frames.step
    assert step.reward[1, 0].tolist() == [1, 2, 1]
    assert step.position[0, 0, :, 0].tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("ippo", {}), ("vdn", {}), ("mappo", {"algo.use_state": False})],
)
def test_a_state_that_nothing_reads_is_never_asked_for(algorithm, settings):
    assert draft(algorithm, foreign("Vast"), settings).teams.spec.state_size == 0


def test_a_huge_state_is_left_out_and_named_if_it_is_insisted_on():
    assert draft("mappo", foreign("Vast"), {"env.size": 9}).teams.spec.state_size == 9
    plan = draft("mappo", foreign("Vast"), {"env.size": 2_000_000, "run.workers": 1})
    assert (plan.teams.spec.state_size, plan.chosen) == (0, {"algo.use_state": False})
    insisted = {"env.size": 2_000_000, "algo.use_state": True, "algo.replay_size": 1_000_000}
    with pytest.raises(covey.InputError, match=r"Most of each step is state\(\).*use_state=false"):
        validate(draft("qmix", foreign("Vast"), insisted))


def test_copies_and_replay_shrink_with_the_memory_unless_the_user_sets_them(monkeypatch):
    def replay_bytes(plan):
        ring = Trainer(plan).shapes.learners[0].replay
        return sum(np.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(ring))

    screen = {"env.side": 400}
    roomy = draft("maddpg", foreign("Screen"), screen)
    assert roomy.teams.spec.images[0].held_shape == (64, 64, 3)
    assert 100 * MIB < replay_bytes(roomy) < 600 * MIB
    assert "algo.replay_size=" in roomy.notes[-1]
    assert (roomy.config.steps, draft("maddpg", foreign("Screen"), {}).config.steps) == (
        50e3,
        200e3,
    )

    monkeypatch.setattr("covey.config.memory.memory_limit", lambda: 600 * MIB)
    tight = draft("maddpg", foreign("Screen"), screen)
    assert replay_bytes(tight) < 60 * MIB
    assert tight.run.num_envs < roomy.run.num_envs
    own = draft("maddpg", foreign("Screen"), screen | {"run.num_envs": 9, "algo.replay_size": 9999})
    assert (own.run.num_envs, own.config.algo["replay_size"]) == (9, 9999)
    assert not {"run.num_envs", "algo.replay_size"} & own.chosen.keys()

"""The part of JaxMARL's interface that covey uses. `make test-outside` runs the real package."""

from typing import NamedTuple

import jax.numpy as jnp

registered_envs = ["kitchen", "duel"]


class Discrete:
    n, shape, dtype = 3, (), jnp.int32

    def sample(self, key):
        return jnp.int32(0)


class Kitchen:
    """Each agent is paid its action, and ten times that as shaping. The state is the time."""

    agents, max_steps = ["agent_0", "agent_1"], 3

    def __init__(self, burns_at=9):
        self.burns_at = burns_at

    def action_space(self, agent):
        return Discrete()

    def get_avail_actions(self, time):
        return {"agent_0": jnp.array([0, 1, 0]), "agent_1": jnp.array([0, 0, 1])}

    def look(self, time):
        return dict.fromkeys(self.agents, time * jnp.ones(1)) | {"world_state": time * jnp.ones(4)}

    def reset(self, key):
        return self.look(0), jnp.int32(0)

    def step_env(self, key, time, actions):
        time += 1
        dones = dict.fromkeys([*self.agents, "__all__"], time >= min(self.max_steps, self.burns_at))
        shaped = {agent: 10.0 * action for agent, action in actions.items()}
        return self.look(time), time, actions, dones, {"shaped_reward": shaped}


class Battle(NamedTuple):
    step: jnp.ndarray
    unit_alive: jnp.ndarray


class Duel(Kitchen):
    """Its limit of 3 steps is not max_steps. Of its `burns_at` enemies, one falls at each step."""

    max_steps, num_allies = 99, 2

    def get_avail_actions(self, state):
        raise NotImplementedError

    def reset(self, key):
        return self.look(0), Battle(jnp.int32(0), jnp.arange(2 + self.burns_at) >= 0)

    def step_env(self, key, state, actions):
        alive = state.unit_alive.at[state.unit_alive.sum() - 1].set(False)
        dones = dict.fromkeys([*self.agents, "__all__"], (state.step == 2) | (alive.sum() == 2))
        return self.look(0), Battle(state.step + 1, alive), actions, dones, {"noise": actions}


def make(name, **arguments):
    return {"kitchen": Kitchen, "duel": Duel}[name](**arguments)

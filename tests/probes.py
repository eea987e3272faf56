"""Tiny compiled environments whose answers are known."""

import signal
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from covey.extend import Env, make_spec


class Probe(Env):
    def describe(self, agents, size, action, **more):
        names = [f"agent_{i}" for i in range(agents)]
        seen = spaces.Box(-np.inf, np.inf, (size,))
        self.spec = make_spec(dict.fromkeys(names, seen), dict.fromkeys(names, action), **more)

    def show(self, features, **more):
        group = self.spec.groups[0]
        shape = (group.size, group.observation_size)
        return self.time_step({"agent": jnp.broadcast_to(features, shape)}, **more)


class Counter(Probe):
    """Pays 1 a step. Observes the step's number if `visible`, and otherwise always 0."""

    def __init__(self, limit=3, terminates=False, visible=False, agents=1, broken_after=0):
        self.limit, self.terminates, self.visible = limit, terminates, visible
        self.broken_after = broken_after
        self.describe(agents, 1, spaces.Discrete(2), max_steps=limit)

    def reset(self, key):
        return jnp.int32(0), self.show(0.0)

    def step(self, time, actions, key):
        time += 1
        ending = {"terminated" if self.terminates else "truncated": time >= self.limit}
        broken = bool(self.broken_after) & (time > self.broken_after)
        return time, self.show(time * self.visible, reward=jnp.where(broken, jnp.nan, 1), **ending)


class Uneven(Probe):
    """Episodes of 2 to 6 steps. Agent 0 terminates after one, and then shows NaN.

    If `scored`, each agent is also paid the number of its action.
    """

    def __init__(self, continuous=False, scored=False):
        self.continuous, self.scored = continuous, scored
        action = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)
        self.describe(3, 2, action, max_steps=6, position_size=1)

    def reset(self, key):
        state = jnp.array([0, jax.random.randint(key, (), 2, 7)])
        return state, self.view(state, 0.0)

    def step(self, state, actions, key):
        state = state.at[0].add(1)
        reward = jnp.array([state[0] == 1, 1, 2])
        if self.scored:
            reward += actions["agent"].discrete[:, 0] * (reward > 0)
        return state, self.view(state, reward)

    def view(self, state, reward):
        dead = jnp.array([state[0] >= 1, False, False])
        masks = {"agent": (jnp.arange(3) != state[0] % 3) & ~dead[:, None]}
        return self.show(
            jnp.where(dead[:, None], jnp.nan, state),
            reward=reward,
            terminated=dead,
            truncated=state[0] >= state[1],
            masks={} if self.continuous else masks,
            position=jnp.where(dead, jnp.nan, jnp.arange(3.0))[:, None],
        )


class Recall(Probe):
    """Shows a bit, and two steps later pays 1, on the terminal step, for naming it."""

    def __init__(self):
        self.describe(2, 3, spaces.Discrete(2), max_steps=3)

    def reset(self, key):
        bit = jax.random.bernoulli(key)
        return (bit, jnp.int32(0)), self.show(jnp.array([bit, ~bit, 0]))

    def step(self, state, actions, key):
        bit, time = state[0], state[1] + 1
        right = (actions["agent"].discrete[:, 0] == bit) & (time == 3)
        return (bit, time), self.show(jnp.array([0, 0, time]), reward=right, terminated=time == 3)


class Mixed(Probe):
    """One step, in which a mixed action must match a cue. The best return is 2."""

    def __init__(self):
        box = spaces.Box(np.float32([-2, 0]), np.float32([5, 0.1]))
        self.describe(2, 1, spaces.Tuple([spaces.MultiDiscrete([2, 3]), box]), max_steps=1)

    def reset(self, key):
        cue = jax.random.bernoulli(key).astype(int)
        return cue, self.show(cue)

    def step(self, cue, actions, key):
        discrete, continuous = actions["agent"]
        miss = (continuous - jnp.array([3 * cue, 0.08 - 0.05 * cue])) / jnp.array([3.5, 0.05])
        reward = (discrete == jnp.array([cue, 2 - cue])).sum(-1) - jnp.square(miss).sum(-1)
        return cue, self.show(cue, reward=reward, terminated=True)


class TwoStep(Probe):
    """The two-step game of the QMIX paper."""

    def __init__(self):
        self.describe(2, 3, spaces.Discrete(2), max_steps=2, state_size=3)

    def reset(self, key):
        return jnp.int32(0), self.show(jnp.eye(3)[0], state=jnp.eye(3)[0])

    def step(self, game, actions, key):
        a, b = actions["agent"].discrete[:, 0]
        reward = jnp.array([0, 7, jnp.array([[0, 1], [1, 8]])[a, b]])[game]
        seen = jnp.eye(3)[1 + a]
        return 1 + a, self.show(seen, state=seen, reward=reward, terminated=game > 0)


class Matrix(Probe):
    """One step. Two agents are both paid the entry that their actions pick."""

    def __init__(self, payoffs):
        self.payoffs = jnp.array(payoffs, float)
        self.describe(2, 1, spaces.Discrete(len(payoffs)), max_steps=1)

    def reset(self, key):
        return jnp.int32(0), self.show(1.0)

    def step(self, state, actions, key):
        a, b = actions["agent"].discrete[:, 0]
        return state, self.show(0.0, reward=self.payoffs[a, b], terminated=True)


class Bowl(Probe):
    """One step, which costs two agents the sum of their actions' squares."""

    def __init__(self):
        self.describe(2, 1, spaces.Box(-1, 1, (1,)), max_steps=1)

    def reset(self, key):
        return jnp.int32(0), self.show(1.0)

    def step(self, state, actions, key):
        cost = jnp.square(actions["agent"].continuous).sum()
        return state, self.show(0.0, reward=-cost, terminated=True)


class Chain(Counter):
    """Five steps, of which only the last pays."""

    def __init__(self):
        super().__init__(limit=5, terminates=True, visible=True, agents=2)

    def step(self, time, actions, key):
        time, step = super().step(time, actions, key)
        return time, step._replace(reward=step.reward * (time == 5))


class Neighbour(Probe):
    """Each of 6 agents must name one of 3 values, which only its nearest neighbour sees."""

    def __init__(self):
        self.describe(6, 3, spaces.Discrete(3), max_steps=1, position_size=2)

    def reset(self, key):
        place_key, value_key = jax.random.split(key)
        state = jax.random.uniform(place_key, (6, 2)), jax.random.randint(value_key, (6,), 0, 3)
        return state, self.show(jnp.eye(3)[state[1]], position=state[0])

    def step(self, state, actions, key):
        position, values = state
        gaps = jnp.linalg.norm(position[:, None] - position, axis=-1) + 9 * jnp.eye(6)
        right = actions["agent"].discrete[:, 0] == values[gaps.argmin(1)]
        return state, self.show(
            jnp.eye(3)[values], position=position, reward=right, terminated=True
        )


class Goal(Probe):
    """Each of two agents must name the quarter of its own 32 x 32 picture that holds the goal."""

    def __init__(self):
        seen = dict.fromkeys(["agent_0", "agent_1"], spaces.Box(0, 255, (32, 32, 3), np.uint8))
        self.spec = make_spec(seen, dict.fromkeys(seen, spaces.Discrete(4)), max_steps=1)

    def reset(self, key):
        cells = jax.random.randint(key, (2, 2), 0, 8)
        return cells, self.view(cells)

    def step(self, cells, actions, key):
        right = actions["agent"].discrete[:, 0] == 2 * (cells[:, 0] // 4) + cells[:, 1] // 4
        return cells, self.view(cells, reward=right, terminated=True)

    def view(self, cells, **more):
        rows, columns = (jnp.arange(32) // 4 == cells[:, i, None] for i in (0, 1))
        goal = rows[:, :, None, None] & columns[:, None, :, None]
        return self.time_step({"agent": jnp.where(goal, jnp.array([255, 200, 0]), 30)}, **more)


class Misshapen(Counter):
    def reset(self, key):
        return jnp.int32(0), self.time_step({"agent": jnp.zeros((1, 4))})


class Deaf(Counter):
    """Once training has begun, it keeps signals from Python's handlers, as XLA's compiler does."""

    def step(self, *arguments):
        if Path("run/summary.json").exists():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            Path("deaf").touch()
            time.sleep(600)
        return super().step(*arguments)


class Bidding(Env):
    """Each side sees a number of its own, and wins 1 from the other by naming it."""

    def __init__(self):
        names, seen = ["left_0", "right_0"], spaces.Box(0, 1, (3,))
        actions = dict.fromkeys(names, spaces.Discrete(3))
        sides = [["left"], ["right"]]
        self.spec = make_spec(dict.fromkeys(names, seen), actions, sides=sides, max_steps=1)

    def reset(self, key):
        numbers = jax.random.randint(key, (2,), 0, 3)
        return numbers, self.show(numbers)

    def step(self, numbers, actions, key):
        bids = jnp.array([actions[side].discrete[0, 0] for side in ("left", "right")])
        hit = 1.0 * (bids == numbers)
        return numbers, self.show(numbers, reward=hit - hit[::-1], terminated=True)

    def show(self, numbers, **more):
        left, right = jax.nn.one_hot(numbers, 3)[:, None]
        return self.time_step({"left": left, "right": right}, **more)


class Unlike(Bidding):
    """The sides see the same. Left scores with action 0, and right with action 1."""

    def __init__(self):
        super().__init__()
        names, seen = self.spec.agents, spaces.Box(0, 1, (1,))
        actions, sides = dict.fromkeys(names, spaces.Discrete(2)), self.spec.sides
        self.spec = make_spec(dict.fromkeys(names, seen), actions, sides=sides, max_steps=1)

    def reset(self, key):
        return jnp.arange(2), self.show(())

    def show(self, numbers, **more):
        return self.time_step(dict.fromkeys(["left", "right"], jnp.ones((1, 1))), **more)


class Numbered(Matrix):
    """Two agents of one role see the same, and each is paid for naming its own number."""

    def __init__(self):
        self.describe(2, 1, spaces.Discrete(2), max_steps=1)

    def step(self, state, actions, key):
        right = actions["agent"].discrete[:, 0] == jnp.arange(2)
        return state, self.show(1.0, reward=right, terminated=True)


class Loan(Probe):
    """Lending at the first of 20 steps costs 1, and brings 2 at the last. Rewards are noisy."""

    def __init__(self):
        self.describe(1, 3, spaces.Discrete(2), max_steps=20)

    def reset(self, key):
        return (jnp.int32(0), jnp.bool(False)), self.show(jnp.array([1, 0, 0]))

    def step(self, state, actions, key):
        lends = (state[0] == 0) & (actions["agent"].discrete[0, 0] == 1)
        time, lent = state[0] + 1, state[1] | lends
        reward = 2.0 * (lent & (time == 20)) - lends + 0.01 * jax.random.normal(key)
        seen = jnp.array([0, time / 20, lent])
        return (time, lent), self.show(seen, reward=reward, terminated=time == 20)


class Legacy(Env):
    """The agent ends at the first step. It is paid 3 at the fourth, when its rival ends."""

    def __init__(self):
        agents = ["agent", "rival"]
        seen, actions = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
        self.spec = make_spec(dict.fromkeys(agents, seen), dict.fromkeys(agents, actions))

    def reset(self, key):
        return self.step(jnp.int32(-1), {}, key)

    def step(self, time, actions, key):
        time, seen = time + 1, dict.fromkeys(self.spec.agents, jnp.ones((1, 1)))
        ended = time >= jnp.array([1, 4])
        return time, self.time_step(seen, reward=3.0 * (time == 4), terminated=ended)

"""One iteration of training: collect a rollout, and let every team learn from it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.config.file import RunSettings
from covey.config.plan import Plan
from covey.learners.base import TeamPolicy
from covey.learners.optimise import linear_schedule
from covey.play.backends import open_backend
from covey.play.collect import Collector, Experience
from covey.play.stepper import Policies, RolloutState, act, noise_size
from covey.programs import Program
from covey.system.compiler import Integer, Purpose, key_for
from covey.types import Clock, Frame, Rollout, Team, Tree

Sums = dict[str, tuple[float, float]]  # by name: a total, and the weight to divide it by


class State(NamedTuple):
    learners: tuple
    returns: Array  # [copies, agents]: so far in the episodes under way
    rollout_state: RolloutState | tuple[()]


class Outcome(NamedTuple):
    steps: int
    sums: Sums
    frames: Callable[[], Frame]  # seldom looked at
    paid: bool  # whether any reward wasn't 0


class Collected(NamedTuple):
    state: State  # that it began from
    iteration: int
    rollout_state: RolloutState
    experience: Experience


class Episodes(NamedTuple):
    """At each transition of a rollout."""

    returns: Array  # [T, copies, agents]: so far
    ended: Array  # bool [T, copies]


class SumTable(eqx.Module):
    """Sums as one array, so that they all come back from the device in one transfer."""

    names: tuple[str, ...] = eqx.field(static=True)
    values: Array  # [names, 2]


class Trainer:
    in_halves = True  # whether a Python environment's copies may play in two halves

    def __init__(self, plan: Plan) -> None:
        self.plan, self.learners, run = plan, plan.teams.learners, plan.run
        self.seed = np.uint32(plan.config.seed)
        backend = open_backend(
            plan.source,
            plan.teams.spec,
            run.num_envs,
            run.worker_settings,
            in_halves=self.in_halves and plan.teams.for_playing.are_built_in,
        )
        self.collector = Collector(backend, run.rollout_length)
        self._init = jax.jit(self._init_learners)
        self._start = Program(self._init)
        self._learn = Program(self.learn, donate_argnums=0)
        self._ahead: Collected | None = None

    def shapes(self) -> State:
        policies = jax.eval_shape(self.plan.teams.new_policies, self.seed)
        learners = jax.eval_shape(self._init, policies, self.seed)
        returns = jax.eval_shape(self._no_returns)
        state = State(learners, returns, ())
        return state._replace(rollout_state=self.collector.shapes(self.acting(state)))

    def trace_update(self) -> None:
        """Of acting and learning. Nothing is compiled or run."""
        spec, run = self.plan.teams.spec, self.plan.run

        def update(state: State) -> Tree:
            assert isinstance(state.rollout_state, RolloutState)
            policies, (_, frame, carries) = self.acting(state), state.rollout_state
            noise = jnp.zeros((run.num_envs, noise_size(policies)))
            move = act(policies, carries, frame, noise, True, spec)
            noted = _repeated((move.extras, move.playing), run.rollout_length)
            experience = Experience(_repeated(frame, run.rollout_length + 1), carries, *noted)
            return self.learn(state.learners, state.returns, experience, self.seed, 0, jnp.ones(2))

        jax.eval_shape(update, self.shapes())

    def policies(self, state: State) -> tuple[TeamPolicy, ...]:
        return self.plan.teams.seated(lambda i: self.learners[i].policy(state.learners[i]))

    def acting(self, state: State) -> tuple[TeamPolicy, ...]:
        """The policies that collect rollouts."""
        return self.policies(state)

    def rollouts(self, experience: Experience) -> dict[int, Rollout]:
        """By team number, what each learns from. A team without one has no state."""
        return {i: experience.rollout(i) for i in range(len(self.learners))}

    def new_state(self, policies: Policies) -> State:
        """Untrained learners, with no episodes under way."""
        return State(self._start(policies, self.seed), self._no_returns(), ())

    def with_episodes(self, state: State, iteration: int) -> State:
        """Start new ones, if none are under way."""
        if state.rollout_state:
            return state
        rollout_state = self.collector.start(self.acting(state), self.seed, iteration)
        return State(state.learners, self._no_returns(), rollout_state)

    def iterate(self, state: State, iteration: int, steps: int) -> tuple[State, Outcome]:
        """The learners' arrays in `state` are reused for the next, once the rollout is in."""
        ahead, self._ahead = self._ahead, None
        if not (ahead and ahead.state is state and ahead.iteration == iteration):
            ahead = self._collect(state, iteration)
        _, _, rollout_state, experience = ahead
        times = np.array([steps, self.plan.run.horizon], np.float32)
        learners, returns, table = self._learn(
            state.learners, state.returns, experience, self.seed, iteration, times
        )
        state = State(learners, returns, rollout_state)
        if self.collector.backend.resumes_episodes:
            # Queued now, it keeps the cores at work while Python looks at this outcome.
            self._ahead = self._collect(state, iteration + 1)
        episodes = self.collector.backend.take_episode_metrics()
        return state, self.outcome(table, lambda: experience.frames, episodes)

    def _collect(self, state: State, iteration: int) -> Collected:
        assert isinstance(state.rollout_state, RolloutState)
        arguments = self.acting(state), state.rollout_state, self.seed, iteration
        return Collected(state, iteration, *self.collector.collect(*arguments))

    def outcome(
        self,
        table: SumTable,
        frames: Callable[[], Frame],
        episodes: Sequence[dict[str, float]] = (),
    ) -> Outcome:
        """From the table that `learn` gives, and the metrics of any episodes in Python."""
        sums = dict(zip(table.names, map(tuple, np.asarray(table.values).tolist()), strict=True))
        for name in {name for metrics in episodes for name in metrics}:
            values = [metrics[name] for metrics in episodes if name in metrics]
            sums[f"train/metrics/{name}"] = sum(values), len(values)
        steps, paid = sums.pop("steps")
        return Outcome(int(steps), sums, frames, bool(paid))

    def learn(
        self,
        states: tuple,
        returns: Array,
        experience: Experience,
        seed: Integer,
        iteration: Integer,
        times: Array,
    ) -> tuple[tuple, Array, SumTable]:
        rollout = Rollout(experience.frames)
        steps = times[0] + rollout.steps
        clock = Clock(steps, jnp.minimum(steps / times[1], 1))
        keys = jax.random.split(key_for(seed, Purpose.LEARN, iteration), len(self.learners))
        targets = self.plan.teams.seated(lambda i: self.learners[i].target_policy(states[i]))
        returns, episodes = _follow_episodes(rollout, returns)
        sums = self._episode_sums(rollout, episodes)
        updated = list(states)
        for i, own in self.rollouts(experience).items():
            learner, peers = self.learners[i], [*targets[:i], *targets[i + 1 :]]
            own = as_paid(own, learner.team, self.plan.run, clock)
            updated[i], metrics = learner.update(states[i], own, peers, clock, keys[i])
            weight = metrics.pop("updates", 1)
            for name, mean in metrics.items():
                sums[f"learn/{learner.team.name}/{name}"] = mean * weight, weight
        table = SumTable(tuple(sums), jnp.array(list(sums.values()), jnp.float32))
        return self.after_updates(updated, experience, episodes, steps / times[1]), returns, table

    def after_updates(
        self, states: list, experience: Experience, episodes: Episodes, horizons: Array
    ) -> tuple:
        """The states to keep. `horizons` is how many of them the run has now made."""
        return tuple(states)

    def _episode_sums(self, rollout: Rollout, episodes: Episodes) -> dict[str, Tree]:
        (running, ended), step, moved = episodes, rollout.frames.step, rollout.stepped
        by_episode = {
            f"train/return/{team.name}": team.take(running).mean(-1) for team in self.plan.teams
        } | {f"train/metrics/{name}": values[1:] for name, values in step.metrics.items()}
        sums = {name: (jnp.where(ended, x, 0).sum(), ended.sum()) for name, x in by_episode.items()}
        rewards = [x[1:] for x in (step.reward, step.shaping) if x is not None]
        paid = (moved[..., None] & (jnp.stack(rewards) != 0)).any()
        return sums | {"steps": (rollout.steps, paid)}

    def _no_returns(self) -> Tree:
        return np.zeros((self.plan.run.num_envs, len(self.plan.teams.spec.agents)), np.float32)

    def _init_learners(self, policies: Policies, seed: Integer) -> tuple:
        length, (_, frame, carries) = self.plan.run.rollout_length, self.collector.shapes(policies)
        playing = tuple(policy.playing(own) for policy, own in zip(policies, carries, strict=True))
        nothing = ((),) * len(policies)
        example = Experience(
            _repeated(frame, length + 1), nothing, nothing, _repeated(playing, length)
        )
        keys = jax.random.split(key_for(seed, Purpose.START, 2**31 - 1), len(policies))
        rollouts = self.rollouts(example)
        return tuple(
            learner.init(policies[i], rollouts[i], keys[i]) if i in rollouts else ()
            for i, learner in enumerate(self.learners)
        )


def _follow_episodes(rollout: Rollout, returns: Array) -> tuple[Array, Episodes]:
    """From the returns before a rollout, those after it and those on the way."""

    def accumulate(so_far: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        so_far = jnp.where(row[0], so_far + row[1], 0)
        return so_far, so_far

    moved = rollout.stepped
    returns, running = jax.lax.scan(accumulate, returns, (moved[..., None], rollout.reward))
    return returns, Episodes(running, rollout.frames.step.last[1:] & moved)


def _repeated(tree: Tree, rows: int) -> Tree:
    return jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), tree)


def as_paid(rollout: Rollout, team: Team, run: RunSettings, clock: Clock) -> Rollout:
    """With the rewards that a team learns from, which may differ from those that are reported."""
    step = rollout.frames.step
    reward = step.reward
    if step.shaping is not None and run.shaping:
        reward += linear_schedule(1, 0, clock.progress / run.shaping) * step.shaping
    if run.team_reward != "own":
        shared = getattr(jnp, run.team_reward)(team.take(reward), -1, keepdims=True)
        reward = reward.at[..., team.columns].set(shared)
    return rollout._replace(frames=rollout.frames._replace(step=step._replace(reward=reward)))

"""One iteration of training: collect a rollout, and let every team learn from it.

With a compiled environment, an iteration is a pure function of the state. A chunk of iterations is
a loop over it in one program, and several seeds are its vmap.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.config.file import RunSettings
from covey.config.plan import Plan
from covey.learners.base import Learner
from covey.learners.optimise import linear_schedule
from covey.learners.policy import TeamPolicy
from covey.play.backends import open_backend
from covey.play.collect import Collector, Experience, Returns
from covey.play.stepper import Policies, RolloutState, act, noise_size
from covey.store.logs import HELD_OUT
from covey.system.compiler import across_seeds, program
from covey.system.keys import Purpose, key_for
from covey.training.baseline import FirstEpisodes
from covey.training.data import STILL, Data
from covey.training.health import Health
from covey.training.limits import Multiplier
from covey.training.self_play import League, SelfPlay
from covey.types import Clock, Rollout, Team, Tree

LONGEST_CHUNK = 64  # iterations
EXACT = 2**24  # float32 holds every whole number up to this
# The built-in learners only compute with these settings, so vmapped runs may differ in them.
MAY_VARY = {"learning_rate", "actor_rate", "critic_rate", "final_rate_fraction", "tau", "clip"}
MAY_VARY |= {"entropy_bonus", "value_weight", "gae_lambda", "td_lambda", "logit_penalty"}
MAY_VARY |= {"epsilon_end", "epsilon_fraction", "noise_end"}


class RunClock(NamedTuple):
    """How far the run has come. Vmapped seeds share one, which gains the most that any made."""

    iteration: Array
    steps: tuple[Array, Array]  # as divmod by EXACT gives them, since they outgrow 32 bits
    horizon: Array

    @classmethod
    def at(cls, iteration: int, steps: int, horizon: int) -> Self:
        high, low = map(np.int32, divmod(steps, EXACT))
        return cls(*jax.device_put((np.int32(iteration), (high, low), np.float32(horizon))))

    @property
    def reading(self) -> Clock:
        steps = self.steps[0] * jnp.float32(EXACT) + self.steps[1]
        return Clock(steps, jnp.minimum(steps / self.horizon, 1))

    def ticked(self, steps: Array) -> Self:
        carried, low = jnp.divmod(self.steps[1] + across_seeds(steps), EXACT)
        return type(self)(self.iteration + 1, (self.steps[0] + carried, low), self.horizon)


class State(NamedTuple):
    learners: tuple
    league: League | None
    returns: Array  # [copies, agents]: so far in the episodes under way
    health: Health
    first_episodes: FirstEpisodes
    multipliers: dict[str, Multiplier]  # by each name in `run.limits`
    rollout_state: RolloutState | tuple[()]
    # A checkpoint leaves the rest out, since its header and the config give them.
    clock: RunClock
    seed: Array
    varied: dict[str, Array] | None = None  # its own values of some of `MAY_VARY`


class MetricSums(eqx.Module):
    """Each metric's total and its weight in a mean. A chunk's have an axis of iterations."""

    names: tuple[str, ...] = eqx.field(static=True)
    sums: Array  # [names, 2]: one array, so that they come back from the device in one transfer
    steps: Array


class Trainer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.learners, run = plan, plan.teams.learners, plan.run
        self._algo = plan.config.algo
        self._is_from_scratch = [player.is_from_scratch for player in plan.teams.players]
        self.self_play = SelfPlay(plan) if run.self_play else None
        self.data = Data(plan) if plan.config.data else None
        self.collector = self.data.reader if self.data else _collector(plan)
        # These two are traced once, both for their shapes and for the programs that call them.
        self._first_state, self._iterate = jax.jit(self._new_state), jax.jit(self.iteration)
        self._start = program(self._first_state)
        self._learn = program(self.learn, donate_argnums=0)
        self._losses = program(self.losses)
        self._chunk = program(self.chunk, donate_argnums=0)

    def also_for(self, plan: Plan) -> Self:
        """Returns a trainer for another run of the same shape, which shares this one's programs."""
        other = copy(self)
        other.plan = plan
        return other

    def varied(self, plans: Sequence[Plan]) -> list[dict[str, Array]]:
        """Returns each run's values of the settings in which any differs from our learners."""
        tables = [plan.config.algo for plan in plans]
        keys = [k for k in MAY_VARY if any(x.get(k) != self._algo.get(k) for x in tables)]
        return [{key: jnp.float32(table[key]) for key in keys} for table in tables]

    def iteration(self, state: State) -> tuple[State, MetricSums]:
        state = state._replace(clock=jax.tree.map(across_seeds, state.clock))
        rollout_state, experience = self.collect(state)
        return self.learn(state._replace(rollout_state=rollout_state), experience)

    def chunk(self, state: State, count: Array) -> tuple[State, MetricSums]:
        """Makes `count` iterations. The count is an argument, so one program serves every count."""
        if state.seed.ndim:
            return jax.vmap(self.chunk, (0, None))(state, count)

        def step(i: Array, carried: tuple[State, MetricSums]) -> tuple[State, MetricSums]:
            state, row = self._iterate(carried[0])
            return state, jax.tree.map(lambda rows, x: rows.at[i].set(x), carried[1], row)

        rows = _zeros(self._iterate.eval_shape(state)[1], LONGEST_CHUNK)
        return jax.lax.fori_loop(0, count, step, (state, rows))

    def advance(self, state: State, count: int) -> tuple[State, MetricSums]:
        """Make `count` iterations, or in Python just one. The arrays of `state` are used up."""
        if self.plan.is_traced:
            return self._chunk(state, count)
        rollout_state, experience = self.collect(state)
        state, metrics = self._learn(state._replace(rollout_state=()), experience)
        rows = jax.tree.map(lambda x: np.asarray(x)[None], metrics)
        return state._replace(rollout_state=rollout_state), rows

    def collect(self, state: State) -> tuple[RolloutState, Experience]:
        assert isinstance(state.rollout_state, RolloutState)
        return self.collector.collect(
            self.behaviours(state), state.rollout_state, state.seed, state.clock.iteration
        )

    def learn(self, state: State, experience: Experience) -> tuple[State, MetricSums]:
        plan, rollout = self.plan, Rollout(experience.frames)
        returns, clock = Returns.of(rollout, state.returns), state.clock.ticked(rollout.steps)
        key = key_for(state.seed, Purpose.LEARN, state.clock.iteration)
        keys = jax.random.split(key, len(self.learners))
        learners = list(state.learners)
        sums = {} if self.data else self._episode_sums(rollout, returns)
        multipliers = {
            name: each.updated(rollout, name, plan.run.limits[name], clock.horizon)
            for name, each in state.multipliers.items()
        }
        sums |= {f"limits/{name}/multiplier": (x.value, 1) for name, x in multipliers.items()}
        for i, own, peers in self._update_inputs(state, experience, multipliers, clock.reading):
            learner = _with_settings(self.learners[i], state.varied or {})
            learners[i], means = learner.update(learners[i], own, peers, clock.reading, keys[i])
            weight = means.pop("updates", 1)
            for name, mean in means.items():
                sums[f"learn/{learner.team.name}/{name}"] = mean * weight, weight
        totals = jnp.array(list(sums.values()), jnp.float32)
        broken = ~jnp.isfinite(totals[np.flatnonzero([*map(must_be_finite, sums)])]).all()
        state = state._replace(
            learners=tuple(learners),
            returns=returns.so_far[-1],
            health=state.health.updated(rollout, plan.teams.spec, state.clock.iteration, broken),
            first_episodes=state.first_episodes.updated(returns, state.clock.reading.progress),
            multipliers=multipliers,
            clock=clock,
        )
        if self.self_play and state.league:
            horizons = clock.reading.steps / clock.horizon
            league = self.self_play.updated(
                state.league, self.policies(state), experience, returns, horizons
            )
            state = state._replace(league=league)
        return state, MetricSums(tuple(sums), totals, rollout.steps)

    def policies(self, state: State) -> tuple[TeamPolicy, ...]:
        return self.plan.teams.with_mirrors(lambda i: self.learners[i].policy(state.learners[i]))

    def _update_inputs(
        self, state: State, experience: Experience, multipliers: dict[str, Multiplier], clock: Clock
    ) -> Iterator[tuple[int, Rollout, list[TeamPolicy]]]:
        """Yields each team's number, its rollout, and what its critic expects the others to do."""
        own = self.plan.teams.with_mirrors(
            lambda i: self.learners[i].target_policy(state.learners[i])
        )
        targets = self.acting(own, state.league)
        for i, rollout in self.rollouts(experience, multipliers).items():
            rollout = shape_rewards(rollout, self.learners[i].team, self.plan.run, clock)
            if self._is_from_scratch[i]:  # such a learner knows nothing of limits
                rollout = rollout.charged()._replace(multipliers=None)
            yield i, rollout, [*targets[:i], *targets[i + 1 :]]

    def held_out_losses(self, state: State) -> dict[str, float]:
        """Returns the losses on recorded episodes that the learners never saw."""
        reader, policies = self.data and self.data.held_out, self.behaviours(state)
        assert reader
        _, experience = reader.collect(policies, reader.start(policies, 0, 0), 0, 0)
        found = self._losses(state._replace(rollout_state=()), experience)
        return {name: float(x) for name, x in found.items()}

    def losses(self, state: State, experience: Experience) -> dict[str, Array]:
        """Returns each learner's losses by their columns in the logs, and changes no weight."""
        clock, key = state.clock.reading, key_for(state.seed, Purpose.MONITOR)
        found: dict[str, Array] = {}
        for i, rollout, peers in self._update_inputs(state, experience, {}, clock):
            if self.plan.teams.players[i].learns:
                still = _with_settings(self.learners[i], STILL)
                own = still.without_past(state.learners[i], rollout)
                _, means = still.update(own, rollout, peers, clock, key)
                prefix = f"{HELD_OUT}{still.team.name}/"
                found |= {prefix + name: x for name, x in means.items() if name.endswith("loss")}
        return found

    def behaviours(self, state: State) -> tuple[TeamPolicy, ...]:
        """Returns the policies that collect the next rollout."""
        progress = state.clock.reading.progress
        own = self.plan.teams.with_mirrors(
            lambda i: self.learners[i].behaviour_policy(state.learners[i], progress)
        )
        return self.acting(own, state.league)

    def acting(self, policies: Policies, league: League | None) -> tuple[TeamPolicy, ...]:
        """Returns the policies as they play in training, where the pool takes some copies."""
        if self.self_play and league:
            return self.self_play.acting(policies, league)
        return tuple(policies)

    def rollouts(
        self, experience: Experience, multipliers: dict[str, Multiplier]
    ) -> dict[int, Rollout]:
        """Returns each team's rollout by its number. A team that mirrors another has none."""
        found = {i: experience.rollout(i) for i in range(len(self.learners))}
        found = self.self_play.by_policy(found, experience) if self.self_play else found
        values = {name: each.value for name, each in multipliers.items()}
        return {i: rollout._replace(multipliers=values) for i, rollout in found.items()}

    def new_state(self, policies: Policies, seed: int) -> State:
        """Returns the state of untrained learners, with no episodes under way."""
        state = self._start(policies, np.uint32(seed))
        return state._replace(clock=RunClock.at(0, 0, self.plan.run.horizon))

    def with_episodes(self, state: State) -> State:
        """Start new episodes, if none are under way."""
        if state.rollout_state:
            return state
        policies = self.acting(self.policies(state), state.league)
        rollout_state = self.collector.start(policies, state.seed, state.clock.iteration)
        returns = jax.device_put(np.zeros(state.returns.shape, np.float32))
        return state._replace(rollout_state=rollout_state, returns=returns)

    @cached_property
    def shapes(self) -> State:
        policies = jax.eval_shape(self.plan.teams.new_policies, np.uint32(0))
        state = self._first_state.eval_shape(policies, np.uint32(0))
        acting = self.acting(self.policies(state), state.league)
        return state._replace(rollout_state=self.collector.shapes(acting))

    def trace(self) -> None:
        """Trace acting and learning. Nothing is compiled or run."""
        spec, run = self.plan.teams.spec, self.plan.run

        def act_and_learn(state: State) -> Tree:
            assert isinstance(state.rollout_state, RolloutState)
            policies = self.behaviours(state)
            _, frame, carries = state.rollout_state
            noise = jnp.zeros((run.num_envs, noise_size(policies)))
            move = act(policies, carries, frame, noise, True, spec)
            noted = _zeros((move.extras, move.playing), run.rollout_length)
            frames = _zeros(frame, run.rollout_length + 1)
            return self.learn(state, Experience(frames, carries, *noted))

        jax.eval_shape(act_and_learn, self.shapes)

    def _new_state(self, policies: Policies, seed: Array) -> State:
        plan, league = self.plan, self.self_play.new_league(policies) if self.self_play else None
        length, acting = plan.run.rollout_length, self.acting(policies, league)
        _, frame, carries = self.collector.shapes(acting)
        playing = jax.eval_shape(
            lambda own: tuple(p.playing(x) for p, x in zip(acting, own, strict=True)), carries
        )
        nothing = ((),) * len(policies)
        multipliers = {name: Multiplier.start(plan.run.num_envs) for name in plan.run.limits}
        example = Experience(_zeros(frame, length + 1), nothing, nothing, _zeros(playing, length))
        rollouts = self.rollouts(example, multipliers)
        keys = jax.random.split(key_for(seed, Purpose.START, 2**31 - 1), len(policies))
        learners = tuple(
            learner.init(policies[i], rollouts[i], keys[i]) if i in rollouts else ()
            for i, learner in enumerate(self.learners)
        )
        size = plan.run.num_envs, len(plan.teams.spec.agents)
        counters = Health.start(plan.teams), FirstEpisodes.none(*size), multipliers
        return State(learners, league, jnp.zeros(size), *counters, (), RunClock.at(0, 0, 1), seed)

    def _episode_sums(self, rollout: Rollout, returns: Returns) -> dict[str, Tree]:
        by_episode = {
            f"return/{team.name}": team.take(returns.so_far).mean(-1) for team in self.plan.teams
        }
        by_episode |= {f"metrics/{name}": x[1:] for name, x in rollout.frames.step.metrics.items()}
        ended = returns.ended
        return {
            f"train/{name}": (jnp.where(ended, x, 0).sum(), ended.sum())
            for name, x in by_episode.items()
        }


def _collector(plan: Plan) -> Collector:
    run, source, spec = plan.run, plan.training_source, plan.teams.spec
    # The pool goes by a copy's number, and a new learner's carry may not split by copy.
    in_halves = not (run.self_play or plan.teams.any_from_scratch)
    backend = open_backend(source, spec, run.num_envs, run, in_halves, plan.is_traced)
    return Collector(backend, run.rollout_length)


def must_be_finite(metric: str) -> bool:
    """Whether a NaN in the metric ends the run. An environment's own metrics may be anything."""
    return not metric.startswith("train/metrics/")


def shape_rewards(rollout: Rollout, team: Team, run: RunSettings, clock: Clock) -> Rollout:
    """Returns the rollout with the rewards that a team learns from. Reported ones aren't shaped."""
    step = rollout.frames.step
    reward = step.reward
    if step.shaping is not None and run.shaping:
        reward += linear_schedule(1, 0, clock.progress / run.shaping) * step.shaping
    if run.team_reward != "own":
        shared = getattr(jnp, run.team_reward)(team.take(reward), -1, keepdims=True)
        reward = reward.at[..., team.columns].set(shared)
    return rollout.with_reward(reward)


def _with_settings(learner: Learner, values: Mapping[str, Any]) -> Learner:
    """Returns the learner with those of the settings that it has. They may be traced arrays."""
    changes = {key: x for key, x in values.items() if key in type(learner.settings).model_fields}
    if not changes:
        return learner
    return type(learner)(learner.settings.model_copy(update=changes), learner.team)


def _zeros(tree: Tree, rows: int) -> Tree:
    return jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), tree)

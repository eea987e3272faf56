"""Plays whole episodes with fixed policies, and scores them."""

from collections import defaultdict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from covey.compiler import Purpose, key_for, seeds_for
from covey.config.file import RunSettings
from covey.envs.base import Env
from covey.envs.source import Source
from covey.hosts.pool import Pool
from covey.learners.base import act_together
from covey.play.collect import (
    Policies,
    RolloutState,
    draw_noise,
    first_frame,
    start_episodes,
    step_copies,
)
from covey.play.collect_hosted import act
from covey.spaces.agents import AgentCodec
from covey.types import Array, EnvSpec, Frame

Figures = dict[str, Any]
MOST_COMPILED_COPIES = 1024
MOST_HOSTED_COPIES = 32


class Episodes(NamedTuple):
    agents: tuple[str, ...]
    returns: np.ndarray  # [episodes, agents]
    metrics: dict[str, np.ndarray]  # [episodes], NaN where an episode didn't report one

    def figures(self) -> Figures:
        """What `covey eval --json` prints."""
        reported = {name: x[np.isfinite(x)] for name, x in self.metrics.items()}
        return {
            "episodes": len(self.returns),
            "return": dict(zip(self.agents, self.returns.mean(0, float).tolist(), strict=True)),
            "metrics": {name: float(x.mean(dtype=float)) for name, x in reported.items() if x.size},
        }


class Evaluator:
    """`spec` is the policies' own. How an episode starts depends on the seed and its number."""

    def __init__(self, source: Source, spec: EnvSpec, run: RunSettings, episodes: int) -> None:
        self.source, self.spec, self.run, self.episodes = source, spec, run, episodes
        self.limit = source.spec.max_steps if source.compiled else 0
        self.limit = self.limit or max(run.eval_step_limit, source.spec.max_steps)
        # A policy from a twin that splits its actions differently plays through PettingZoo's API.
        self.env = source.compiled if source.spec.groups == spec.groups else None
        self.copies = min(episodes, MOST_COMPILED_COPIES if self.env else MOST_HOSTED_COPIES)
        self.copies = self.copies if self.env else min(self.copies, run.num_envs)
        self._compiled = jax.jit(self._play_compiled, static_argnames=("purpose", "sample"))
        self._pool: Pool | None = None

    def play(self, policies: Policies, seed: int, purpose: Purpose, sample: bool) -> Episodes:
        returns = []
        metrics: dict[str, Array] = defaultdict(lambda: np.full(self.episodes, np.nan))
        for first in range(0, self.episodes, self.copies):
            count = min(self.copies, self.episodes - first)
            if self.env:
                played = self._compiled(policies, np.uint32(seed), first, purpose, sample)
            else:
                played = self._play_hosted(policies, seed, first, purpose, sample)
            returns.append(np.asarray(played[0])[:count])
            for name, values in played[1].items():
                metrics[name][first : first + count] = np.asarray(values)[:count]
        return Episodes(self.spec.agents, np.concatenate(returns), dict(sorted(metrics.items())))

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _play_compiled(
        self, policies: Policies, seed: Array, first: Array, purpose: Purpose, sample: bool
    ) -> tuple[Array, dict[str, Array]]:
        env = self.env
        assert isinstance(env, Env)
        keys = jax.vmap(lambda i: key_for(seed, purpose, i))(first + jnp.arange(self.copies))

        def move(carried: tuple) -> tuple:
            time, now, going, returns, metrics = carried
            noise_key, world_key = jax.random.split(jax.random.fold_in(keys[0], time + 2**20))
            noise = draw_noise(policies, noise_key, self.copies)
            carries, actions, _ = act_together(policies, now.carries, now.frame, noise, sample)
            world, step = step_copies(env, now.world, actions, world_key)
            returns += jnp.where(going[:, None], step.reward, 0)
            metrics = jax.tree.map(
                lambda new, old: jnp.where(going, new, old), step.metrics, metrics
            )
            now = RolloutState(world, Frame(step, ~now.frame.step.acting, actions), carries)
            return time + 1, now, going & ~step.last, returns, metrics

        start = start_episodes(env, policies, keys)
        step = start.frame.step
        carried = (0, start, ~step.last, jnp.zeros_like(step.reward), step.metrics)
        return jax.lax.while_loop(lambda c: c[2].any() & (c[0] < self.limit), move, carried)[3:]

    def _play_hosted(
        self, policies: Policies, seed: int, first: int, purpose: Purpose, sample: bool
    ) -> tuple[Array, dict[str, Array]]:
        if not self._pool:
            worker_settings = self.run.worker_settings
            worker_settings = (
                worker_settings._replace(workers=0) if self.source.compiled else worker_settings
            )
            self._pool = Pool(self.source.recipe, self.spec, self.copies, worker_settings, seed)
        seeds = seeds_for(seed, purpose, 0, self.episodes)[first : first + self.copies]
        random = np.random.default_rng(seeds)
        frame = first_frame(AgentCodec(self.spec), self._pool.reset(seeds).step)
        carries = tuple(policy.initial_carry(self.copies) for policy in policies)
        noise_size = sum(policy.noise_size for policy in policies)
        going, returns = ~frame.step.last, np.zeros(frame.fresh.shape)
        metrics: dict[str, Array] = defaultdict(lambda: np.full(self.copies, np.nan))
        for _ in range(self.limit):
            noise = random.random((self.copies, noise_size), np.float32)
            carries, actions, _ = act(policies, carries, frame, noise, explore=sample)
            actions = jax.tree.map(np.asarray, actions)
            batch = self._pool.step(actions, restart=False)
            frame = Frame(batch.step, batch.fresh, actions)
            going &= ~batch.fresh.all(-1)  # a lost worker's episodes end at their last good step
            returns[going] += batch.step.reward[going]
            for copy in np.flatnonzero(going):
                for name, value in batch.metrics[copy].items():
                    metrics[name][copy] = value
            going &= ~batch.step.last
            if not going.any():
                break
        return returns, metrics

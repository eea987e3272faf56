"""Collects the same rollouts from Python environments, calling the compiled policies in a loop."""

from functools import partial

import jax
import numpy as np

from covey.compiler import Purpose, key_for, seeds_for
from covey.hosts.pool import Pool, WorkerSettings
from covey.hosts.recipe import Recipe
from covey.learners.base import act_together
from covey.play.collect import Experience, Policies, RolloutState, draw_noise, first_frame
from covey.spaces.agents import AgentCodec
from covey.types import Array, EnvSpec, Frame

act = jax.jit(act_together, static_argnames="explore")


@partial(jax.jit, static_argnames="shape")
def _rollout_noise(policies: Policies, seed: Array, iteration: Array, shape: tuple) -> Array:
    noise_key, _ = jax.random.split(key_for(seed, Purpose.COLLECT, iteration))
    return draw_noise(policies, noise_key, *shape)


class HostedCollector:
    resumes_episodes = False

    def __init__(
        self,
        recipe: Recipe,
        spec: EnvSpec,
        copies: int,
        length: int,
        worker_settings: WorkerSettings,
    ) -> None:
        self.copies, self.length = copies, length
        self._codec = AgentCodec(spec)
        self._new_pool = partial(Pool, recipe, spec, copies, worker_settings)
        self._pool: Pool | None = None

    def shapes(self, policies: Policies) -> RolloutState:
        def blank() -> RolloutState:
            carries = tuple(policy.initial_carry(self.copies) for policy in policies)
            frame = first_frame(self._codec, self._codec.blank_step(self.copies))
            return RolloutState((), frame, carries)

        return jax.eval_shape(blank)

    def start(self, policies: Policies, seed: Array, iteration: int) -> RolloutState:
        *seeds, pool_seed = seeds_for(int(seed), Purpose.START, iteration, self.copies + 1)
        self._pool = self._new_pool(pool_seed)
        frame = first_frame(self._codec, self._pool.reset(seeds).step)
        return RolloutState((), frame, tuple(p.initial_carry(self.copies) for p in policies))

    def collect(
        self, policies: Policies, start: RolloutState, seed: Array, iteration: int
    ) -> tuple[RolloutState, Experience, list[dict[str, float]]]:
        assert self._pool
        frames, carries, extras = [start.frame], start.carries, []
        metrics: list[dict[str, float]] = []
        for noise in np.asarray(
            _rollout_noise(policies, seed, iteration, (self.length, self.copies))
        ):
            carries, actions, noted = act(policies, carries, frames[-1], noise, explore=True)
            actions = jax.tree.map(np.asarray, actions)
            batch = self._pool.step(actions, restart=True)
            frames.append(Frame(batch.step, batch.fresh, actions))
            extras.append(noted)
            metrics.extend(filter(None, batch.metrics))
        stacked, noted = (
            jax.tree.map(lambda *xs: np.stack(xs), *rows) for rows in (frames, extras)
        )
        return (
            RolloutState((), frames[-1], carries),
            Experience(stacked, start.carries, noted),
            metrics,
        )

    def close(self) -> None:
        if self._pool:
            self._pool.close()

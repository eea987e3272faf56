"""`--data`: rollouts that are read from recorded episodes, and not played."""

from functools import lru_cache, partial
from operator import itemgetter

import jax
import numpy as np

from covey.data.tape import Tape
from covey.play.collect import Experience
from covey.play.stepper import Policies, RolloutState, act, noise_size, rules_of
from covey.system.keys import Integer, Purpose
from covey.types import EnvSpec, Frame, Tree


class Reader:
    """Some of a tape's episodes lie in a shuffled ring, and the copies go round it evenly spaced.

    Where they are follows from the seed and the iteration, so a run resumes exactly.
    """

    def __init__(
        self, tape: Tape, episodes: np.ndarray, spec: EnvSpec, copies: int, length: int
    ) -> None:
        self.tape, self.spec, self.copies, self.length = tape, spec, copies, length
        self._episodes, self._ring = episodes, lru_cache(1)(self._shuffled)
        self._notes: tuple = ()

    def shapes(self, policies: Policies) -> RolloutState:
        frame = self._frames(policies, np.zeros(self.copies, int))
        carries = jax.eval_shape(lambda: tuple(x.initial_carry(self.copies) for x in policies))
        return RolloutState((), jax.eval_shape(lambda x: x, frame), carries)

    def start(self, policies: Policies, seed: Integer, iteration: Integer) -> RolloutState:
        return RolloutState((), self._frames(policies, np.zeros(self.copies, int)), ())

    def collect(
        self, policies: Policies, start: RolloutState, seed: Integer, iteration: Integer
    ) -> tuple[RolloutState, Experience]:
        ring = self._ring(int(seed))
        places = np.arange(self.copies) * len(ring) // self.copies + int(iteration) * self.length
        rows = ring[(places + np.arange(self.length + 1)[:, None]) % len(ring)]
        self._notes = self._notes or self._blank_notes(policies)
        return start, Experience(self._frames(policies, rows), *self._notes)

    def take_episode_metrics(self) -> list[dict[str, float]]:
        return []

    def close(self) -> None:
        pass

    def _shuffled(self, seed: int) -> np.ndarray:
        order = np.random.default_rng([seed, Purpose.COLLECT]).permutation(self._episodes)
        starts, lengths = self.tape.starts[order], np.diff(self.tape.starts)[order]
        return np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)

    def _frames(self, policies: Policies, rows: np.ndarray) -> Frame:
        frames = jax.tree.map(itemgetter(rows), self.tape.frames)
        if not rules_of(policies):
            return frames
        # A rule isn't asked again: it is taken to do what the data shows.
        after = (rows + 1) % self.tape.starts[-1]
        ruled = jax.tree.map(itemgetter(after), self.tape.frames.previous)
        return frames._replace(step=frames.step._replace(ruled=ruled))

    def _blank_notes(self, policies: Policies) -> tuple:
        """No policy played, so all that policies remember and note is zeros."""

        def zeros(tree: Tree, *rows: int) -> Tree:
            return jax.tree.map(lambda x: np.zeros((*rows, *x.shape), x.dtype), tree)

        _, frame, carries = self.shapes(policies)
        noise = np.zeros((self.copies, noise_size(policies)), np.float32)
        acting = partial(act, explore=True, spec=self.spec)
        move = jax.eval_shape(acting, policies, carries, frame, noise)
        return jax.device_put((zeros(carries), *zeros((move.extras, move.playing), self.length)))

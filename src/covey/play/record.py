"""Plays the episodes that an evaluation would, and keeps every transition."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from covey.data.record import Arrays, described, named
from covey.errors import InputError
from covey.play.evaluate import Evaluator
from covey.play.stepper import Policies, RolloutState, advance, begin
from covey.system import machine
from covey.system.keys import Purpose

COPIES_HELD = 3  # the rows, their joining, and their sorting


def record(evaluator: Evaluator, policies: Policies, seed: int, sample: bool) -> Arrays:
    """A row for each step, episode after episode."""
    spec, columns, held, begun = evaluator.backend.spec, defaultdict(list), 0, 0
    room = machine.memory()
    for episode, time, transition in _transitions(evaluator, policies, seed, sample):
        rows = {"episode": episode, "step": np.full_like(episode, time)} | named(spec, *transition)
        held, begun = (
            held + sum(x.nbytes for x in rows.values()),
            episode.max(initial=begun - 1) + 1,
        )
        # The episodes still to come are taken to be like these, so that it is refused early.
        if COPIES_HELD * held * evaluator.episodes / max(begun, 1) > room:
            raise InputError("A record this long doesn't fit in memory. Lower --episodes.")
        for name, x in rows.items():
            columns[name].append(x)
    order = np.concatenate(columns["episode"]).argsort(kind="stable")
    arrays = {name: np.concatenate(parts)[order] for name, parts in columns.items()}
    return described(spec) | arrays


def _transitions(
    evaluator: Evaluator, policies: Policies, seed: int, sample: bool
) -> Iterator[tuple[np.ndarray, int, tuple]]:
    """At each step, the episodes under way, with what each showed, did and then showed."""
    backend = evaluator.backend

    def move(policies: Policies, state: RolloutState, noise: Array, key: Any) -> tuple:
        then, made = advance(backend, policies, state, noise, key, explore=sample, restart=False)
        return then, made.actions

    program = backend.program(move)
    for first in range(0, evaluator.episodes, backend.copies):
        count = min(backend.copies, evaluator.episodes - first)
        world, step, randomness = backend.start_evaluation(
            policies, np.uint32(seed), Purpose.EVALUATE, first, count
        )
        state, going = begin(backend, policies, world, step), np.arange(backend.copies) < count
        for time in range(evaluator.limit.steps):
            before = jax.tree.map(np.array, state.frame.step)
            if not (going := going & ~before.last).any():
                break
            state, actions = program(policies, state, *randomness(time))
            going &= ~np.asarray(state.frame.first)  # a lost worker's episodes end before this
            transition = before, actions, state.frame.step
            kept = jax.tree.map(lambda x, going=going: np.asarray(x)[going], transition)
            yield first + np.flatnonzero(going), time, (*kept, time + 1 == evaluator.limit.steps)

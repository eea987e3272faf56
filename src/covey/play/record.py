"""Plays the episodes that an evaluation would, step by step, and keeps every transition."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from covey.data.record import Arrays, described, named
from covey.errors import InputError
from covey.learners.policy import Assessments, assess_together
from covey.play.evaluate import Evaluator
from covey.play.stepper import Policies, RolloutState, advance, begin
from covey.system import machine
from covey.system.compiler import program
from covey.system.keys import Purpose
from covey.types import Actions, EnvSpec, TimeStep

COPIES_HELD = 3  # the rows, their joining, and their sorting


class Transition(NamedTuple):
    before: TimeStep
    actions: Actions
    after: TimeStep
    assessed: Assessments  # empty unless it was asked for


class Moment(NamedTuple):
    """Where some episodes stand after `time` steps."""

    episodes: np.ndarray
    copies: np.ndarray  # that play them
    time: int
    state: RolloutState  # of all the copies
    transition: Transition | None = None  # that led here, with a row for each episode
    cut: bool = False  # whether episodes are cut short here

    def rows(self, spec: EnvSpec) -> Arrays:
        """A record's rows for the transition."""
        assert self.transition
        before, actions, after, _ = self.transition
        place = {"episode": self.episodes, "step": np.full_like(self.episodes, self.time - 1)}
        return place | named(spec, before, actions, after, self.cut)


def record(evaluator: Evaluator, policies: Policies, seed: int, sample: bool) -> Arrays:
    """A row for each step, episode after episode."""
    spec = evaluator.backend.spec
    rows = (now.rows(spec) for now in moments(evaluator, policies, seed, sample) if now.time)
    refusal = "A record this long doesn't fit in memory. Lower --episodes."
    room = machine.memory() // COPIES_HELD
    return described(spec) | by_episode(rows, evaluator.episodes, room, refusal)


def by_episode(steps: Iterable[Arrays], episodes: int, room: int, refusal: str) -> Arrays:
    """Join each step's rows, and sort them by episode. They must fit in `room` bytes."""
    columns, held, begun = defaultdict(list), 0, 1
    for rows in steps:
        held += sum(x.nbytes for x in rows.values())
        begun = max(begun, rows["episode"].max() + 1)
        # The episodes still to come are taken to be like these, so that it is refused early.
        if held * episodes / begun > room:
            raise InputError(refusal)
        for name, x in rows.items():
            columns[name].append(x)
    order = np.concatenate(columns["episode"]).argsort(kind="stable")
    return {name: np.concatenate(parts)[order] for name, parts in columns.items()}


def moments(
    evaluator: Evaluator, policies: Policies, seed: int, sample: bool, assess: bool = False
) -> Iterator[Moment]:
    """The environment waits at each one, so that it can be drawn."""
    backend, limit = evaluator.backend, evaluator.limit.steps

    def move(policies: Policies, state: RolloutState, noise: Array, key: Any) -> tuple:
        then, made = advance(backend, policies, state, noise, key, explore=sample, restart=False)
        return then, made.actions

    take_step = backend.program(move)
    assessment = program(assess_together, static_argnames="explore")
    for first in range(0, evaluator.episodes, backend.copies):
        count = min(backend.copies, evaluator.episodes - first)
        world, step, randomness = backend.start_evaluation(
            policies, np.uint32(seed), Purpose.EVALUATE, first, count
        )
        state, going = begin(backend, policies, world, step), np.arange(count)
        yield Moment(first + going, going, 0, state)
        for time in range(limit):
            before = jax.tree.map(np.array, state.frame.step)
            going = going[~before.last[going]]
            if not going.size:
                break
            noise, key = randomness(time)
            found = (
                assessment(policies, state.carries, state.frame, noise, sample) if assess else {}
            )
            state, actions = take_step(policies, state, noise, key)
            going = going[~np.asarray(state.frame.first)[going]]  # a lost worker's episodes end
            if going.size:
                whole = jax.tree.map(
                    np.asarray, Transition(before, actions, state.frame.step, found)
                )
                kept = jax.tree.map(itemgetter(going), whole)
                yield Moment(first + going, going, time + 1, state, kept, time + 1 == limit)

"""Plays the episodes that an evaluation would, and keeps every transition."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from covey.errors import InputError
from covey.play.evaluate import Evaluator
from covey.play.stepper import Policies, RolloutState, advance, begin
from covey.spaces.actions import ActionCodec
from covey.spaces.images import split_flat
from covey.spaces.text import from_text
from covey.system import machine
from covey.system.keys import Purpose
from covey.types import Action, Actions, EnvSpec, Group, TimeStep

Arrays = dict[str, np.ndarray]
COPIES_HELD = 3  # the rows, their joining, and their sorting


def record(evaluator: Evaluator, policies: Policies, seed: int, sample: bool) -> Arrays:
    """A row for each step, episode after episode."""
    spec, columns, held, begun = evaluator.backend.spec, defaultdict(list), 0, 0
    room = machine.memory()
    for episode, time, transition in _transitions(evaluator, policies, seed, sample):
        rows = {"episode": episode, "step": np.full_like(episode, time)} | _named(spec, *transition)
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
    return {"agents": np.array(spec.agents)} | arrays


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


def _named(spec: EnvSpec, before: TimeStep, actions: Actions, after: TimeStep, cut: bool) -> Arrays:
    found: dict[str, Any] = (
        {"state": before.state, "next_state": after.state} if spec.state_size else {}
    )
    ended = before.has_future & ~after.has_future
    truncated = (after.present & ~after.alive) | (cut & after.has_future)
    for group, slot in spec.slots():
        for row, agent in enumerate(group.agents):
            column = slot.start + row
            acted = np.asarray(before.acting[:, column])
            own = {
                "acted": acted,
                "reward": after.reward[:, column],
                # One that was truncated at the step before has ended, but not by this one.
                "terminated": (ended & ~(before.present & ~before.alive))[:, column],
                "truncated": truncated[:, column],
                "action": _action(
                    group, jax.tree.map(lambda x, i=row: x[:, i], actions[group.name]), acted
                ),
            }
            own |= {f"infos/{name}": x[:, column] for name, x in (after.infos or {}).items()}
            for prefix, step in [("", before), ("next_", after)]:
                own |= {prefix + name: x for name, x in _seen(spec, group, step, row, column)}
            found |= {f"{name}/{agent}": x for name, x in own.items()}
    return found


def _seen(
    spec: EnvSpec, group: Group, step: TimeStep, row: int, column: int
) -> Iterator[tuple[str, np.ndarray]]:
    def where_present(x: Any) -> np.ndarray:
        return np.where(np.expand_dims(step.present[:, column], tuple(range(1, x.ndim))), x, 0)

    vector, images = step.features[group.name][:, row], spec.images_in(group)
    if (origin := spec.origin_of(group)) is not None:
        vector = vector + split_flat(origin, images)[0]
    if vector.shape[-1]:
        yield "observation", where_present(vector)
    for number, image in enumerate(images):
        assert step.images
        yield f"image_{number}", where_present(step.images[group.name][image.start][:, row])
    if group.name in step.masks:
        yield "action_mask", where_present(step.masks[group.name][:, row]).astype(bool)


def _action(group: Group, action: Action, acted: np.ndarray) -> np.ndarray:
    """As the environment took it. One with several parts has them flat, end to end."""
    codec = ActionCodec(from_text(group.action_space), group.action)
    bounded = group.action.to_bounds(np.asarray(action.continuous))
    taken = list(map(codec.to_space, np.asarray(action.discrete), bounded))
    example = codec.to_space(np.zeros(len(group.action.heads), int), np.array(group.action.low))
    if isinstance(example, dict | tuple):
        example, *taken = (
            np.hstack([*map(np.ravel, jax.tree.leaves(x))]) for x in (example, *taken)
        )
    found = np.array(taken, np.asarray(example).dtype).reshape(len(acted), *np.shape(example))
    found[~acted] = 0
    return found

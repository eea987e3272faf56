"""Seeds as one vmapped program on each device: the way to fill an accelerator."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import jax
import numpy as np
from jax import Array

from covey.config.file import Config
from covey.config.sizing import memory_limit
from covey.envs.source import open_source
from covey.errors import Interrupted, RunError
from covey.programs import Program
from covey.store.folder import RunFolder
from covey.studies.board import Board
from covey.studies.study import Failures
from covey.studies.trial import Trial
from covey.training import launch
from covey.training.loop import Callback, Loop
from covey.training.signals import Stop
from covey.training.trainer import Outcome, State
from covey.types import Tree


def suits(configs: Sequence[Config]) -> bool:
    """Whether there are devices to fill, and runs in a compiled world that differ only in seed."""
    first = configs[0]
    return (
        (jax.default_backend() != "cpu" or jax.device_count() > 1)
        and all(each.model_copy(update={"seed": first.seed}) == first for each in configs)
        and not first.environment.startswith("callable:")
        and open_source(first.environment, first.env).compiled is not None
    )


class Lane(Loop):
    """A seed's own loop, whose iterations the batch makes. It takes its state only to use it."""

    batch: "Batch"
    index: int
    is_alone = False

    @cached_property
    def state(self) -> State:  # type: ignore[override]
        return _row(self.batch.states, self.index)

    def _advance(self) -> tuple[Outcome, float]:
        vars(self).pop("state", None)
        batch = self.batch
        frames = partial(_row, batch.frames, self.index)
        table = jax.tree.map(lambda x: x[self.index], batch.tables)
        return batch.trainer.outcome(table, frames), batch.seconds


class Batch:
    """One device's seeds. JAX 0.10 can't shard a program that draws with Philox."""

    def __init__(self, lanes: Sequence[Lane], device: Any) -> None:
        self._lanes, self.trainer = lanes, lanes[0].trainer
        self._compiled = Program(jax.vmap(self._iterate), donate_argnums=0)
        states = [each.trainer.with_episodes(each.state, each.history.iteration) for each in lanes]
        self.states = jax.device_put(jax.tree.map(lambda *xs: jax.numpy.stack(xs), *states), device)
        for index, lane in enumerate(lanes):
            lane.batch, lane.index = self, index

    def start_iteration(self) -> None:
        self._started, lanes = perf_counter(), self._lanes
        self.states, self.tables, self.frames = self._compiled(
            self.states,
            np.array([lane.trainer.seed for lane in lanes]),
            np.array([lane.history.iteration for lane in lanes], np.int32),
            np.array([[lane.history.steps, lane.plan.run.horizon] for lane in lanes], np.float32),
        )

    def finish_iteration(self) -> None:
        self.tables, self.seconds = jax.device_get(self.tables), perf_counter() - self._started

    def _iterate(self, state: Tree, seed: Array, iteration: Array, times: Array) -> Tree:
        trainer, policies = self.trainer, self.trainer.acting(state)
        rollout_state, experience = trainer.collector.roll_out(
            policies, state.rollout_state, seed, iteration
        )
        learners, returns, table = trainer.learn(
            state.learners, state.returns, experience, seed, iteration, times
        )
        return State(learners, returns, rollout_state), table, experience.frames


def in_lockstep(
    trials: Sequence[Trial], board: Board, stop: Stop, callback: Callback | None = None
) -> Failures:
    """As many at a time as the memory holds."""
    failures, waiting, room = Failures(), list(trials), memory_limit()
    while waiting and not stop.is_set():
        with ExitStack() as stack:
            lanes, sizes = {}, list[int]()
            while waiting and sum(sizes) + max(sizes, default=0) <= room:
                folder = RunFolder((trial := waiting.pop(0)).path)
                session = launch.resuming(folder, None, None, Lane, admit=sizes.append)
                lanes[trial.name] = stack.enter_context(session)
            going = {
                name: stack.enter_context(closing(lane.turns(board.lane(name), callback, stop)))
                for name, lane in lanes.items()
            }
            devices, each = jax.devices()[: len(lanes)], list(lanes.values())
            batches = [Batch(each[i :: len(devices)], device) for i, device in enumerate(devices)]
            failures |= _take_turns(going, batches, board, stop)
    return failures


def _take_turns(
    going: dict[str, Generator], batches: Sequence[Batch], board: Board, stop: Stop
) -> Failures:
    failures, fatal = {}, None
    while True:
        for name, turns in list(going.items()):
            try:
                with suppress(StopIteration, Interrupted):
                    next(turns)
                    continue
            except RunError as error:
                failures[name] = str(error)
            except BaseException as error:  # such as the callback's. The others save first.
                fatal = error
                stop.set()
            del going[name]
            if not stop.is_set():
                board.end(name, "FAILED" if name in failures else "done")
        if not going:
            break
        for batch in batches:
            batch.start_iteration()
        for batch in batches:
            batch.finish_iteration()
    if fatal:
        raise fatal
    return failures


def _row(stacked: Tree, index: int) -> Tree:
    return jax.device_put(jax.tree.map(lambda x: x[index], stacked), jax.devices()[0])

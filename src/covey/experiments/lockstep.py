"""Seeds as one vmapped program, spread over the devices: the way to fill an accelerator."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from time import perf_counter

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from covey.errors import Interrupted, RunError
from covey.experiments.board import Board
from covey.experiments.study import Failures
from covey.experiments.trial import Trial
from covey.run import launch
from covey.run.collect import CompiledCollector
from covey.run.compiler import compiled
from covey.run.config import Config
from covey.run.loop import Callback, Loop
from covey.run.signals import Stop
from covey.run.source import open_source
from covey.run.trainer import Outcome, State
from covey.store.folder import RunFolder
from covey.types import Array, Tree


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

    @cached_property
    def state(self) -> State:  # type: ignore[override]
        return _row(self.batch.states, self.index)

    def _advance(self) -> tuple[Outcome, float]:
        vars(self).pop("state", None)
        batch = self.batch
        frames = partial(_row, batch.frames, self.index)
        return batch.trainer.outcome(batch.tables[self.index], frames), batch.seconds


class Batch:
    def __init__(self, lanes: Sequence[Lane]) -> None:
        devices = jax.devices()[: len(lanes)]
        # Each device must take as many seeds, so the last is repeated to fill them.
        self._rows = [*lanes, *[lanes[-1]] * (-len(lanes) % len(devices))]
        self.trainer = lanes[0].trainer
        mesh, by_seed = Mesh(np.array(devices), "seeds"), PartitionSpec("seeds")
        spread = jax.shard_map(
            jax.vmap(self._iterate), mesh=mesh, in_specs=by_seed, out_specs=by_seed, check_vma=False
        )
        self._compiled = compiled(spread, donate_argnums=0)
        states = [
            each.trainer.with_episodes(each.state, each.history.iteration) for each in self._rows
        ]
        stacked = jax.tree.map(lambda *xs: jax.numpy.stack(xs), *states)
        self.states = jax.device_put(stacked, NamedSharding(mesh, by_seed))
        for index, lane in enumerate(lanes):
            lane.batch, lane.index = self, index

    def advance(self) -> None:
        started, rows = perf_counter(), self._rows
        self.states, tables, self.frames = self._compiled(
            self.states,
            np.array([lane.trainer.seed for lane in rows]),
            np.array([lane.history.iteration for lane in rows], np.int32),
            np.array([[lane.history.steps, lane.plan.run.horizon] for lane in rows], np.float32),
        )
        self.tables, self.seconds = np.asarray(tables), perf_counter() - started

    def _iterate(self, state: Tree, seed: Array, iteration: Array, times: Array) -> Tree:
        trainer, policies = self.trainer, self.trainer.policies(state)
        assert isinstance(trainer.collector, CompiledCollector)
        situation, experience = trainer.collector.roll_out(
            policies, state.situation, seed, iteration
        )
        learners, returns, table = trainer.learn(
            state.learners, state.returns, experience, seed, iteration, times
        )
        return State(learners, returns, situation), table, experience.frames


def in_lockstep(
    trials: Sequence[Trial], board: Board, stop: Stop, callback: Callback | None = None
) -> Failures:
    failures = {}
    with ExitStack() as stack:
        lanes = [
            stack.enter_context(launch.resuming(RunFolder(trial.path), None, None, Lane))
            for trial in trials
        ]
        batch = Batch(lanes)
        going = {
            trial.name: stack.enter_context(
                closing(lane.turns(board.lane(trial.name), callback, stop))
            )
            for trial, lane in zip(trials, lanes, strict=True)
        }
        while True:
            for name, turns in list(going.items()):
                try:
                    with suppress(StopIteration, Interrupted):
                        next(turns)
                        continue
                except RunError as error:
                    failures[name] = str(error)
                del going[name]
                if not stop.is_set():
                    board.end(name, "FAILED" if name in failures else "done")
            if not going:
                return failures
            batch.advance()


def _row(stacked: Tree, index: int) -> Tree:
    return jax.device_put(jax.tree.map(lambda x: x[index], stacked), jax.devices()[0])

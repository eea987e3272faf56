"""The training loop: iterate, evaluate when it is due, and save."""

import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import asdict
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp

from covey.compiler import Purpose
from covey.errors import InputError, Interrupted, RunError, command
from covey.hosts.worker import EnvironmentFailed
from covey.play.evaluate import Evaluator, Figures
from covey.store.checkpoints import read_checkpoint, write_checkpoint
from covey.store.folder import RunFolder
from covey.store.policies import read_policy
from covey.store.tensors import from_tensors, to_tensors
from covey.training.health import ConflictWatch, NotFinite, RewardWatch, check_outcome, check_state
from covey.training.progress import Display
from covey.training.recorder import History, Recorder
from covey.training.trainer import Outcome, State, Trainer

Callback = Callable[[Figures], Any]


class Loop:
    """A new run and a resumed one are the same thing: both go on from what the folder holds."""

    def __init__(self, folder: RunFolder, trainer: Trainer) -> None:
        self.folder, self.trainer, self.plan = folder, trainer, trainer.plan
        self.state, self.history = self._restore()
        self._compiled = False
        self._saved_steps = self.history.steps if folder.checkpoint_steps() else None

    def run(self, display: Display, callback: Callback | None, stop: threading.Event) -> None:
        for _ in self.turns(display, callback, stop):
            pass

    def turns(
        self, display: Display, callback: Callback | None, stop: threading.Event
    ) -> Iterator[None]:
        """The run, pausing before each iteration so that several can be kept in step."""
        plan, trainer = self.plan, self.trainer
        evaluator = Evaluator(plan.source, plan.teams.spec, plan.run, plan.run.eval_episodes)
        recorder = Recorder(self.folder, plan, self.history, trainer.policies(self.state))
        with closing(trainer.collector), closing(evaluator), closing(recorder):
            try:
                status = yield from self._train(evaluator, recorder, display, callback, stop)
                self._save(recorder, status)
            except RunError as error:
                if isinstance(error, EnvironmentFailed):
                    self._save(recorder, "failed")
                saved = self._saved_steps
                if isinstance(error, NotFinite):
                    recorder.write_summary("failed", saved or 0)
                    recorder.draw_curve()
                kept = (
                    "none was due yet" if saved is None else f"step {saved:,} of {self.folder.path}"
                )
                raise RunError(f"{str(error).rstrip()}\nLast good checkpoint: {kept}.") from error
        if status == "interrupted":
            raise Interrupted(
                f"Interrupted at step {self.history.steps:,}, with a checkpoint saved. "
                f"Go on with: {command('resume', self.folder.path)}"
            )

    def _train(
        self,
        evaluator: Evaluator,
        recorder: Recorder,
        display: Display,
        callback: Callback | None,
        stop: threading.Event,
    ) -> Generator[None, None, str]:
        history, total = self.history, self.plan.config.steps
        conflicts, rewards = ConflictWatch(self.plan.teams), RewardWatch(total, history.steps > 0)
        last_save = perf_counter()
        while not stop.is_set():
            if self._evaluation_due():
                figures = self._evaluate(evaluator, recorder)
                display.update(history, total)
                if callback and self._call(callback, figures, recorder):
                    return "finished" if history.steps >= total else "stopped"
            if history.steps >= total:
                return "finished"
            if perf_counter() - last_save >= self.plan.run.checkpoint_seconds:
                self._save(recorder, "running")
                last_save = perf_counter()
            yield
            outcome = self._iterate()
            conflicts.see(outcome)
            rewards.see(outcome, history.steps)
            display.update(history, total)
        return "interrupted"

    def _advance(self) -> tuple[Outcome, float]:
        """One iteration, and the seconds that it took."""
        history, started = self.history, perf_counter()
        self.state = self.trainer.with_episodes(self.state, history.iteration)
        self.state, outcome = self.trainer.iterate(self.state, history.iteration, history.steps)
        return outcome, perf_counter() - started

    def _iterate(self) -> Outcome:
        history, (outcome, seconds) = self.history, self._advance()
        if self._compiled:
            history.train_seconds += seconds
            history.timed_steps += outcome.steps
        else:
            history.compile_seconds += seconds
        self._compiled = True
        history.iteration += 1
        history.steps += outcome.steps
        check_outcome(outcome, self.plan.teams.spec, history.steps)
        history.add(outcome.sums)
        return outcome

    def _evaluation_due(self) -> bool:
        run, now, last = self.plan.run, self.history.steps, self.history.logged_steps
        crossed = now * run.evaluations // run.horizon > last * run.evaluations // run.horizon
        return crossed or last < now >= self.plan.config.steps

    def _evaluate(self, evaluator: Evaluator, recorder: Recorder) -> Figures:
        policies = self.trainer.policies(self.state)
        check_state(policies, self.history.steps)
        seed, sample = self.plan.config.seed, self.plan.run.eval_sample
        figures = evaluator.play(policies, seed, Purpose.MONITOR, sample).figures()
        recorder.add_evaluation(figures, policies)
        return figures

    def _call(self, callback: Callback, figures: Figures, recorder: Recorder) -> Any:
        try:
            return callback(
                {"steps": self.history.steps, "seed": self.plan.config.seed} | deepcopy(figures)
            )
        except Exception:
            self._save(recorder, "failed")
            raise

    def _save(self, recorder: Recorder, status: str) -> None:
        state, history = self.state, self.history
        check_state(state.learners, history.steps)
        if history.iteration:  # before that, the first snapshot is all there is to keep
            write_checkpoint(self.folder, self._kept(state), asdict(history))
            self._saved_steps = history.steps
        if status == "running":
            recorder.write_summary(status)
        else:
            recorder.publish(self.trainer.policies(state), status)

    def _kept(self, state: State) -> State:
        """A Python environment's episodes can't be saved."""
        return (
            state
            if self.trainer.collector.backend.resumes_episodes
            else state._replace(rollout_state=())
        )

    def _restore(self) -> tuple[State, History]:
        shapes = self.trainer.shapes()
        if checkpoint := read_checkpoint(self.folder, self._kept(shapes), self.plan.teams):
            state, history = jax.tree.map(jnp.array, checkpoint[0]), History(**checkpoint[1])
            if not state.rollout_state and history.steps < self.plan.config.steps:
                warnings.warn(
                    "A Python environment's state can't be saved, so the run goes on with new "
                    "episodes. All that the learners had is kept.",
                    stacklevel=1,
                )
            return state, history
        first = to_tensors(read_policy(self.folder.snapshot(0)).policies)
        try:
            policies = from_tensors(self.trainer.policies(shapes), first)
        except ValueError as error:
            raise InputError(
                f"{self.folder.snapshot(0)} doesn't fit config.toml: {error}."
            ) from None
        return self.trainer.new_state(policies), History()

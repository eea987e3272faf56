"""The training loop: iterate, evaluate when it is due, and save."""

import warnings
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from copy import deepcopy
from dataclasses import asdict
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp

from covey.config.places import read_run_policy
from covey.errors import InputError, Interrupted, RunError, command
from covey.play.evaluate import Evaluator, Figures
from covey.store.checkpoints import read_checkpoint, write_checkpoint
from covey.store.folder import RunFolder
from covey.store.logs import Row
from covey.store.tensors import from_tensors, to_tensors
from covey.system.compiler import Purpose
from covey.training import baseline
from covey.training.health import ConflictWatch, NotFinite, RewardWatch, check_outcome, check_state
from covey.training.progress import Display
from covey.training.recorder import History, Recorder
from covey.training.references import scores_against_references
from covey.training.signals import Stop
from covey.training.trainer import Outcome, State, Trainer

Callback = Callable[[Figures], Any]


class Loop:
    """A new run and a resumed one are the same thing: both go on from what the folder holds."""

    is_alone = True  # in its process, which may therefore end when this run is saved

    def __init__(self, folder: RunFolder, trainer: Trainer) -> None:
        self.folder, self.trainer, self.plan = folder, trainer, trainer.plan
        self.state, self.history = self._restore()
        self._compiled = self._evaluated = False
        self._saved_steps = self.history.steps

    def run(self, display: Display, callback: Callback | None, stop: Stop) -> None:
        for _ in self.turns(display, callback, stop):
            pass

    def turns(
        self, display: Display, callback: Callback | None, stop: Stop
    ) -> Generator[None, None, None]:
        """The run, pausing before each iteration so that several can be kept in step."""
        plan, trainer = self.plan, self.trainer
        shared = trainer.collector.backend if plan.source.is_real_game else None  # a game a core
        evaluator = Evaluator(
            plan.source, plan.teams.spec, plan.run, plan.run.eval_episodes, shared
        )
        recorder = Recorder(self.folder, plan, self.history, trainer.policies(self.state))
        with closing(trainer.collector), closing(evaluator), closing(recorder):
            try:
                recorder.write_summary("running")
                status = yield from self._train(evaluator, recorder, display, callback, stop)
                self._save(recorder, status)
            except BaseException as error:
                self._salvage(recorder, error, stop)
                if not isinstance(error, RunError | InputError):
                    raise
                saved, kind = (
                    self._saved_steps,
                    RunError if isinstance(error, RunError) else InputError,
                )
                kept = f"step {saved:,} of {self.folder.path}" if saved else "none was due yet"
                raise kind(f"{str(error).rstrip()}\nLast good checkpoint: {kept}.") from error
        if status == "interrupted":
            raise Interrupted(self._last_words())

    def _train(
        self,
        evaluator: Evaluator,
        recorder: Recorder,
        display: Display,
        callback: Callback | None,
        stop: Stop,
    ) -> Generator[None, None, str]:
        history, total, seed = self.history, self.plan.config.steps, self.plan.config.seed
        conflicts, rewards = ConflictWatch(self.plan.teams), RewardWatch(total, history.steps > 0)
        last_save = perf_counter()

        def farewell() -> str:
            recorder.write_summary("interrupted")
            recorder.close()
            display.close()
            return self._last_words()

        def unless(compiled: bool) -> AbstractContextManager:
            # A Python environment must be closed, so a stop waits for it.
            may_leave = not compiled and self.is_alone and self.plan.source.compiled
            return stop.all_saved(farewell) if may_leave else nullcontext()

        while not stop.is_set():
            if self._evaluation_due():
                if not self._evaluated:  # so no run has a trained policy without a checkpoint
                    self._save(recorder, "running")
                with unless(self._evaluated):
                    figures, scores = self._evaluate(evaluator)
                recorder.add_evaluation(figures, scores, self.trainer.policies(self.state))
                display.update(history, total)
                if callback and callback(history.rows[-1] | {"seed": seed} | deepcopy(figures)):
                    return "finished" if history.steps >= total else "stopped"
            if history.steps >= total:
                return "finished"
            if perf_counter() - last_save >= self.plan.run.checkpoint_seconds:
                self._save(recorder, "running")
                last_save = perf_counter()
            yield
            with unless(self._compiled):
                outcome, seconds = self._advance()
            self._count(outcome, seconds)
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

    def _count(self, outcome: Outcome, seconds: float) -> None:
        history = self.history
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
        is_early = history.steps <= baseline.EARLY * self.plan.run.horizon
        is_following = history.first and is_early and not baseline.is_complete(history.first)
        if history.iteration == 1 or is_following:
            baseline.follow(history.first, outcome.frames())

    def _evaluation_due(self) -> bool:
        run, now, last = self.plan.run, self.history.steps, self.history.logged_steps
        crossed = now * run.evaluations // run.horizon > last * run.evaluations // run.horizon
        return crossed or last < now >= self.plan.config.steps

    def _evaluate(self, evaluator: Evaluator) -> tuple[Figures, Row]:
        """The figures of the teams together, and any scores against fixed references."""
        policies = self.trainer.policies(self.state)
        check_state(policies, self.history.steps)
        if evaluator.backend is self.trainer.collector.backend:  # it ends the episodes under way
            self.state = self.state._replace(rollout_state=())
        seed, sample = self.plan.config.seed, self.plan.run.eval_sample
        self._evaluated = True
        figures = evaluator.play(policies, seed, Purpose.MONITOR, sample).figures()
        if not self.plan.rivals:
            return figures, {}
        steps = [*(int(row["steps"]) for row in self.history.rows), self.history.steps]
        return figures, scores_against_references(
            self.plan, self.folder, evaluator, policies, steps
        )

    def _save(self, recorder: Recorder, status: str) -> None:
        state, history = self.state, self.history
        check_state(state.learners, history.steps)
        if history.steps:  # before that, the first snapshot is all there is to keep
            write_checkpoint(self.folder, self._kept(state), asdict(history))
            self._saved_steps = history.steps
        recorder.keep_policy(self.trainer.policies(state))
        if status == "running":
            recorder.write_summary(status)
        else:
            recorder.conclude(status)

    def _salvage(self, recorder: Recorder, error: BaseException, stop: Stop) -> None:
        """Whatever ended the run, keep what is sound, and leave a true status."""
        status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        # These may come in the middle of an iteration, when the state and the history differ.
        if not (stop.at_once or isinstance(error, NotFinite | GeneratorExit)):
            with suppress(Exception):  # the first error is the one to report
                return self._save(recorder, status)
        with suppress(Exception):
            finish = recorder.write_summary if stop.at_once else recorder.conclude
            finish(status, self._saved_steps)

    def _last_words(self) -> str:
        steps, again = self._saved_steps, command("resume", self.folder.path)
        when = f"at step {steps:,}, with a checkpoint saved" if steps else "before training began"
        return f"Interrupted {when}. Go on with: {again}"

    def _kept(self, state: State) -> State:
        """A Python environment's episodes can't be saved."""
        return (
            state
            if self.trainer.collector.backend.resumes_episodes
            else state._replace(rollout_state=())
        )

    def _restore(self) -> tuple[State, History]:
        shapes = self.trainer.shapes()
        teams, env = self.plan.teams, self.plan.source.compiled
        if checkpoint := read_checkpoint(self.folder, self._kept(shapes), teams, env):
            state, history = jax.tree.map(jnp.array, checkpoint[0]), History(**checkpoint[1])
            if not state.rollout_state and history.steps < self.plan.config.steps:
                warnings.warn(
                    "A Python environment's state can't be saved, so the run goes on with new "
                    "episodes. All that the learners had is kept.",
                    stacklevel=1,
                )
            return state, history
        first = to_tensors(read_run_policy(self.folder.snapshot(0)).policies)
        try:
            policies = from_tensors(self.trainer.policies(shapes), first)
        except ValueError as error:
            raise InputError(
                f"{self.folder.snapshot(0)} doesn't fit config.toml: {error}."
            ) from None
        return self.trainer.new_state(policies), History()

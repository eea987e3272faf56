"""One run while it trains: what is counted, evaluated and saved between chunks of iterations."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import asdict
from math import isfinite
from time import perf_counter
from typing import Any

import jax
import numpy as np

from covey.errors import InputError, Interrupted, RunError, command
from covey.play.collect import Collector
from covey.play.evaluate import Evaluator, Figures, Played
from covey.play.stepper import Policies
from covey.store.checkpoints import read_checkpoint, write_checkpoint
from covey.store.folder import RunFolder
from covey.store.logs import Row
from covey.system.stopping import Stopped
from covey.training import references
from covey.training.health import NotFinite, check_state
from covey.training.progress import Display
from covey.training.recorder import History, Recorder
from covey.training.references import measure_levels, switched
from covey.training.signals import Stop
from covey.training.trainer import MetricSums, RunClock, State, Trainer, must_be_finite
from covey.types import Tree

Callback = Callable[[Figures], Any]


class Session:
    """A run while it trains. A new one, like a resumed one, goes on from what its folder holds."""

    def __init__(self, folder: RunFolder, trainer: Trainer) -> None:
        self.folder, self.trainer, self.plan = folder, trainer, trainer.plan
        self.state, self.history = self._restore()
        self.row: int | None = None  # its own, if `state` is that of several seeds
        self.play_all: Callable[[int], list[Played]] | None = None  # and this evaluates them all
        self.evaluator: Evaluator | None = None  # a run from data may have no environment
        self.status = "running"
        self.error: BaseException | None = None
        self._evaluated, self._warned = False, set[str]()
        self._saved_steps, self._saved_at = self.history.steps, perf_counter()

    @contextmanager
    def opened(self, display: Display, callback: Callback | None, stop: Stop) -> Iterator[None]:
        plan, collector = self.plan, self.trainer.collector
        self._display, self._callback, self._stop = display, callback, stop
        self._shared_backend = None  # a real game is too heavy to start again for evaluations
        if isinstance(collector, Collector) and plan.source.heavy and not plan.run.eval_env:
            self._shared_backend = collector.backend
        if plan.source.name:
            self.evaluator = Evaluator(
                plan.eval_source,
                plan.teams.spec,
                plan.run,
                plan.run.eval_episodes,
                self._shared_backend,
                plan.plays_traced,
            )
        policies = self.trainer.policies(self.state)
        self._recorder = Recorder(self.folder, plan, self.history, policies)
        with closing(collector), closing(self.evaluator or collector), closing(self._recorder):
            with self.guarded():
                self._recorder.write_summary("running")
            yield

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Ends the run if anything goes wrong within. What is sound is kept, and `error` is set."""
        try:
            yield
        except BaseException as error:
            self.fail(error)

    def leaving_at_once(self, allowed: bool) -> AbstractContextManager:
        """Lets a stop end the process, unless a Python environment or other seeds are open."""

        def tidy_up() -> str:
            self._recorder.write_summary("interrupted")
            self._recorder.close()
            self._display.close()
            return self._where_it_stands()

        is_free = self.plan.is_traced and self.row is None
        return self._stop.all_saved(tidy_up) if allowed and is_free else nullcontext()

    @property
    def iterations_to_go(self) -> int:
        """The most iterations for a chunk. Only a single one reaches an evaluation or warm-up."""
        run, steps = self.plan.run, self.history.steps
        warmups = [player.settings.get("warmup") for player in self.plan.teams.players]
        events = [self._next_evaluation, *(x for x in warmups if isinstance(x, int) and x > steps)]
        return max((min(events) - steps - 1) // (run.num_envs * run.rollout_length), 1)

    def count(self, metrics: MetricSums, iterations: int, seconds: float, compiled: bool) -> None:
        """Add a chunk to the history. If it had to be `compiled`, it isn't timed as training."""
        history = self.history
        metrics, health = self._own(jax.device_get((metrics, self.state.health)))
        for i, steps in enumerate(metrics.steps[:iterations].tolist()):
            history.iteration, history.steps = history.iteration + 1, history.steps + steps
            history.timed_steps += 0 if compiled else steps
            sums = dict(zip(metrics.names, metrics.sums[i].tolist(), strict=True))
            for name, (total, _) in sums.items():
                if must_be_finite(name) and not isfinite(total):
                    raise health.failure(name, self.plan.teams.spec, history.steps)
            history.add(sums)
        for episode in self.trainer.collector.take_episode_metrics():
            history.add({f"train/metrics/{name}": (x, 1) for name, x in episode.items()})
        history.compile_seconds += seconds if compiled else 0
        history.train_seconds += 0 if compiled else seconds
        for name, text in health.warnings(self.plan.teams, history.steps, self.plan.config.steps):
            if name not in self._warned:
                self._warned.add(name)
                warnings.warn(text, stacklevel=1)
        self._display.update(history, self.plan.config.steps)

    def do_what_is_due(self) -> None:
        """Evaluate, save or end the run, as the time for each has come."""
        history, total = self.history, self.plan.config.steps
        if self._stop.is_set():
            self._save("interrupted")
            self.error = Interrupted(self._where_it_stands())
            return
        is_due = history.steps >= self._next_evaluation and history.steps > history.logged_steps
        stops = is_due and self._evaluate()
        if history.steps >= total or stops:
            self._save("finished" if history.steps >= total else "stopped")
        elif perf_counter() - self._saved_at >= self.plan.run.checkpoint_seconds:
            self._save("running")

    def fail(self, error: BaseException) -> None:
        """Keep what is sound, and leave a true status."""
        status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        at_once = self._stop.at_once
        # These may come in the middle of a chunk, when the state and the history differ.
        if not (at_once or isinstance(error, NotFinite)):
            with suppress(Exception):  # the first error is the one to report
                self._save(status)
        if self.status != status:
            with suppress(Exception):
                finish = self._recorder.write_summary if at_once else self._recorder.conclude
                finish(status, self._saved_steps)
        self.status, self.error = status, error
        if isinstance(error, Stopped):
            self.error = Interrupted(self._where_it_stands())
        if isinstance(error, RunError | InputError):
            saved, kind = self._saved_steps, RunError if isinstance(error, RunError) else InputError
            kept = f"step {saved:,} of {self.folder.path}" if saved else "none was due yet"
            self.error = kind(f"{str(error).rstrip()}\nLast good checkpoint: {kept}.")
            self.error.__cause__ = error

    @property
    def _next_evaluation(self) -> int:
        """The step at which one is due. They are even over the horizon, and one ends the run."""
        run = self.plan.run
        number = self.history.logged_steps * run.evaluations // run.horizon + 1
        return min(-(-number * run.horizon // run.evaluations), self.plan.config.steps)

    def _evaluate(self) -> bool:
        """Evaluates and logs the policies, and returns whether the callback asks to stop."""
        plan, history = self.plan, self.history
        if not self._evaluated:  # so no run has a trained policy without a checkpoint
            self._save("running")
        policies = self._own(self.trainer.policies(self.state))
        check_state(policies, history.steps)
        if self._shared_backend:  # the evaluation ends the episodes under way
            self.state = self.state._replace(rollout_state=())
        with self.leaving_at_once(not self._evaluated):
            figures, scores = self._score(policies)
        if self.trainer.data:
            history.levels["data"] = self.trainer.data.returns
        if limits := plan.run.limits:
            history.levels["limits"] = {f"eval/metrics/{name}": x for name, x in limits.items()}
        self._evaluated = True
        self._recorder.add_evaluation(figures, scores, policies)
        if self.row is None and history.steps < plan.config.steps:  # stacked seeds would all wait
            self._recorder.redraw()
        self._display.update(history, plan.config.steps)
        told = history.rows[-1] | {"seed": plan.config.seed} | deepcopy(figures)
        return bool(self._callback and self._callback(told))

    def _score(self, policies: Policies) -> tuple[Figures, Row]:
        """Returns an evaluation's figures, and scores against references or held-out losses."""
        plan, history, evaluator = self.plan, self.history, self.evaluator
        if not evaluator:
            return {}, self.trainer.held_out_losses(self.state)
        if self.play_all and self.row is not None:
            played = self.play_all(history.iteration)[self.row]
        else:
            played = references.play_evaluation(plan, evaluator, switched(plan, policies))
        history.levels = history.levels or measure_levels(plan, self.folder, evaluator, policies)
        if not plan.rivals:
            return played.figures(), {}
        steps = [*(int(row["steps"]) for row in history.rows), history.steps]
        scores = references.scores_against_references(plan, self.folder, evaluator, policies, steps)
        return played.figures(), scores

    def _save(self, status: str) -> None:
        state, history = self._own(self.state), self.history
        check_state(state.learners, history.steps)
        teams = [] if self.trainer.data else [each.team for each in self.plan.teams.learning]
        first = {team.name: state.first_episodes.describe(team) for team in teams}
        history.first_episodes = {name: figures for name, figures in first.items() if figures}
        if history.steps:  # before that, the first snapshot is all there is to keep
            write_checkpoint(self.folder, self._stored(state), asdict(history))
            self._saved_steps = history.steps
        self._recorder.keep_policy(self.trainer.policies(state))
        write = self._recorder.write_summary if status == "running" else self._recorder.conclude
        write(status)
        self.status, self._saved_at = status, perf_counter()

    def _own(self, tree: Tree) -> Tree:
        if self.row is None:
            return tree
        # Each array comes from the device once, for all its seeds.
        return jax.tree.map(lambda x: x[self.row], jax.device_get(tree))

    def _where_it_stands(self) -> str:
        steps, again = self._saved_steps, command("resume", self.folder.path)
        when = f"at step {steps:,}, with a checkpoint saved" if steps else "before training began"
        return f"Interrupted {when}. Go on with: {again}"

    def _stored(self, state: Any) -> State:
        """Returns the part of a state that a checkpoint holds. Python's episodes can't be saved."""
        episodes = state.rollout_state if self.plan.is_traced else ()
        return state._replace(rollout_state=episodes, clock=None, seed=None, varied=None)

    def _restore(self) -> tuple[State, History]:
        plan, shapes = self.plan, self.trainer.shapes
        if checkpoint := read_checkpoint(
            self.folder, self._stored(shapes), plan.teams, plan.source.compiled
        ):
            state, history = jax.device_put(checkpoint[0]), History(**checkpoint[1])
            if not (state.rollout_state or plan.config.data) and history.steps < plan.config.steps:
                warnings.warn(
                    "The state of a Python environment or rule can't be saved, so the run goes on "
                    "with new episodes. All that the learners had is kept.",
                    stacklevel=1,
                )
            clock = RunClock.at(history.iteration, history.steps, plan.run.horizon)
            seed = jax.device_put(np.uint32(plan.config.seed))
            return state._replace(clock=clock, seed=seed), history
        try:
            policies = references.read_snapshot(self.folder, 0, self.trainer.policies(shapes))
        except ValueError as error:
            raise InputError(
                f"{self.folder.snapshot(0)} doesn't fit config.toml: {error}."
            ) from None
        return self.trainer.new_state(policies, plan.config.seed), History()

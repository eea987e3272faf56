"""What a run has done so far, and the files that tell it."""

import json
import platform
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from math import fsum, isfinite
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Any

import jax

from covey.config.plan import Plan
from covey.errors import RunError
from covey.learners.imitation import CLONING_LOSS
from covey.learners.teams import StoredPolicy
from covey.nn.kernels.library import XLA
from covey.play.evaluate import Figures
from covey.play.stepper import Policies
from covey.store.aside import drop_remade, set_aside
from covey.store.curve import write_curve
from covey.store.files import write_bytes, writing
from covey.store.folder import RunFolder
from covey.store.logs import AGAINST, HELD_OUT, EventLog, Row, excess, write_metrics
from covey.store.policies import steps_of, write_policy
from covey.store.tensors import FORMAT, Damaged
from covey.store.wandb import WandbLog

DRAWING_SHARE = 0.03  # of the time, at most
Sums = dict[str, tuple[float, float]]  # by name: a total, and the weight to divide it by


@dataclass
class History:
    """The part of a run's state that isn't arrays. A checkpoint holds it whole."""

    iteration: int = 0
    steps: int = 0
    compile_seconds: float = 0.0
    train_seconds: float = 0.0
    timed_steps: int = 0  # those in train_seconds, which leaves out the iterations that compiled
    rows: list[Row] = field(default_factory=list)
    sums: Sums = field(default_factory=dict)  # since the last row
    evaluation: Figures = field(default_factory=dict)  # the latest
    first_episodes: Figures = field(default_factory=dict)  # by team
    levels: dict[str, Row] = field(default_factory=dict)  # see curve.py

    def add(self, sums: Sums) -> None:
        for name, (total, weight) in sums.items():
            if isfinite(total):
                so_far = self.sums.get(name, (0.0, 0.0))
                self.sums[name] = so_far[0] + total, so_far[1] + weight

    @property
    def logged_steps(self) -> int:
        return int(self.rows[-1]["steps"]) if self.rows else 0

    @property
    def steps_per_second(self) -> float:
        return self.timed_steps / self.train_seconds if self.train_seconds else 0.0


class Recorder:
    """Writes a run's logs and policies. First it takes the folder back to where `history` is."""

    def __init__(self, folder: RunFolder, plan: Plan, history: History, policies: Policies) -> None:
        self.folder, self.plan, self.history = folder, plan, history
        self._stuck, self._draw_after = set[Path](), 0.0
        if aside := set_aside(folder, history.steps):
            warnings.warn(
                f"The run goes back to step {history.steps:,}. Its later work is kept in {aside}, "
                "unless the run makes it again exactly.",
                stacklevel=1,
            )
        if not history.rows:
            folder.best.unlink(missing_ok=True)
            self._write_log(folder.curve, lambda path: path.unlink(missing_ok=True))
        self.keep_policy(policies)
        self._write_figures()
        self._logs: list[EventLog | WandbLog] = [EventLog(folder.path, history.rows)]
        if project := plan.run.wandb_project:
            config = plan.config.model_dump()
            self._logs.append(WandbLog(folder.path, project, config, history.rows))

    def add_evaluation(self, figures: Figures, scores: Row, policies: Policies) -> None:
        history = self.history
        row: Row = {"steps": history.steps, "seconds": history.train_seconds}
        for team in self.plan.teams if figures else ():
            row[f"eval/return/{team.name}"] = fmean(figures["return"][a] for a in team.agents)
        row |= {f"eval/metrics/{name}": value for name, value in figures.get("metrics", {}).items()}
        row |= scores
        row |= {name: total / weight for name, (total, weight) in history.sums.items() if weight}
        write_policy(self.folder.snapshot(history.steps), self._stored(policies))
        history.rows.append(row)
        history.sums, history.evaluation = {}, figures
        self.keep_policy(policies)
        self._write_figures()
        for log in self._logs:
            log.add(row)

    def keep_policy(self, policies: Policies) -> None:
        write_policy(self.folder.policy, self._stored(policies))

    def conclude(self, status: str, steps: int | None = None) -> None:
        self.write_summary(status, steps)
        self._write_figures()
        self._draw()
        drop_remade(self.folder)

    def redraw(self) -> None:
        """Draw the curve so far, unless drawing would take too much of the run's time."""
        if (started := monotonic()) >= self._draw_after:
            self._draw()
            self._draw_after = started + (monotonic() - started) / DRAWING_SHARE

    def write_summary(self, status: str, steps: int | None = None) -> None:
        """Writes summary.json. `steps` are the saved ones, if the run has lost later ones."""
        history, config, device = self.history, self.plan.config, jax.devices()[0]
        summary = {
            "format": FORMAT,
            "status": status,
            "algorithm": config.algorithm,
            "environment": config.environment,
            "seed": config.seed,
            "steps": history.steps if steps is None else steps,
            "compile_seconds": round(history.compile_seconds, 3),
            "train_seconds": round(history.train_seconds, 3),
            "steps_per_second": round(history.steps_per_second, 1),
            "best_steps": self._best_steps(),
            "evaluation": history.evaluation,
            "first_episodes": history.first_episodes,
            "levels": history.levels,
            "draws": self.plan.source.can_render,
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in ("covey", "jax", "jaxlib", "equinox", "optax")},
            "device": device.device_kind,
            "kernels": "xla" if self.plan.instructions == XLA else "native",
        }
        if limits := self.plan.run.limits:
            last = history.rows[-1] if history.rows else {}
            summary["over_limits"] = [name for name, x in limits.items() if excess(last, {name: x})]
        if central := self.plan.teams.central:
            summary["central"] = central
        text = json.dumps(summary, indent=2).encode() + b"\n"
        self._write_log(self.folder.summary, lambda path: write_bytes(path, text))

    def close(self) -> None:
        for log in self._logs:
            log.close()

    def _draw(self) -> None:
        rows, levels, title = self.history.rows, self.history.levels, self.plan.title
        if rows:
            self._write_log(self.folder.curve, lambda at: write_curve(at, rows, levels, title))

    def _stored(self, policies: Policies) -> StoredPolicy:
        return StoredPolicy(self.plan.teams, tuple(policies), self.history.steps)

    def _write_figures(self) -> None:
        folder, steps = self.folder, self._best_steps()
        self._write_log(folder.metrics, lambda path: write_metrics(path, self.history.rows))
        if steps and steps_of(folder.best) != steps and steps_of(folder.snapshot(steps)) == steps:
            write_bytes(folder.best, folder.snapshot(steps).read_bytes())

    def _write_log(self, path: Path, write: Callable[[Path], None]) -> None:
        """Writes a log, or only warns: Windows won't replace a file that is open elsewhere."""
        try:
            with writing(path):
                write(path)
        except RunError as error:
            if path not in self._stuck:
                self._stuck.add(path)
                warnings.warn(
                    f"{error} The run goes on, and tries again. If it is open in another program, "
                    "close it. Once the run has ended, `covey resume` writes it too.",
                    stacklevel=1,
                )

    def _best_steps(self) -> int:
        """Returns the step at which the learning teams did best: rivals go by the fixed references.

        Keeping the limits comes first. With no environment, only a clone's loss says how it did.
        """
        rows, limits = self.history.rows, self.plan.run.limits
        columns = rows[-1] if rows else {}
        if self.plan.source.name:
            returns = [f"eval/return/{learner.team.name}" for learner in self.plan.teams.learning]
            names, sign = [x for x in columns if x.startswith(AGAINST)] or returns, 1
        else:
            names = [x for x in columns if x.startswith(HELD_OUT) and x.endswith(CLONING_LOSS)]
            sign = -1
        best = max(
            (row for row in reversed(rows) if row.keys() >= set(names)),
            key=lambda row: (-excess(row, limits), sign * fsum(row[name] for name in names)),
            default={"steps": 0},
        )
        return int(best["steps"])


def read_summary(folder: RunFolder) -> dict[str, Any]:
    try:
        return json.loads(folder.summary.read_bytes())
    except (OSError, ValueError) as error:
        raise Damaged(folder.summary, error) from None

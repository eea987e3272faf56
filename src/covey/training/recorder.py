"""What a run has done so far, and the files that tell it."""

import json
import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from math import isfinite
from statistics import fmean
from typing import Any

import jax

from covey.config.plan import Plan
from covey.play.evaluate import Figures
from covey.play.stepper import Policies
from covey.store.curve import write_curve
from covey.store.files import write_bytes
from covey.store.folder import RunFolder
from covey.store.logs import EventLog, Row, write_metrics
from covey.store.policies import StoredPolicy, write_policy
from covey.store.tensors import FORMAT, Damaged
from covey.store.wandb import WandbLog
from covey.training.trainer import Sums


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
    """Starts by bringing the folder back in line with the history that a checkpoint holds."""

    def __init__(self, folder: RunFolder, plan: Plan, history: History, policies: Policies) -> None:
        self.folder, self.plan, self.history = folder, plan, history
        for steps in folder.snapshot_steps():
            if steps > history.logged_steps:
                folder.snapshot(steps).unlink()
        if not history.rows:
            folder.best.unlink(missing_ok=True)
            folder.curve.unlink(missing_ok=True)
        self._write_figures(policies)
        self._logs: list[EventLog | WandbLog] = [EventLog(folder.path, history.rows)]
        if project := plan.run.wandb_project:
            self._logs.append(
                WandbLog(folder.path, project, plan.config.model_dump(), history.rows)
            )

    def add_evaluation(self, figures: Figures, policies: Policies) -> None:
        history = self.history
        row: Row = {"steps": history.steps, "seconds": history.train_seconds}
        for team in self.plan.teams:
            row[f"eval/return/{team.name}"] = fmean(figures["return"][a] for a in team.agents)
        row |= {f"eval/metrics/{name}": value for name, value in figures["metrics"].items()}
        row |= {name: total / weight for name, (total, weight) in history.sums.items() if weight}
        write_policy(self.folder.snapshot(history.steps), self._stored(policies))
        history.rows.append(row)
        history.sums, history.evaluation = {}, figures
        self._write_figures(policies)
        for log in self._logs:
            log.add(row)

    def publish(self, policies: Policies, status: str) -> None:
        write_policy(self.folder.policy, self._stored(policies))
        self.write_summary(status)
        self.draw_curve()

    def draw_curve(self) -> None:
        if self.history.rows:
            write_curve(self.folder.curve, self.history.rows, self.plan.title)

    def write_summary(self, status: str, steps: int | None = None) -> None:
        """`steps` are those that the run can go on from, if it has lost later ones."""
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
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in ("covey", "jax", "jaxlib", "equinox", "optax")},
            "device": device.device_kind,
        }
        write_bytes(self.folder.summary, json.dumps(summary, indent=2).encode() + b"\n")

    def close(self) -> None:
        for log in self._logs:
            log.close()

    def _stored(self, policies: Policies) -> StoredPolicy:
        return StoredPolicy(self.plan.teams, tuple(policies), self.history.steps)

    def _write_figures(self, policies: Policies) -> None:
        write_policy(self.folder.policy, self._stored(policies))
        write_metrics(self.folder.metrics, self.history.rows)
        if self.history.rows and (best := self.folder.snapshot(self._best_steps())).exists():
            write_bytes(self.folder.best, best.read_bytes())

    def _best_steps(self) -> int:
        """Where the mean return of the teams that learn was highest."""
        teams = self.plan.teams
        names = [t.name for t, m in zip(teams, teams.players, strict=True) if m.learns]
        best = max(
            reversed(self.history.rows),
            key=lambda row: fmean(row[f"eval/return/{name}"] for name in names),
            default={"steps": 0},
        )
        return int(best["steps"])


def read_summary(folder: RunFolder) -> dict[str, Any]:
    try:
        return json.loads(folder.summary.read_bytes())
    except (OSError, ValueError) as error:
        raise Damaged(folder.summary, error) from None

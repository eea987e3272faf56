"""The run's figures, as metrics.csv and as TensorBoard events."""

import csv
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from covey.store.files import writing
from covey.store.tables import write_csv
from covey.store.tensors import Damaged

Row = dict[str, float]
AGAINST = "eval/against/"  # then the reference, and the team
HELD_OUT = "held_out/"  # then the team, and a loss


def metric_name(key: str) -> str:
    """Returns the metric that a score's key or column names, or "" if it is a return."""
    kind, _, name = key.removeprefix("eval/").partition("/")
    return name if kind == "metrics" else ""


def excess(row: Row, limits: Mapping[str, float]) -> float:
    """Returns how far an evaluation is over `run.limits`, as shares of them, or else 0."""
    over = {name: row.get(f"eval/metrics/{name}", most) - most for name, most in limits.items()}
    return sum(max(x, 0) / (abs(limits[name]) or 1) for name, x in over.items())


def write_metrics(path: Path, rows: Sequence[Row]) -> None:
    names = _names(rows)
    write_csv(path, [names, *([row.get(name) for name in names] for row in rows)])


def as_columns(rows: Sequence[Row]) -> dict[str, np.ndarray]:
    columns = {name: np.array([row.get(name, np.nan) for row in rows]) for name in _names(rows)}
    return columns | {"steps": columns["steps"].astype(np.int64)}


def _names(rows: Sequence[Row]) -> list[str]:
    return [*dict.fromkeys(["steps", "seconds", *sorted({name for row in rows for name in row})])]


def read_metrics(path: Path) -> list[Row]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = [
                {name: float(x) for name, x in row.items() if x} for row in csv.DictReader(file)
            ]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError, csv.Error) as error:
        raise Damaged(path, error) from None
    if not all({"steps", "seconds"} <= row.keys() for row in rows):
        raise Damaged(path, "a row lacks its steps or seconds")
    return rows


def event_files(folder: Path) -> list[Path]:
    return list(folder.glob("events.out.tfevents.*.covey"))


class EventLog:
    """Replaces the folder's events with `rows`, so that a resumed run repeats none of them.

    It writes at once: SummaryWriter's thread would hide a full disk.
    """

    def __init__(self, folder: Path, rows: Sequence[Row]) -> None:
        self.path = folder / f"events.out.tfevents.{int(time.time())}.covey"
        with writing(self.path):
            for old in event_files(folder):
                with suppress(PermissionError):  # on Windows, TensorBoard may have it open
                    old.unlink()
            self._writer = RecordWriter(str(self.path.absolute()))
        self._write(Event(wall_time=time.time(), file_version="brain.Event:2"))
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        values = [
            Summary.Value(tag=name, simple_value=x) for name, x in row.items() if name != "steps"
        ]
        summary = Summary(value=values)
        self._write(Event(wall_time=time.time(), step=int(row["steps"]), summary=summary))

    def close(self) -> None:
        with suppress(OSError):  # a failed write has been reported already
            self._writer.close()

    def _write(self, event: Event) -> None:
        with writing(self.path):
            self._writer.write(event.SerializeToString())
            self._writer.flush()

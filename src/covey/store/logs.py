"""The run's figures, as metrics.csv and as TensorBoard events."""

import csv
import io
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from covey.store.files import write_bytes, writing

Row = dict[str, float]


def write_metrics(path: Path, rows: Sequence[Row]) -> None:
    """Every column's name starts with a word of covey's, so none reads as a formula."""
    columns = dict.fromkeys(["steps", "seconds", *sorted({name for row in rows for name in row})])
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({name: f"{x:.7g}" for name, x in row.items()} | {"steps": row["steps"]})
    write_bytes(path, text.getvalue().encode())


class EventLog:
    """Replaces the folder's events with `rows`, so that a resumed run repeats none of them.

    It writes at once: SummaryWriter's thread would hide a full disk.
    """

    def __init__(self, folder: Path, rows: Sequence[Row]) -> None:
        self.path = folder / f"events.out.tfevents.{int(time.time())}.covey"
        with writing(self.path):
            for old in folder.glob("events.out.tfevents.*.covey"):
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

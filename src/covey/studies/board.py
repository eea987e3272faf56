"""How the runs of a study stand, and one progress display for them all."""

import sys
from threading import Lock
from time import monotonic

from rich.console import Console

from covey.errors import printable
from covey.training.progress import Display, describe, make_bars
from covey.training.recorder import History

Failures = dict[str, str]  # the reasons, by each trial's name
LINE_SECONDS = 10.0


class Board:
    """A terminal gets a bar for the study and one for each run. Other streams get plain lines."""

    def __init__(self, title: str, runs: int, quiet: bool) -> None:
        self.failures: Failures = {}
        self.skipped: set[str] = set()  # another process has these trials, or has finished them
        self._runs, self._ended, self._quiet = runs, 0, quiet
        self._lanes: dict[str, _Lane] = {}
        self._lock, console = Lock(), Console(stderr=True)
        self.bars, self.has_bars = make_bars(console), console.is_terminal and not quiet
        self._whole = self.bars.add_task(f"0/{runs} runs", total=runs)
        self.say(f"{printable(title)}: {runs} {'run' if runs == 1 else 'runs'} to train")
        if self.has_bars:
            self.bars.start()

    def lane(self, name: str) -> Display:
        """Returns the display of a run that is about to start."""
        self._lanes[name] = _Lane(self, name)
        return self._lanes[name]

    def end(self, name: str) -> None:
        latest, verdict = "", "FAILED" if name in self.failures else "done"
        if lane := self._lanes.pop(name, None):
            latest = lane.latest
            self.bars.remove_task(lane.task)
        with self._lock:
            self._ended += 1
            count = f"{self._ended}/{self._runs}"
            self.say(f"[{count}] {name} {verdict}  {latest}".rstrip())
            self.bars.update(self._whole, completed=self._ended, description=f"{count} runs")

    def say(self, text: str) -> None:
        if not self._quiet:  # one write, so that two threads' lines don't mix
            print(f"{text}\n", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self.has_bars:
            self.bars.stop()


class _Lane(Display):
    def __init__(self, board: Board, name: str) -> None:
        self._board, self._name, self._printed = board, name, monotonic()
        self.latest, self.task = "", board.bars.add_task(f"{name}  compiling", total=None)

    def update(self, history: History, total: int) -> None:
        self.latest = describe(history, total)
        text = f"{self._name}  {self.latest}"
        self._board.bars.update(self.task, completed=history.steps, total=total, description=text)
        if not self._board.has_bars and monotonic() - self._printed > LINE_SECONDS:
            self._printed = monotonic()
            self._board.say(text)

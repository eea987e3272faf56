"""One progress display for many runs."""

import sys
from threading import Lock
from time import monotonic

from rich.console import Console
from rich.progress import TaskID

from covey.errors import printable
from covey.training.progress import Display, describe, make_bars
from covey.training.recorder import History

LINE_SECONDS = 10.0


class Board:
    """A bar for the whole and one for each run under way; without a terminal, plain lines."""

    def __init__(self, title: str, runs: int, quiet: bool) -> None:
        self._runs, self._ended, self._quiet = runs, 0, quiet
        self._console, self._lock = Console(stderr=True), Lock()
        self._bars = make_bars(self._console) if self._console.is_terminal and not quiet else None
        self._tasks: dict[str, TaskID] = {}
        self.passed: set[str] = set()
        self._latest: dict[str, str] = {}
        self._printed: dict[str, float] = {}
        self._print(f"{printable(title)}: {runs} {'run' if runs == 1 else 'runs'} to train")
        if self._bars:
            self._whole = self._bars.add_task(f"0/{runs} runs", total=runs)
            self._bars.start()

    def lane(self, name: str) -> Display:
        with self._lock:
            self._printed[name] = monotonic()
            if self._bars and name not in self._tasks:
                self._tasks[name] = self._bars.add_task(f"{name}  compiling", total=None)
        return _Lane(self, name)

    def show(self, name: str, history: History, total: int) -> None:
        with self._lock:
            text = self._latest[name] = describe(history, total)
            if self._bars:
                task = self._tasks[name]
                self._bars.update(
                    task, completed=history.steps, total=total, description=f"{name}  {text}"
                )
            elif monotonic() - self._printed[name] > LINE_SECONDS:
                self._printed[name] = monotonic()
                self._print(f"{name}  {text}")

    def end(self, name: str, verdict: str) -> None:
        with self._lock:
            self._ended += 1
            count = f"{self._ended}/{self._runs}"
            self._print(f"[{count}] {name} {verdict}  {self._latest.get(name, '')}".rstrip())
            if self._bars:
                self._bars.update(self._whole, completed=self._ended, description=f"{count} runs")
                if name in self._tasks:
                    self._bars.remove_task(self._tasks.pop(name))

    def pass_over(self, name: str) -> None:
        """Another process has the run, or has finished it."""
        with self._lock:
            self.passed.add(name)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def _print(self, text: str) -> None:
        if self._bars:
            self._console.print(text, markup=False, highlight=False, emoji=False)
        elif not self._quiet:
            print(text, file=sys.stderr, flush=True)


class _Lane(Display):
    def __init__(self, board: Board, name: str) -> None:
        self._board, self._name = board, name

    def update(self, history: History, total: int) -> None:
        self._board.show(self._name, history, total)

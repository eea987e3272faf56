"""Shows how a run is going, on standard error: a bar in a terminal, and plain lines elsewhere."""

import sys
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from covey.errors import printable
from covey.settings.text import figure
from covey.store.logs import AGAINST, HELD_OUT
from covey.training.recorder import History


class Display:
    """A display that shows nothing. Its subclasses show a run's progress."""

    def update(self, history: History, total: int) -> None:
        pass

    def close(self) -> None:
        pass


class Lines(Display):
    def __init__(self, title: str) -> None:
        self._shown = -1
        print(f"{title}: compiling", file=sys.stderr, flush=True)

    def update(self, history: History, total: int) -> None:
        if history.rows and history.steps == history.logged_steps and history.steps != self._shown:
            self._shown = history.steps
            print(describe(history, total), file=sys.stderr, flush=True)


class Bar(Display):
    def __init__(self, title: str, console: Console) -> None:
        console.print(title, markup=False, highlight=False, emoji=False)
        self._bar = make_bars(console)
        self._task = self._bar.add_task("compiling", total=None)
        self._bar.start()

    def update(self, history: History, total: int) -> None:
        text = describe(history, total)
        self._bar.update(self._task, completed=history.steps, total=total, description=text)

    def close(self) -> None:
        self._bar.stop()


def make_bars(console: Console) -> Progress:
    text = TextColumn("{task.description}", markup=False)
    return Progress(
        BarColumn(12), text, console=console, redirect_stdout=False, refresh_per_second=4
    )


def describe(history: History, total: int) -> str:
    return printable(f"{_pace(history, total)}  {_score(history)}")


def make_display(title: str, quiet: bool) -> Display:
    if quiet:
        return Display()
    console, title = Console(stderr=True), printable(title)
    return Bar(title, console) if console.is_terminal else Lines(title)


def short(number: float) -> str:
    for size, suffix in [(1e9, "G"), (1e6, "M"), (1e3, "k")]:
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def _pace(history: History, total: int) -> str:
    text, speed = f"{short(history.steps)}/{short(total)} steps", history.steps_per_second
    if not speed:
        return text
    left = timedelta(seconds=round(min(max(total - history.steps, 0) / speed, 1e9)))
    return f"{text}  {short(speed)}/s  {left} left"


def _score(history: History) -> str:
    row = history.rows[-1] if history.rows else {}
    title, start = "return ", "eval/return/"
    if any(key.startswith(HELD_OUT) for key in row):
        title, start = "held-out loss ", HELD_OUT
    if any(key.startswith(AGAINST) for key in row):
        title, start = "against random play: ", f"{AGAINST}random/"
    returns = {key.removeprefix(start): x for key, x in row.items() if key.startswith(start)}
    named = [f"{key} {figure(x)}" if len(returns) > 1 else figure(x) for key, x in returns.items()]
    text = title + ", ".join(named) if named else ""
    wins = row.get("eval/metrics/win_rate")
    return text if wins is None else f"{text}  won {wins:.0%}"

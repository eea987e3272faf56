"""Runs the covey command in a fresh process, and reports what it cost."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter


def train(line, out=None, cold=True, **variables):
    """The summary of `covey train LINE`, with `wall_seconds` and `peak_megabytes` added.

    KEY=VALUE words are settings. If `cold`, the compilation cache starts empty.
    """
    words = [f"--set={word}" if "=" in word and word[0] != "-" else word for word in line.split()]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(out or Path(scratch, "run"))
        command = [sys.executable, "-m", "covey", "train", *words, "--quiet", "--out", out]
        cache = {"JAX_COMPILATION_CACHE_DIR": str(Path(scratch, "cache"))} if cold else {}
        variables = os.environ | cache | variables
        started = perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: covey train {line}")
        megabyte = 2**20 if sys.platform == "darwin" else 2**10
        cost = {
            "wall_seconds": round(perf_counter() - started, 2),
            "peak_megabytes": usage.ru_maxrss / megabyte,
        }
        return json.loads(next(out.rglob("summary.json")).read_text()) | cost


@contextmanager
def scratch_run(line):
    """Yields the folder of a run that is deleted afterwards, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        yield run, train(line, run, cold=False)["wall_seconds"]


def kept_run(line, out):
    """Returns `out`, after training a run there if it holds none yet."""
    if not out.exists():
        train(line, out, cold=False)
    return out


def main_score(figures, summed):
    """Returns the win rate, or else the agents' `summed` return or the first one's."""
    returns = list(figures["return"].values())
    return figures["metrics"].get("win_rate", sum(returns) if summed else returns[0])

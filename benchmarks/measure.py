"""Runs the covey command in a fresh process, and reports what it cost."""

import json
import os
import resource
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
        cost = cost_of(command, **cache | variables)
        return json.loads(next(out.rglob("summary.json")).read_text()) | cost


def cost_of(command, **variables):
    """Runs a command, and returns its `wall_seconds` and `peak_megabytes`.

    Linux counts a parent's peak memory as its child's too. So a small process starts the command.
    """
    launcher = [sys.executable, __file__, *command]
    return json.loads(subprocess.check_output(launcher, env=os.environ | variables))


def launch(command):
    started = perf_counter()
    if subprocess.call(command, stdout=subprocess.DEVNULL):
        sys.exit(f"failed: {' '.join(command)}")
    seconds, usage = perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"wall_seconds": round(seconds, 2), "peak_megabytes": peak}))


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


if __name__ == "__main__":
    launch(sys.argv[1:])

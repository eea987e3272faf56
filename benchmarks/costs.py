"""What covey costs on its own: starting, and growing tenfold."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from measure import train
from speed import WORKS

# Both replays fill, and few updates are made, so that nothing hides their cost.
FILLING = f"{WORKS['B']} --steps 1.2M algo.update_interval=1000"
TENFOLD = {
    "agents": (f"{WORKS['A']} --steps 100k", "env.N=30"),
    "copies": (WORKS["A"], "run.num_envs=800"),
    "replay": (FILLING, "algo.replay_size=1M"),
}
FIRST_STEP = """
import os, sys
from covey.cli import main
from covey.training.progress import Display
Display.update = lambda *_: os._exit(0)
sys.argv[1:] = ["train", "mappo", "simple_spread", "--out", sys.argv[1], "--quiet"]
main()
"""


def seconds_of(*arguments):
    started = perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return perf_counter() - started


def first_step():
    with tempfile.TemporaryDirectory() as folder:
        return seconds_of("-c", FIRST_STEP, Path(folder, "run"))


def starting(repeats):
    help_seconds = median(seconds_of("-m", "covey", "--help") for _ in range(repeats))
    print(f"covey --help: {help_seconds:.2f} s")
    first_step()  # fills the compilation cache
    cached = median(first_step() for _ in range(repeats))
    print(f"To the end of the first iteration, with the cache: {cached:.1f} s")


def growing(repeats):
    for name, (line, more) in TENFOLD.items():
        pairs = [(train(line), train(f"{line} {more}")) for _ in range(repeats)]
        for key in ("steps_per_second", "compile_seconds", "peak_megabytes"):
            small, large = (median(run[key] for run in runs) for runs in zip(*pairs, strict=True))
            print(f"Ten times the {name}, {key}: from {small:,.0f} to {large:,.0f}", flush=True)


PARTS = {"starting": starting, "growing": growing}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.repeats)


if __name__ == "__main__":
    main()

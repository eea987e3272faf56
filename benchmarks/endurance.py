"""Trains for a fixed time, and prints the speed and memory at each evaluation."""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import psutil

import covey

STEPS, EVERY = 1_000_000_000, 500_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm", nargs="?", default="qmix")
    parser.add_argument("env", nargs="?", default="3m")
    parser.add_argument("--minutes", type=float, default=30)
    arguments, started = parser.parse_args(), perf_counter()
    before = {"steps": 0, "seconds": 0}

    def report(figures):
        steps, seconds = (figures[key] - before[key] for key in before)
        before.update({key: figures[key] for key in before})
        minutes = (perf_counter() - started) / 60
        megabytes = psutil.Process().memory_info().rss / 2**20
        print(
            f"{minutes:4.1f} min, {figures['steps']:,} steps: {steps / seconds:,.0f} steps/s, "
            f"{megabytes:.0f} MB",
            flush=True,
        )
        return minutes >= arguments.minutes

    with tempfile.TemporaryDirectory() as folder:
        out, settings = Path(folder, "run"), {"run.evaluations": STEPS // EVERY}
        covey.train(
            arguments.algorithm,
            arguments.env,
            steps=STEPS,
            settings=settings,
            out=out,
            callback=report,
            quiet=True,
        )


if __name__ == "__main__":
    main()

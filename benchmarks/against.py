"""This checkout beside a git commit, in turn, on whole commands. Run nothing else meanwhile."""

import argparse
import io
import runpy
import subprocess
import tarfile
import tempfile
from math import inf
from pathlib import Path
from statistics import median

from measure import train
from scores import reach
from speed import WORKS

ROOT = Path(__file__).parents[1]
SPEEDS = {
    "mappo": "mappo simple_spread --steps 1M",
    "maddpg": "maddpg simple_speaker_listener",
    "qmix": "qmix simple_spread --steps 400k",
    "protoss": "mappo protoss_5_vs_5 --steps 100k run.evaluations=1",
    "Q": WORKS["Q"],
    "S": WORKS["S"],
}
SCORES = ["spread", "3m", "warehouse"]


def unpack(commit, folder):
    """It runs with this checkout's packages. Its kernels are built, if it has any."""
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    if (builder := folder / "src/covey/nn/kernels/build.py").exists():
        found = runpy.run_path(builder)
        found["build"](found["library_path"]())
    return folder / "src"


def compare_speeds(name, sides, repeats, folder):
    """Both have the earlier side's config. Each one's first run only fills its cache."""
    line, first = SPEEDS[name], folder / name
    cold = train(line, first, cold=False, **sides[1])
    line = f"{' '.join(line.split()[:2])} --config {first / 'config.toml'}"
    peaks = [round(run["peak_megabytes"]) for run in (train(line, cold=False, **sides[0]), cold)]
    seeds = range(1, 1 + repeats)
    pairs = [[train(f"{line} --seed {s}", cold=False, **side) for side in sides] for s in seeds]
    for figure in ("steps_per_second", "peak_megabytes"):
        report(f"{name}, {figure}", [[round(run[figure]) for run in pair] for pair in pairs])
    print(f"  the first run's peak: {peaks[0]} against {peaks[1]}")
    ours, theirs = ([last_return(run) for run in side] for side in zip(*pairs, strict=True))
    print(f"  last returns: {ours} against {theirs}", flush=True)


def compare_scores(name, sides, repeats):
    """Each has its own defaults. Only seed 1 compiles."""
    pairs = [[reach(name, "--seed", 1 + i, **side) for side in sides] for i in range(repeats)]
    for figure in ("steps", "training", "in all"):
        report(f"{name}, {figure}", [[run[figure] if run else inf for run in p] for p in pairs])


def last_return(summary):
    return round(next(iter(summary["evaluation"]["return"].values())), 2)


def report(name, pairs):
    ours, theirs = map(list, zip(*pairs, strict=True))
    ratio = median(a / b for a, b in pairs)
    print(f"{name}: {ours} against {theirs}; median ratio {ratio:.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("parts", nargs="*", default=[*SPEEDS, *SCORES])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shared = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache", "PYTHONDONTWRITEBYTECODE": ""}
        shared["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
        sources = ROOT / "src", unpack(arguments.commit, Path(folder))
        sides = [shared | {"PYTHONPATH": str(source)} for source in sources]
        for part in arguments.parts:
            if part in SPEEDS:
                compare_speeds(part, sides, arguments.repeats, Path(folder))
            else:
                compare_scores(part, sides, arguments.repeats)


if __name__ == "__main__":
    main()

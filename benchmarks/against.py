"""This checkout beside a git commit, in turn, on whole commands. Run nothing else meanwhile."""

import argparse
import io
import runpy
import subprocess
import tarfile
import tempfile
from pathlib import Path
from statistics import median

from measure import train
from speed import WORKS, print_share_of_products

ROOT = Path(__file__).parents[1]
TRAINING = WORKS | {"3m": "qmix 3m --steps 150k run.evaluations=1"}
STARTING = {"short": "mappo simple_spread --steps 1000", "demo": "maddpg simple_speaker_listener"}


def unpack(commit, folder):
    """It runs with this checkout's packages. Its kernels are built, if it has any."""
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    if (builder := folder / "src/covey/nn/kernels/build.py").exists():
        found = runpy.run_path(builder)
        found["build"](found["library_path"]())
    return folder / "src"


def compare(name, sides, figure, repeats):
    """The first run of each side fills its cache, and counts only for the first run's peak."""
    with tempfile.TemporaryDirectory() as cache:
        variables = {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        variables["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
        first, *pairs = [
            [train(line, cold=False, PYTHONPATH=str(code), **variables) for line, code in sides]
            for _ in range(1 + repeats)
        ]
    ours, theirs = ([run[figure] for run in side] for side in zip(*pairs, strict=True))
    ratio = median(a / b for a, b in zip(ours, theirs, strict=True))
    print(f"{name}, {figure}: {ours} against {theirs}; median ratio {ratio:.2f}")
    for when, pair in [("first", first), ("last", pairs[-1])]:
        peaks = " against ".join(f"{run['peak_megabytes']:.0f}" for run in pair)
        print(f"  peak MB of the {when} run: {peaks}", flush=True)
    return median(ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("parts", nargs="*", default=[*TRAINING, *STARTING])
    parser.add_argument("--set", default="", help="a KEY=VALUE for this checkout alone")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        earlier = unpack(arguments.commit, Path(folder))
        for part in arguments.parts:
            line = (TRAINING | STARTING)[part]
            sides = (f"{line} {arguments.set}", ROOT / "src"), (line, earlier)
            figure = "steps_per_second" if part in TRAINING else "wall_seconds"
            ours = compare(part, sides, figure, arguments.repeats)
            if part == "A":
                print_share_of_products(ours)


if __name__ == "__main__":
    main()

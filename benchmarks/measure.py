"""Runs the covey command in a fresh process, and reports what it cost."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter


def train(line, out=None):
    """The summary of `covey train LINE`, with `wall_seconds` and `peak_megabytes` added.

    KEY=VALUE words are settings. The compilation cache starts empty, as on a new machine.
    """
    words = [w for word in line.split() for w in (["--set", word] if "=" in word else [word])]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(out or Path(scratch, "run"))
        command = [sys.executable, "-m", "covey", "train", *words, "--quiet", "--out", out]
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(scratch, "cache"))}
        started = perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=cold)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: covey train {line}")
        megabyte = 2**20 if sys.platform == "darwin" else 2**10
        cost = {
            "wall_seconds": perf_counter() - started,
            "peak_megabytes": usage.ru_maxrss / megabyte,
        }
        return json.loads((out / "summary.json").read_text()) | cost

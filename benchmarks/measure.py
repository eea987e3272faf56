"""Runs the covey command in a fresh process, and reports what it cost."""

import json
import os
import subprocess
import sys
import tempfile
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

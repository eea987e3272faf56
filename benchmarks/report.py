"""Prints the seconds that `covey report` takes on 100 variants, and on 1,000."""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from covey.config.plan import plan_run
from covey.store.logs import write_metrics


def write_variants(folder, count):
    """Only what a report reads: each one's config and logs."""
    config, random = plan_run("ippo", "simple", {}).config, np.random.default_rng(0)
    for i in range(count):
        (run := folder / str(i) / "policies").mkdir(parents=True)
        (run / "0.safetensors").touch()
        own = config.model_copy(update={"algo": config.algo | {"learning_rate": 1e-5 * (i + 1)}})
        (run.parent / "config.toml").write_bytes(own.to_toml())
        scores = enumerate(random.normal(size=40).cumsum().tolist(), 1)
        rows = [{"steps": 1000 * k, "seconds": k, "eval/return/agent": x} for k, x in scores]
        write_metrics(run.parent / "metrics.csv", rows)


if __name__ == "__main__":
    for count in (100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            write_variants(Path(folder, "runs"), count)
            command, started = [sys.executable, "-m", "covey", "report", "runs"], perf_counter()
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            print(f"{count:,} variants: {perf_counter() - started:.1f} s")

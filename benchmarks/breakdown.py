"""Where the time of each of speed.py's defaults and works goes, from JAX's profiler.

It runs on one thread, since operations that overlap wouldn't add up.
"""

import gzip
import json
import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from time import perf_counter

from speed import DEFAULTS, WORKS, first_state, print_share_of_products, trainer_for

SECONDS, PROFILED_ITERATIONS = 3, 3
CONTAINERS = "while|cond|call"  # their time is that of the operations within them
KINDS = {
    "the networks' kernels": "ffi_call",
    "XLA's products and sums": "dot|ynn",
    "gathering batches": ".*gather",
    "element by element, and copying": "",
}


def iterations(trainer):
    """Yields each one's steps. It has two programs, so that the profile tells them apart."""
    from covey.system.compiler import program

    collect, learn = program(trainer.collect), program(trainer.learn, donate_argnums=0)
    state = first_state(trainer)
    while True:
        rollout_state, experience = collect(state)
        state, metrics = learn(state._replace(rollout_state=rollout_state), experience)
        yield int(metrics.steps)


def steps_per_second(training):
    steps, started = 0, perf_counter()
    while perf_counter() - started < SECONDS:
        steps += next(training)
    return steps / (perf_counter() - started)


def microseconds_by_kind(training):
    import jax

    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            for _ in range(PROFILED_ITERATIONS):
                next(training)
        (trace,) = Path(folder).rglob("perfetto_trace.json.gz")
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    spent = Counter()
    for event in events:
        about = event.get("args", {})
        if "hlo_op" not in about or re.match(f"end:|{CONTAINERS}", event["name"]):
            continue
        kind = next(kind for kind, pattern in KINDS.items() if re.match(pattern, event["name"]))
        learning = "learn" in about["hlo_module"]
        spent[f"learning: {kind}" if learning else "acting and the environment"] += event["dur"]
    return spent


def main():
    os.environ["NPROC"] = "1"  # before JAX starts
    for work in sys.argv[1:] or DEFAULTS | WORKS:
        training = iterations(trainer_for((DEFAULTS | WORKS)[work]))
        for _ in range(3):
            next(training)
        speed = steps_per_second(training)
        print(f"{work} on one thread: {speed:,.0f} steps a second")
        if work == "A":
            print_share_of_products(speed)
        spent = microseconds_by_kind(training)
        for kind, microseconds in spent.most_common():
            print(f"  {microseconds / spent.total():4.0%} {kind}", flush=True)


if __name__ == "__main__":
    main()

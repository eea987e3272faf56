"""All that is measured on an accelerator, within 8 minutes. What doesn't fit in them is left out.

"Plain" is the same run with a CPU's sizes, and one iteration for each dispatch.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Timer
from time import perf_counter

import jax
import numpy as np
import stepping
from scores import GOALS, reach
from speed import WORKS, first_state, trainer_for

from covey.config.widening import WIDEST, widened
from covey.system.compiler import program
from covey.training.trainer import LONGEST_CHUNK

SECONDS_EACH, LONGEST_SCORE = 1.5, 90
EXACT = {"xla_gpu_deterministic_ops": True}


def wide(line, width):
    """The work with its sizes widened, as the defaults' would be."""
    config = trainer_for(line).plan.config
    tables = {"run": widened(config.run, width), "algo": widened(config.algo, width)}
    changes = {f"{name}.{key}": x for name, table in tables.items() for key, x in table.items()}
    kept = [word for word in line.split() if word.partition("=")[0] not in changes]
    return " ".join(kept + [f"{key}={x}" for key, x in changes.items()])


def compiled(line, seeds=0, options=None):
    """A function that makes some iterations of a run, and returns their steps."""
    trainer = trainer_for(line)
    state = first_state(trainer)
    if seeds:
        states = [jax.device_get(first_state(trainer, seed)) for seed in range(seeds)]
        state = jax.device_put(jax.tree.map(lambda *each: np.stack(each), *states))
    chunk = program(trainer.chunk, donate_argnums=0).lower(state, 1).compile(options)

    def advance(count):
        nonlocal state
        state, metrics = chunk(state, count)
        return int(np.asarray(metrics.steps).sum())

    return advance


def steps_per_second(advance, longest=LONGEST_CHUNK):
    advance(1)
    steps, count, started = 0, 1, perf_counter()
    while (seconds := perf_counter() - started) < SECONDS_EACH:
        steps += advance(count)
        count = min(2 * count, longest)
    return steps / seconds


def print_speeds(works, seeds, width):
    kinds = {}
    for work in works:
        if work in WORKS:
            kinds[work, "1 seed"] = (WORKS[work],)
            kinds[work, f"{seeds} seeds"] = WORKS[work], seeds
            kinds[work, f"1 seed, {width} times as wide"] = (wide(WORKS[work], width),)
        else:
            line = " ".join(GOALS[work][:2])
            kinds[line, "default"] = (line,)
            kinds[line, "default, repeating exactly"] = line, 0, EXACT
    with ThreadPoolExecutor() as threads:  # compiling takes most of the time
        programs = dict(
            zip(kinds, threads.map(lambda x: compiled(*x), kinds.values()), strict=True)
        )
    for (work, kind), advance in programs.items():
        if kind == "1 seed":
            print(f"{work}, plain: {steps_per_second(advance, longest=1):,.0f} steps a second")
        print(f"{work}, {kind}: {steps_per_second(advance):,.0f} steps a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--works", nargs="*", default=["A", "Q", "S", "spread", "3m"])
    parser.add_argument("--goals", nargs="*", default=["spread", "3m", "warehouse"])
    parser.add_argument("--seeds", type=int, default=64)
    parser.add_argument("--width", type=int, default=WIDEST)
    parser.add_argument("--minutes", type=float, default=8)
    arguments = parser.parse_args()
    end = perf_counter() + 60 * arguments.minutes - 10
    sys.stdout.reconfigure(line_buffering=True)
    deadline = Timer(end + 5 - perf_counter(), lambda: (print("Out of time."), os._exit(1)))
    deadline.daemon = True
    deadline.start()

    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
    print_speeds(arguments.works, arguments.seeds, arguments.width)
    for name in ("simple_spread", "3m"):
        speed = stepping.main("covey", name, copies=10_000)
        print(f"Stepping {name} alone, in 10,000 copies: {speed:,.0f} steps a second")
    for kind, words in [("default", ()), ("plain", ("--width", 1, "--plain"))]:
        for goal in arguments.goals:
            least = ("--least", -8.0) if goal == "spread" else ()
            allowed = max(min(end - perf_counter(), LONGEST_SCORE), 0)
            found = reach(goal, *words, *least, timeout=allowed)
            print(f"{goal}, {kind}: {found or f'not reached in {allowed:.0f} s'}")


if __name__ == "__main__":
    main()

"""Trains a default command until an evaluation first reaches a score, and says what that took."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from time import perf_counter

from measure import main_score

# The warehouse is judged as its paper judges it: by the team's return, with actions drawn.
WAREHOUSE = {"run.team_reward": "sum", "run.eval_sample": True, "run.eval_episodes": 64}
GOALS = {
    "spread": ("mappo", "simple_spread", -8.5, {}),
    "speaker": ("maddpg", "simple_speaker_listener", -8.5, {}),
    "3m": ("qmix", "3m", 0.95, {"run.eval_episodes": 128}),
    "warehouse": ("mappo", "rware-tiny-2ag-v2", 15, WAREHOUSE),
}
EVALUATIONS = 60


def reach(goal, *words, timeout=None, **variables):
    """What this script prints in a fresh process, or None if the score isn't reached in time."""
    command = [sys.executable, __file__, goal, *map(str, words)]
    try:
        printed = subprocess.check_output(command, env=os.environ | variables, timeout=timeout)
    except subprocess.TimeoutExpired:
        return None
    return json.loads(printed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("goal", choices=GOALS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--width", type=int, help="run.width")
    parser.add_argument("--least", type=float, help="another score to reach")
    parser.add_argument("--plain", action="store_true", help="one iteration for each dispatch")
    arguments, started = parser.parse_args(), perf_counter()
    reached = compiled_at = None
    algorithm, env, least, settings = GOALS[arguments.goal]
    settings = settings | {"run.evaluations": EVALUATIONS}
    settings |= {"run.width": arguments.width} if arguments.width else {}

    import covey

    if arguments.plain:
        from covey.training import loop

        loop.CHUNK_SECONDS = 0

    def has_reached(figures):
        nonlocal reached, compiled_at
        now = perf_counter()
        compiled_at = compiled_at or now - figures["seconds"]  # the first evaluation compiles last
        if main_score(figures, summed="rware" in env) >= (arguments.least or least):
            seconds = {"training": figures["seconds"], "after compiling": now - compiled_at}
            seconds["in all"] = now - started
            reached = {"steps": figures["steps"]} | {k: round(x, 1) for k, x in seconds.items()}
        return bool(reached)

    with tempfile.TemporaryDirectory() as folder:
        more = {"out": f"{folder}/run", "callback": has_reached, "quiet": True}
        covey.train(algorithm, env, seed=arguments.seed, settings=settings, **more)
    print(json.dumps(reached))


if __name__ == "__main__":
    main()

"""Prints the steps a second that training collects from Python simulators.

python simulators.py batch      the NumPy example as a batch, and as single copies
python simulators.py cluster    a slow simulator, with 32 workers on two Ray nodes on loopback
"""

import os
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import gymnasium
import numpy as np

WORKERS = 32
FIRES = f"gymnasium:{Path(__file__).resolve().parents[1] / 'examples/fires.py'}:Fires"


class Sleeper(gymnasium.Env):
    """Three agents. Every step takes `seconds`, and no CPU."""

    observation_space = gymnasium.spaces.Tuple([gymnasium.spaces.Box(-1, 1, (18,))] * 3)
    action_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(5)] * 3)

    def __init__(self, seconds):
        self.seconds, self.seen = seconds, tuple(np.zeros((3, 18), np.float32))

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.seen, {}

    def step(self, actions):
        time.sleep(self.seconds)
        self.time += 1
        return self.seen, 0.0, False, self.time == 100, {}


def collecting_rate(plan):
    import speed  # here, since workers load this file too

    from covey.training.trainer import Trainer

    return speed.collecting_rate(Trainer(plan))


def batch():
    from covey.config.plan import plan_run

    plan = plan_run("mappo", FIRES, {})
    apart = replace(plan.source, recipe=replace(plan.source.recipe, batched=False))
    rates = collecting_rate(plan)[0], collecting_rate(replace(plan, source=apart))[0]
    print(f"{plan.run.num_envs} copies: {rates[0]:,.0f} as a batch, {rates[1]:,.0f} one by one")


@contextmanager
def two_nodes():
    """Each has a working folder of its own, and both listen on loopback alone."""
    from covey.workers.connection import local_variables

    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, local_variables(home)):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # see covey's connection.py
        from ray.cluster_utils import Cluster

        nodes = Cluster()
        try:
            for name in ("head", "other"):
                Path(home, name).mkdir()
                with chdir(Path(home, name)):
                    nodes.add_node(
                        num_cpus=WORKERS // 2, node_ip_address="127.0.0.1", include_dashboard=False
                    )
            yield nodes
        finally:
            nodes.shutdown()


def cluster():
    from covey.config.plan import as_asked, plan_run
    from covey.training.on_cluster import on_cluster
    from covey.workers.pool import Pool

    def late(delay, gather, *arguments):
        """The calls of one step are under way together, so all are late by as much."""
        result = gather(*arguments)
        time.sleep(delay)
        return result

    name, gather = f"gymnasium:{Path(__file__).resolve()}:Sleeper", Pool._gather
    with two_nodes() as nodes, chdir(Path(__file__).parent):
        for seconds, delay in (0.02, 0), (0.02, 0.005), (0, 0):
            given = {"env": {"seconds": seconds}, "run": {"workers": WORKERS}}
            with (
                on_cluster(nodes.address, partial(as_asked, "mappo", name, given), None),
                patch.object(Pool, "_gather", lambda *x, delay=delay: late(delay, gather, *x)),
            ):
                rate, cost = collecting_rate(plan_run("mappo", name, given))
            share = f", {rate * seconds / WORKERS:.0%} of the ideal" if seconds else ""
            print(f"Steps of {seconds} s, calls {delay} s late: {rate:,.0f}{share}.", end=" ")
            print(f"The driver spends {cost * 1e3:.2f} ms on each.", flush=True)


if __name__ == "__main__":
    {"batch": batch, "cluster": cluster}[sys.argv[1]]()

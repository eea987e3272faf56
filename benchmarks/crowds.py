"""Trains large teams on spread, and says how much of the gap they close.

The gap runs from random play to examples/matching.py. Every policy plays the same new episodes.
"""

import argparse
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from learning import FIRST_SEED
from measure import train

import covey

MATCHING = f"{Path(__file__).parents[1] / 'examples/matching.py'}:best_matching"
CAPPED = "env.num_agent_neighbors=6 env.num_landmark_neighbors=6"
RECIPE = f"mappo simple_spread {CAPPED} algo.critic=gcn"
NETWORKS = {
    "mlp": "algo.network=mlp algo.hidden=[128,64] algo.nearest=0 algo.see_number=true",
    "graph": "algo.network=gcn algo.critic=gcn algo.hidden=[64,64] algo.nearest=6",
    "entity": "algo.network=entity algo.hidden=[64,64] algo.nearest=6",
}


class Work(NamedTuple):
    agents: int
    arena: float = 1
    line: str = "mappo simple_spread"
    start: str = ""  # the work whose policy it starts from


WORKS = {
    "6": Work(6),
    "15": Work(15),
    "30": Work(30, 3, RECIPE),
    "100": Work(100, 5, f"{RECIPE} algo.learning_rate=5e-4 --steps 50k", "30"),
    "maddpg-gat": Work(6, line="maddpg simple_spread algo.critic=gat --steps 400k"),
    **{
        f"{name}-{n}": Work(n, line=f"mappo simple_spread {words} --steps {1_800_000 // n}")
        for n in (3, 6, 15)
        for name, words in NETWORKS.items()
    },
}


def played(policy, agents, arena):
    settings = {"env.N": agents, "env.arena": arena}
    figures = policy.evaluate(min(1000, 10_000 // agents), seed=FIRST_SEED, settings=settings)
    return np.mean(list(figures["return"].values())), figures["metrics"]["landmarks_covered"]


@cache
def yardsticks(agents, arena):
    policies = (covey.open(x, "simple_spread") for x in ("random", MATCHING))
    (worst, _), (best, covered) = (played(each, agents, arena) for each in policies)
    print(f"{agents} agents: random play {worst:.1f}, matching {best:.1f}, covering {covered:.0%}")
    return worst, best


def trained(name, seed, folder):
    """Its run folder, and what it cost."""
    work, run = WORKS[name], folder / f"{name}-seed-{seed}"
    line = f"{work.line} env.N={work.agents} env.arena={work.arena} --seed {seed}"
    if work.start:
        start = folder / f"{work.start}-seed-{seed}"
        line += f" --init {start if start.exists() else trained(work.start, seed, folder)[0]}"
    return run, train(line, run, cold=False)


def print_costs():
    """Those of one agent's step of training, with neighbours capped."""
    for name, words in {"default": "", "graph": NETWORKS["graph"]}.items():
        for agents, arena in (10, 1.6), (100, 5):
            line = f"mappo simple_spread {CAPPED} {words} env.N={agents} env.arena={arena}"
            run = train(f"{line} run.evaluations=1 --steps {1_000_000 // agents}")
            each = 1e6 / run["steps_per_second"] / agents
            print(f"{name}, {agents} agents: {each:.1f} µs, {run['peak_megabytes']:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=[*WORKS, "costs"], help=", ".join(WORKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--out", type=Path, help="where to keep the runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in filter(WORKS.get, arguments.works):
            worst, best = yardsticks(*WORKS[name][:2])
            for seed in arguments.seeds:
                run, cost = trained(name, seed, arguments.out or Path(scratch))
                score, covered = played(covey.open(run), *WORKS[name][:2])
                print(
                    f"{name}, seed {seed}: {score:.1f}, {(score - worst) / (best - worst):.0%} of "
                    f"the gap, covering {covered:.0%}, in {cost['wall_seconds']:.0f} s and "
                    f"{cost['peak_megabytes']:.0f} MB",
                    flush=True,
                )
    if "costs" in arguments.works:
        print_costs()


if __name__ == "__main__":
    main()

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
BRIEF = "run.evaluations=1 --steps"
RECIPE = f"mappo simple_spread {CAPPED} env.N=10 env.arena=2 --steps 1M"
NETWORKS = {
    "mlp": "algo.network=mlp algo.hidden=[128,64] algo.nearest=0 algo.see_number=true",
    "graph": "algo.network=gcn algo.critic=gcn algo.hidden=[64,64] algo.nearest=6",
    "entity": "algo.network=entity algo.hidden=[64,64] algo.nearest=6",
}


class Work(NamedTuple):
    """The world that a policy is judged in, and the line that trains it."""

    agents: int
    arena: float
    line: str


WORKS = {
    "6": Work(6, 1, "mappo simple_spread env.N=6"),
    "15": Work(15, 1, "mappo simple_spread env.N=15"),
    "30": Work(30, 3, RECIPE),
    "100": Work(100, 5, RECIPE),
    "maddpg-gat": Work(6, 1, "maddpg simple_spread env.N=6 algo.critic=gat --steps 400k"),
    **{
        f"{name}-{n}": Work(n, 1, f"mappo simple_spread env.N={n} {words} {BRIEF} {1_500_000 // n}")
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


@cache
def trained(line, seed, folder):
    """Its run folder, and what it cost."""
    folder.mkdir(parents=True, exist_ok=True)
    run = Path(tempfile.mkdtemp(dir=folder), "run")
    return run, train(f"{line} --seed {seed}", run, cold=False)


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
                run, cost = trained(WORKS[name].line, seed, arguments.out or Path(scratch))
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

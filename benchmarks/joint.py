"""MAT and Sable beside MAPPO, at equal steps and at equal time; the lever game; and their cost.

A run that is in --out already isn't trained again. Scores are of 1000 episodes that nothing was
tuned on.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from measure import kept_run, train

import covey

ALGORITHMS = "mappo", "mat", "sable"
GRID = "run.evaluations=20 run.team_reward=sum run.eval_sample=true"
TASKS = {
    "spread": "simple_spread --steps=2M",
    "2s3z": "2s3z --steps=600k",
    "forage": f"Foraging-15x15-3p-5f --steps=1M {GRID} env.paper_food=true algo.nearest=6",
    "rware": f"rware-tiny-4ag --steps=2M {GRID}",
}
LEVERS = f"jax:{Path(__file__).parents[1]}/examples/levers.py:Levers"
LEVERS += " algo.see_number=false run.evaluations=4"
GRAPH = "--steps=1500k algo.hidden=[64,64] algo.entropy_bonus=0.005 algo.graph_layers=3"
PULLERS = {
    "mat": f"mat {LEVERS} --steps=150k",
    "sable": f"sable {LEVERS} --steps=150k",
    "gcn": f"mappo {LEVERS} {GRAPH} algo.network=gcn",
    "gat": f"mappo {LEVERS} {GRAPH} algo.network=gat",
}
CROWD = "simple_spread env.num_agent_neighbors=6 env.num_landmark_neighbors=6 algo.see_number=false"


def score(policy, grid=False):
    """The win rate, a grid's team return, or else one agent's return."""
    figures = covey.open(policy).evaluate(1000, seed=1_000_000, sample=grid)
    returns = list(figures["return"].values())
    return figures["metrics"].get("win_rate", sum(returns) if grid else np.mean(returns))


def compare(task, seeds, out):
    """At equal time, each has its last snapshot from within the time that the quickest took.

    Times are the first seed's, so that all seeds are scored at the same steps.
    """
    runs = {name: [] for name in ALGORITHMS}
    for name, seed in product(ALGORITHMS, seeds):
        run = kept_run(f"{name} {TASKS[task]} --seed={seed}", out / f"{name}-{task}-{seed}")
        runs[name].append(covey.open(run))
    least, grid = min(each[0].metrics["seconds"][-1] for each in runs.values()), GRID in TASKS[task]
    for name, each in runs.items():
        seconds = each[0].metrics["seconds"]
        row = np.flatnonzero(seconds <= least)[-1]
        last = [score(run.path, grid) for run in each]
        early = [f"{run.path}@{int(run.metrics['steps'][row])}" for run in each]
        sooner = last if seconds[-1] == least else [score(policy, grid) for policy in early]
        print(
            f"{task}, {name}: {np.round(last, 3)} in {seconds[-1]:.0f} s; "
            f"{np.round(sooner, 3)} in {least:.0f} s",
            flush=True,
        )


def cost(algorithm, more):
    """Each agent sees six neighbours and six landmarks, so only the team's size changes."""
    for agents in (10, 30, 100):
        sizes = f"env.N={agents} run.num_envs=8 run.evaluations=1 run.eval_episodes=1"
        summary = train(
            f"{algorithm} {CROWD} {sizes} {more} --steps={100_000 // agents}", cold=False
        )
        print(f"{algorithm}, {agents} agents: {1e3 / summary['steps_per_second']:.2f} ms a step")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*TASKS, "levers", "cost"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/joint"))
    given = parser.parse_args()
    for part in given.parts:
        if part == "cost":
            cost("sable", "")
            cost("mat", "")
            cost("ippo", "algo.network=mlp algo.hidden=[8]")  # mostly the environment's own cost
        if part in TASKS:
            compare(part, given.seeds, given.out)
        for seed in given.seeds if part == "levers" else ():
            for name, line in PULLERS.items():
                run = kept_run(f"{line} --seed={seed}", given.out / f"{name}-levers-{seed}")
                print(f"levers, seed {seed}, {name}: {score(run):.3f}", flush=True)


if __name__ == "__main__":
    main()

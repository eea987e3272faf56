"""MAT and Sable beside MAPPO, at equal steps and at equal time; the lever game; and their cost.

A run that is in --out already isn't trained again. Scores are of 1000 episodes that nothing was
tuned on.
"""

import argparse
from pathlib import Path

import numpy as np
from measure import train

import covey

ALGORITHMS = "mappo", "mat", "sable"
GRID = "run.evaluations=20 run.team_reward=sum run.eval_sample=true"
TASKS = {
    "spread": "simple_spread --steps=2M",
    "3s5z": "3s5z --steps=1M run.evaluations=20",
    "forage": f"Foraging-15x15-3p-5f --steps=1M {GRID} env.paper_food=true algo.nearest=6",
    "rware": f"rware-tiny-4ag --steps=2M {GRID}",
}
LEVERS = f"jax:{Path(__file__).parents[1]}/examples/levers.py:Levers"
LEVERS += " algo.see_number=false run.evaluations=4"
GRAPH = "algo.hidden=[64,64] algo.entropy_bonus=0.005 algo.graph_layers=3"
NUMBER = "--steps=800k env.as_number=true"
PULLERS = {
    "mat": f"mat {LEVERS} --steps=150k",
    "sable": f"sable {LEVERS} --steps=150k",
    "gcn-number": f"mappo {LEVERS} {GRAPH} {NUMBER} algo.network=gcn",
    "gat-number": f"mappo {LEVERS} {GRAPH} {NUMBER} algo.network=gat",
}
CROWD = "simple_spread env.num_agent_neighbors=6 env.num_landmark_neighbors=6 algo.see_number=false"


def trained(line, out):
    if not out.exists():
        train(line, out, cold=False)
    return covey.open(out)


def score(policy, grid=False):
    """The win rate, a grid's team return, or else one agent's return."""
    figures = covey.open(policy).evaluate(1000, seed=1_000_000, sample=grid)
    returns = list(figures["return"].values())
    return figures["metrics"].get("win_rate", sum(returns) if grid else np.mean(returns))


def compare(task, seed, out):
    """At equal time, each has its last snapshot from within the time that the quickest took."""
    lines = {name: f"{name} {TASKS[task]} --seed={seed}" for name in ALGORITHMS}
    runs = {name: trained(line, out / f"{name}-{task}-{seed}") for name, line in lines.items()}
    least, grid = min(run.metrics["seconds"][-1] for run in runs.values()), GRID in TASKS[task]
    for name, run in runs.items():
        steps, seconds = run.metrics["steps"], run.metrics["seconds"]
        early, last = int(steps[seconds <= least][-1]), score(run.path, grid)
        sooner = last if early == steps[-1] else score(f"{run.path}@{early}", grid)
        print(
            f"{task}, seed {seed}, {name}: {last:.3f} in {seconds[-1]:.0f} s; "
            f"{sooner:.3f} in {least:.0f} s, at {early:,} steps",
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
        for seed in given.seeds:
            if part in TASKS:
                compare(part, seed, given.out)
            for name, line in PULLERS.items() if part == "levers" else ():
                run = trained(f"{line} --seed={seed}", given.out / f"{name}-levers-{seed}")
                print(f"levers, seed {seed}, {name}: {score(run.path):.3f}", flush=True)


if __name__ == "__main__":
    main()

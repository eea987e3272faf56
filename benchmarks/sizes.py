"""Trains entity networks with small teams, and plays them with large ones."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from learning import FIRST_SEED
from measure import train

import covey

SPREAD = (
    "mappo simple_spread --steps 3M algo.network=entity algo.hidden=[64,64] algo.layer_norm=false"
)


def trained(line, folder):
    run = Path(tempfile.mkdtemp(dir=folder), "run")
    train(line, run, cold=False)
    return covey.open(run)


def with_six(run):
    returns = run.evaluate(1000, seed=FIRST_SEED, settings={"env.N": 6})["return"]
    return np.mean(list(returns.values()))


def random_with_six(episodes=1000):
    env, total = covey.make("simple_spread", N=6), 0
    random = np.random.default_rng(FIRST_SEED)
    for episode in range(episodes):
        env.reset(seed=FIRST_SEED + episode)
        while env.agents:
            rewards = env.step({agent: random.integers(5) for agent in env.agents})[1]
            total += np.mean(list(rewards.values()))
    return total / episodes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    seeds, floor = parser.parse_args().seeds, random_with_six()
    with tempfile.TemporaryDirectory() as folder:
        six = with_six(trained(f"{SPREAD} env.N=6 --seed {seeds[0]}", folder))
        print(f"With 6 agents, random play gets {floor:.2f}, and a policy trained so {six:.2f}.")
        for seed in seeds:
            three = with_six(trained(f"{SPREAD} --seed {seed}", folder))
            closed = (three - floor) / (six - floor)
            print(f"Seed {seed}: trained with 3, it gets {three:.2f}, {closed:.0%} of the gap.")
            marines = trained(f"mappo 8m algo.network=entity --seed {seed}", folder)
            wins = marines.evaluate(256, seed=FIRST_SEED, env="25m")["metrics"]["win_rate"]
            print(f"Seed {seed}: trained on 8m, it wins {wins:.1%} on 25m.", flush=True)


if __name__ == "__main__":
    main()

"""Trains entity networks with small teams, and plays them with large ones."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from learning import FIRST_SEED
from measure import train

import covey

SPREAD = "mappo simple_spread --steps 3M algo.network=entity"


def trained(line, folder):
    run = Path(tempfile.mkdtemp(dir=folder), "run")
    train(line, run)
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
    print(f"Random play gets {floor:.2f} on spread with 6 agents.")
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            three, six = (
                with_six(trained(f"{SPREAD} env.N={n} --seed {seed}", folder)) for n in (3, 6)
            )
            closed = (three - floor) / (six - floor)
            print(f"Seed {seed}: {three:.2f} trained with 3, {six:.2f} with 6: {closed:.0%}")
            marines = trained(f"mappo 8m algo.network=entity --seed {seed}", folder)
            wins = marines.evaluate(256, seed=FIRST_SEED, env="25m")["metrics"]["win_rate"]
            print(f"Seed {seed}: trained on 8m, it wins {wins:.1%} on 25m.", flush=True)


if __name__ == "__main__":
    main()

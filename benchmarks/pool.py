"""What self-play's pool gains against strangers on simple_tag, and what its size costs."""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from learning import EPISODES, FIRST_SEED
from measure import train

from covey.analysis.crossplay import crossplay

TAG = "mappo simple_tag --self-play env.walls=true run.evaluations=4"
ARMS = {"with the pool": "", "without it": "run.pool_share=0"}
SEEDS, SIZES = (1, 2, 3), (2, 32, 512)


def strangers():
    """Each run's predators meet the prey of the other seeds, from both arms."""
    runs = list(product(ARMS, SEEDS))
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, str(i))) for i in range(len(runs))]
        for (arm, seed), path in zip(runs, paths, strict=True):
            train(f"{TAG} {ARMS[arm]} --steps 2M --seed {seed}", path, cold=False)
        grid = crossplay(paths, EPISODES, FIRST_SEED, sample=False).grids["metrics/touches"]
    touches = np.array([[cell.value for cell in row] for row in grid])
    for i, (arm, seed) in enumerate(runs):
        others = [other != seed for _, other in runs]
        print(
            f"{arm}, seed {seed}: {touches[i, i]:.2f} touches of its own prey, and "
            f"{touches[i, others].mean():.2f} of strangers. "
            f"Strangers touch its prey {touches[others, i].mean():.2f} times"
        )


def cost():
    for size in SIZES:
        summary = train(f"{TAG} run.pool_size={size} --steps 600k", cold=False)
        print(f"a pool of {size}: {summary['steps_per_second']:.0f} steps a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["strangers", "cost"])
    {"strangers": strangers, "cost": cost}[parser.parse_args().study]()

"""With partners that it has never met: an agent trained with a population, and one of a pair.

Pairs are trained from many seeds. The first few make the population, and the rest are strangers.
The agents that are compared have memory. A run that is in --out already isn't trained again.
"""

import argparse
from pathlib import Path

import numpy as np
from measure import kept_run

from covey.analysis.crossplay import crossplay

GAMES = {
    "levers": f"jax:{Path(__file__).parents[1]}/examples/levers.py:TenLevers run.evaluations=4",
    "overcooked": "jaxmarl:overcooked run.evaluations=4",
}
# The population's seeds and the strangers', and the steps of a pair and of a newcomer.
SIZES = {"levers": (8, 6, "100k", "300k"), "overcooked": (4, 3, "1M", "1M")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", choices=GAMES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/partners"))
    given = parser.parse_args()
    known, unknown, steps, longer = SIZES[given.game]

    def trained(name, more):
        return kept_run(f"ippo {GAMES[given.game]} {more}", given.out / given.game / name)

    pairs = trained("pairs", f"--steps={steps} --seed=100 --seeds={known}")
    strangers = trained("strangers", f"--steps={steps} --seed=200 --seeds={unknown}")
    players = {}
    for seed in given.seeds:
        own = f"--steps={longer} --seed={seed} algo.network=gru"
        players[f"pair, seed {seed}"] = trained(f"pair-{seed}", own)
        players[f"population, seed {seed}"] = trained(
            f"new-{seed}", f"{own} --team=agent_1={pairs}"
        )
    names = [*players.values(), *sorted(strangers.glob("seed-*"))]
    result = crossplay(list(map(str, names)), 32, 1_000_000, False)
    grid = np.array([[cell.value for cell in row] for row in result.grids["return/agent_0"]])
    for i, name in enumerate(players):
        met = grid[i, len(players) :]
        print(
            f"{name}: {grid[i, i]:.2f} as trained, {met.mean():.2f} with strangers {met.round(1)}"
        )
    print("The strangers' own pairs:", grid.diagonal()[len(players) :].round(1))


if __name__ == "__main__":
    main()

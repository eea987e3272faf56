"""How often policies from the real StarCraft II win in the simulator.

Each file is a PyMARL agent, named MAP.safetensors or MAP.ANYTHING.safetensors.
"""

import argparse
import tempfile
from pathlib import Path

import jax

import covey
from covey.interop.pymarl import import_agent


def win_rate(weights, episodes, seed):
    with tempfile.TemporaryDirectory() as folder:
        run = import_agent(weights, weights.name.partition(".")[0], Path(folder, "run"), {})
        return covey.open(run.path).evaluate(episodes, seed=seed)["metrics"]["win_rate"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="files, or folders of them")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for path in arguments.paths:
        files = [path] if path.is_file() else sorted(path.rglob("*.safetensors"))
        if not files:
            parser.error(f"{path} holds no .safetensors file")
        for weights in files:
            rate = win_rate(weights, arguments.episodes, arguments.seed)
            print(f"{weights.parent.name}/{weights.stem}: {rate:.1%}", flush=True)
            jax.clear_caches()


if __name__ == "__main__":
    main()

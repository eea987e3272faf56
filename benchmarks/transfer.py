"""How often policies from the real StarCraft II win in the simulator, with two controls.

The folder holds MAP.safetensors files, each a PyMARL agent for that map.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import jax

import covey
from covey.compiler import Purpose
from covey.config.file import RunSettings
from covey.envs.battle.data import MAPS
from covey.envs.source import open_source
from covey.interop.pymarl import import_agent
from covey.learners.fixed import RandomPolicy
from covey.play.evaluate import Evaluator
from covey.types import Team

MIRRORS = ["3m", "8m", "2s3z"]


def imported(weights, episodes, seed):
    with tempfile.TemporaryDirectory() as folder:
        run = import_agent(weights, weights.stem, Path(folder, "run"), {})
        return covey.open(run.path).evaluate(episodes, seed=seed)["metrics"]["win_rate"]


def unplayed(name, episodes, seed, **arguments):
    """The metrics of each episode when the allies act at random, or as `arguments` say."""
    source = open_source(name, arguments)
    policy = RandomPolicy(Team(source.spec, source.spec.roles))
    with closing(Evaluator(source, source.spec, RunSettings(), episodes)) as evaluator:
        return evaluator.play((policy,), seed, Purpose.EVALUATE, False).metrics


def mirror(name, episodes, seed):
    """The allies' share of the decided games, when the script plays both sides."""
    metrics = unplayed(name, episodes, seed, scripted_allies=True)
    units = sum(squad.count for squad in MAPS[name].allies)
    lost = (metrics["dead_allies"] == units) & (metrics["dead_enemies"] < units)
    return metrics["win_rate"].sum() / (metrics["win_rate"].sum() + lost.sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    play = arguments.episodes, arguments.seed
    files = sorted(arguments.folder.glob("*.safetensors"))
    if not files:
        parser.error(f"{arguments.folder} holds no .safetensors file")
    for weights in files:
        policy, random = imported(weights, *play), unplayed(weights.stem, *play)["win_rate"].mean()
        print(f"{weights.stem}: the policy wins {policy:.1%}, random play {random:.1%}", flush=True)
        jax.clear_caches()
    for name in MIRRORS:
        print(f"{name}: the script wins {mirror(name, *play):.1%} of decided games", flush=True)


if __name__ == "__main__":
    main()

"""Trains with `run.presets=false`, as for an environment that covey has never seen.

A score is a battle's win rate, foraging's team return, or else the first agent's return.
Overcooked needs jaxmarl, and the cheetah gymnasium-robotics.
"""

import argparse
from pathlib import Path

from learning import EPISODES
from measure import main_score, scratch_run

import covey

LATE = Path(__file__).with_name("late_payoffs.py")
FORAGING = "env.paper_food=true run.team_reward=sum"
CHEETAH = "env.scenario=HalfCheetah env.agent_conf=2x3 run.workers=0"
# The defaults were chosen on the first, and not on the second.
TUNED_ON = {
    "speaker": "simple_speaker_listener",
    "spread": "simple_spread",
    "foraging": f"Foraging-10x10-3p-3f {FORAGING}",  # only QMIX's
    "3m": "3m --steps 500k",  # a battle's steps are slow
    "cartpole": "gymnasium:CartPole-v1 run.workers=0",
    "orchard": f"jax:{LATE}:Orchard",
    "pension": f"pettingzoo:{LATE}:Pension run.workers=0",
}
HELD_OUT = {
    "reference": "simple_reference",
    "battle": "2s3z --steps 500k",
    "overcooked": "jaxmarl:overcooked",
    "cheetah": f"pettingzoo:gymnasium_robotics.mamujoco_v1 {CHEETAH}",
}
SUITE = TUNED_ON | HELD_OUT
# Their episodes are long.
FEWER_EPISODES = {"cartpole": 100, "pension": 100, "overcooked": 100, "cheetah": 20}


def score(run, episodes, first, sample):
    figures = covey.open(run).evaluate(episodes, seed=first, sample=sample)
    return main_score(figures, summed="cleared" in figures["metrics"])  # only foraging has that


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(SUITE), help=", ".join(SUITE))
    parser.add_argument("--algorithms", nargs="+", default=["mappo", "maddpg", "qmix"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5])
    parser.add_argument("--first-episode", type=int, default=2_000_000, help="its seed")
    arguments = parser.parse_args()
    for task in arguments.tasks:
        episodes = FEWER_EPISODES.get(task, EPISODES)
        for algorithm in arguments.algorithms:
            if (task, algorithm) == ("cheetah", "qmix"):  # its actions are continuous
                continue
            for seed in arguments.seeds:
                line = f"{algorithm} {SUITE[task]} run.presets=false --seed {seed}"
                with scratch_run(line) as (run, seconds):
                    plays = (run, False), (run, True), (f"{run}@0", True)
                    greedy, sampled, untrained = (
                        score(at, episodes, arguments.first_episode, s) for at, s in plays
                    )
                    print(
                        f"{task} {algorithm} seed {seed}: {greedy:.3f} greedy, "
                        f"{sampled:.3f} sampled, {untrained:.3f} untrained, in {seconds:.0f} s",
                        flush=True,
                    )


if __name__ == "__main__":
    main()

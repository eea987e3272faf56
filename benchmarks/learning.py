"""Trains each claim's command, and judges it with `covey.load` driving mpe2's own environment.

Battles are judged in the simulator, and other packages' environments in themselves. Episodes come
from seeds 1,000,000 onwards, which nothing was tuned on.
"""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import train

import covey

EPISODES, FIRST_SEED = 1000, 1_000_000
CONTINUOUS = "env.continuous_actions=true"
SPEAKER, SPREAD = "simple_speaker_listener", "simple_spread"
TICTACTOE = "pettingzoo:pettingzoo.classic.tictactoe_v3"


class Claim(NamedTuple):
    line: str
    least: float  # the first agent's mean return, or the win rate, in every seed
    episodes: int = EPISODES


QUICK = {
    "maddpg-speaker": Claim(f"maddpg {SPEAKER}", -8.5),
    "mappo-spread": Claim(f"mappo {SPREAD}", -8.0),
    "happo-spread": Claim(f"happo {SPREAD}", -8.5),
    **{f"{name}-spread": Claim(f"{name} {SPREAD}", -9.0) for name in ("qplex", "pqn")},
    **{f"{name}-spread": Claim(f"{name} {SPREAD}", -9.3) for name in ("qmix", "vdn")},
    **{
        f"{name}-spread-continuous": Claim(f"{name} {SPREAD} {CONTINUOUS}", -9.0)
        for name in ("mappo", "maddpg", "matd3", "masac")
    },
    "ippo-tictactoe": Claim(f"ippo {TICTACTOE} --team=player_2=random", 0.95),
    "mappo-cartpole": Claim("mappo gymnasium:CartPole-v1", 475, 100),
    "qmix-3m": Claim("qmix 3m", 0.95),
}
# Each takes several minutes, so the slow tests leave them out.
HARD_BATTLES = {
    "qmix-3s5z": Claim("qmix 3s5z", 0.9),
    "qmix-5m_vs_6m": Claim("qmix 5m_vs_6m", 0.7),
    "mappo-protoss": Claim("mappo protoss_5_vs_5", 0.7),
}
CLAIMS = QUICK | HARD_BATTLES


def wins_against_random(run, env, seats):
    """The policy takes each of the first `seats` in turn. A draw is not a win."""
    game, policy, wins = covey.make(env), covey.load(run), 0
    random = np.random.default_rng(FIRST_SEED)
    for episode in range(EPISODES):
        game.reset()
        policy.reset()
        seat = game.possible_agents[episode % seats]
        while not game.terminations[agent := game.agent_selection]:
            seen = game.observe(agent)
            own = agent == seat and policy.act({agent: seen})
            game.step(own[agent] if own else random.choice(seen["action_mask"].nonzero()[0]))
        wins += game.rewards[seat] > 0
    return wins / EPISODES


def judge(run, claim):
    line = claim.line
    if TICTACTOE in line:
        return wins_against_random(run, TICTACTOE, seats=1)
    scenario = next((name for name in (SPEAKER, SPREAD) if name in line), None)
    if not scenario:
        figures = covey.open(run).evaluate(claim.episodes, seed=FIRST_SEED)
        return figures["metrics"].get("win_rate", next(iter(figures["return"].values())))
    module = import_module(f"mpe2.{scenario}_v4")
    env, policy = module.parallel_env(continuous_actions=CONTINUOUS in line), covey.load(run)
    total = 0.0
    for episode in range(EPISODES):
        observations, infos = env.reset(seed=FIRST_SEED + episode)
        policy.reset()
        while env.agents:
            actions = policy.act(observations, infos, agents=env.agents)
            observations, rewards, _, _, infos = env.step(actions)
            total += rewards[env.possible_agents[0]]
    return total / EPISODES


def measure(claim, seed):
    """The judged return, and the seconds that the command took. Seed 1 compiles from cold."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        seconds = train(f"{claim.line} --seed {seed}", run, cold=seed == 1)["wall_seconds"]
        return judge(run, claim), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claims", nargs="*", default=list(CLAIMS), help=", ".join(CLAIMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments, missed = parser.parse_args(), 0
    for name in arguments.claims:
        for seed in arguments.seeds:
            score, seconds = measure(CLAIMS[name], seed)
            verdict = "holds" if score >= CLAIMS[name].least else "MISSED"
            missed += verdict != "holds"
            print(f"{name} seed {seed}: {score:.3f} in {seconds:.0f} s, {verdict}", flush=True)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()

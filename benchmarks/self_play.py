"""Trains by self-play with the defaults, and judges by opponents that the policy never met."""

import argparse
import tempfile
from copy import deepcopy
from pathlib import Path

from learning import EPISODES, FIRST_SEED, TICTACTOE
from measure import train

import covey


def lost_lines(run):
    """In how many of all the possible sequences of replies the greedy policy loses, by seat."""
    policy = covey.load(run)

    def losses(game, seat):
        agent = game.agent_selection
        if game.terminations[agent]:
            return int(game.rewards[seat] < 0)
        seen = game.observe(agent)
        moves = seen["action_mask"].nonzero()[0]
        if agent == seat:
            moves = [policy.act({agent: seen})[agent]]
        total = 0
        for move in moves:
            after = deepcopy(game)
            # PettingZoo's copy is a new game, so it is given this one's state.
            vars(after).update(deepcopy(vars(game)))
            after.step(move)
            total += losses(after, seat)
        return total

    game = covey.make(TICTACTOE).unwrapped
    game.reset()
    return {seat: losses(game, seat) for seat in game.possible_agents}


def wins_against_script(run):
    figures = covey.open(run).evaluate(EPISODES, seed=FIRST_SEED, settings={"env.enemy": "script"})
    return figures["metrics"]["win_rate"]


GAMES = {"tictactoe": (TICTACTOE, lost_lines), "3m": ("3m", wins_against_script)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(GAMES), help=", ".join(GAMES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    for name in arguments.games:
        env, judge = GAMES[name]
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                run = Path(folder, "run")
                cost = train(f"mappo {env} --self-play --seed {seed}", run, cold=False)
                print(
                    f"{name} seed {seed}: {judge(run)} in {cost['wall_seconds']:.0f} s", flush=True
                )


if __name__ == "__main__":
    main()

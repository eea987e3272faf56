"""Trains by self-play, and judges by opponents that the policy never met.

Poker needs open_spiel and shimmy.
"""

import argparse
from copy import deepcopy
from functools import partial
from pathlib import Path

from learning import EPISODES, FIRST_SEED, TICTACTOE, wins_against_random
from measure import scratch_run

import covey
from covey.analysis.ratings import rate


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


def exploitability(run, name):
    """OpenSpiel's exact figure, for the policy that draws its actions."""
    import pyspiel
    from open_spiel.python.algorithms.exploitability import exploitability
    from open_spiel.python.policy import TabularPolicy

    game, policy = pyspiel.load_game(name), covey.load(run)
    table = TabularPolicy(game)
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        agent = f"player_{state.current_player()}"
        infos = {agent: {"action_mask": state.legal_actions_mask()}}
        row[:] = policy.probabilities({agent: state.observation_tensor()}, infos)[agent]
    return exploitability(game, table)


def wins_and_ratings(run):
    """The share won against random moves, from both seats, and the ratings of the snapshots."""
    ratings = rate([str(run)], 50, FIRST_SEED, sample=True).elo
    return wins_against_random(run, CONNECT_FOUR, seats=2), [x.text(".0f") for x in ratings]


CONNECT_FOUR = "pettingzoo:pettingzoo.classic.connect_four_v3"
OPEN_SPIEL = f"pettingzoo:{Path(__file__).with_name('poker.py')}:Whole"
BOARD = "run.share_policy=true algo.gamma=0.99 algo.gae_lambda=0.9"
GAMES = {
    "tictactoe": (f"{TICTACTOE} {BOARD}", lost_lines),
    "connect_four": (f"{CONNECT_FOUR} {BOARD} algo.epochs=8", wins_and_ratings),
    "3m": ("3m", wins_against_script),
    **{
        name: (f"{OPEN_SPIEL} {BOARD} env.game_name={name}", partial(exploitability, name=name))
        for name in ("kuhn_poker", "leduc_poker")
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(GAMES), help=", ".join(GAMES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    for name in arguments.games:
        env, judge = GAMES[name]
        for seed in arguments.seeds:
            with scratch_run(f"mappo {env} --self-play --seed {seed}") as (run, seconds):
                print(f"{name} seed {seed}: {judge(run)} in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()

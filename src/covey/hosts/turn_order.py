"""Plays a game at random, to learn what its interface doesn't say of turns and teams."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import count, islice
from typing import Any

import numpy as np

from covey.hosts.adapters.base import ParallelEnv, unwrapped
from covey.hosts.episode import Episode
from covey.hosts.recipe import layers_of
from covey.spaces.agents import AgentCodec
from covey.spaces.kinds import is_a
from covey.spaces.observations import flatten

MOST_STEPS, FEW_STEPS = 600, 60  # counts, and not times, so that one game is always read alike
# Their agents are meant to move at once, though some show a move before the round is over.
MOVE_AT_ONCE = "pettingzoo", "mpe2"


def moves_one_at_a_time(env: ParallelEnv, codec: AgentCodec) -> bool:
    """Whether its agents take turns. RLlib's interface shows that only by whom it asks."""
    movers = set()
    for episode in islice(_at_random(env, codec), FEW_STEPS):
        if len(episode.acting) > 1:
            return False
        movers.update(episode.acting)
    return len(movers) > 1


def pays_all_alike(env: ParallelEnv, codec: AgentCodec) -> bool:
    """Whether every episode gives all of the players one return, which depends on their play.

    Rivals are paid alike too, by a draw or by a cost for each move, but always the same amount.
    """
    returns, totals, amounts = dict.fromkeys(env.possible_agents, 0.0), set[float](), set[float]()
    for episode in islice(_at_random(env, codec), MOST_STEPS):
        for agent, reward in episode.rewards.items():
            returns[agent] += reward
        amounts |= {max(episode.rewards.values(), key=abs)} if episode.rewards else set()
        if not episode.alive:
            if not np.allclose([*returns.values()], total := max(returns.values()), atol=0):
                return False
            returns, totals = dict.fromkeys(returns, 0.0), totals | {total}
    return bool(totals) and (len(amounts - {0}) > 1 or len(totals) > 1 < len(amounts))


def may_hide_turns(env: ParallelEnv) -> bool:
    """Whether it is a game of turns that a converter plays in rounds, on the game's own word."""
    is_known = type(unwrapped(env)).__module__.partition(".")[0] in MOVE_AT_ONCE
    was_parallel = any(is_a(layer, "parallel_to_aec_wrapper") for layer in layers_of(env))
    return is_a(env, "aec_to_parallel_wrapper") and not (is_known or was_parallel)


def shows_moves_within_a_round(turns: ParallelEnv, codec: AgentCodec) -> bool:
    """Whether a player sees more on its turn than it did as the round began."""

    def view(agent: Any) -> np.ndarray:
        return flatten(codec.observation_space(agent), deepcopy(turns.game.observe(agent)))

    unmoved: dict[Any, np.ndarray] = {}
    for episode in islice(_at_random(turns, codec), FEW_STEPS):
        if not episode.acting:
            unmoved = {}
            continue
        mover = episode.acting[0]
        if mover not in unmoved:
            unmoved = {agent: view(agent) for agent in episode.alive}
        before, now = unmoved.pop(mover), view(mover)
        if not np.array_equal(before, now) and np.array_equal(now, view(mover)):  # it isn't noise
            return True
    return False


def _at_random(env: ParallelEnv, codec: AgentCodec) -> Iterator[Episode]:
    """An episode at each of its steps, and then the next."""
    choices = np.random.default_rng(0)
    for seed in count():
        yield (episode := Episode(env, codec, seed, respawns=False))
        while episode.alive:
            episode.write(step := codec.blank_step(1), 0)
            episode.step(codec.random_actions(step, choices), 0)
            yield episode

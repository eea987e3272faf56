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
from covey.types import EnvSpec

MOST_STEPS, FEW_STEPS = 600, 60  # counts, and not times, so that one game is always read alike
# These packages' agents are meant to move at once, though some show a move within the round.
MOVE_AT_ONCE = "pettingzoo", "mpe2"


def moves_one_at_a_time(env: ParallelEnv, spec: EnvSpec) -> bool:
    """Whether the agents take turns. RLlib's interface shows that only by whom it asks."""
    movers = set()
    for episode in islice(_at_random(env, spec), FEW_STEPS):
        if len(episode.acting) > 1:
            return False
        movers.update(episode.acting)
    return len(movers) > 1


def pays_all_alike(env: ParallelEnv, spec: EnvSpec) -> bool:
    """Whether every episode gives all of the players one return, which depends on their play.

    Rivals are paid alike too, by a draw or by a cost for each move, but always the same amount.
    """
    returns = dict.fromkeys(env.possible_agents, 0.0)
    totals, amounts = set[float](), set[float]()  # of whole episodes, and of single steps
    for episode in islice(_at_random(env, spec), MOST_STEPS):
        for agent, reward in episode.rewards.items():
            returns[agent] += reward
        if episode.rewards:
            amounts.add(max(episode.rewards.values(), key=abs))
        if not episode.alive:
            total = max(returns.values())
            if not np.allclose(list(returns.values()), total, atol=0):
                return False
            totals.add(total)
            returns = dict.fromkeys(returns, 0.0)
    varies = len(amounts - {0}) > 1 or (len(totals) > 1 and len(amounts) > 1)
    return bool(totals) and varies


def may_hide_turns(env: ParallelEnv) -> bool:
    """Whether `env` converts an `AECEnv` to parallel, with only its metadata to justify that."""
    is_known = type(unwrapped(env)).__module__.partition(".")[0] in MOVE_AT_ONCE
    was_parallel = any(is_a(layer, "parallel_to_aec_wrapper") for layer in layers_of(env))
    return is_a(env, "aec_to_parallel_wrapper") and not (is_known or was_parallel)


def shows_moves_within_a_round(turns: ParallelEnv, spec: EnvSpec) -> bool:
    """Whether a player sees more on its turn than it did as the round began."""
    codec = AgentCodec(spec)

    def view(agent: Any) -> np.ndarray:
        return flatten(codec.observation_space(agent), deepcopy(turns.game.observe(agent)))

    at_round_start: dict[Any, np.ndarray] = {}
    for episode in islice(_at_random(turns, spec), FEW_STEPS):
        if not episode.acting:
            at_round_start = {}
            continue
        mover = episode.acting[0]
        if mover not in at_round_start:
            at_round_start = {agent: view(agent) for agent in episode.alive}
        before, now = at_round_start.pop(mover), view(mover)
        if not np.array_equal(before, now) and np.array_equal(now, view(mover)):  # it isn't noise
            return True
    return False


def _at_random(env: ParallelEnv, spec: EnvSpec) -> Iterator[Episode]:
    """Play one random episode after another, and yield the episode after each reset and step."""
    codec, choices = AgentCodec(spec), np.random.default_rng(0)
    for seed in count():
        episode = Episode(env, codec, seed, respawns=False)
        yield episode
        while episode.alive:
            step = codec.blank_step(1)
            episode.write(step, 0)
            episode.step(codec.random_actions(step, choices), 0)
            yield episode

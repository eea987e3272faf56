"""Holds the simulator against published figures of two simple teams in the real game.

In SMAC's heuristic, each unit attacks the enemy nearest to it, at any distance, until that one
dies. A medivac heals the nearest hurt ally until it is well or dead. With --random, the team is
covey's random play.
"""

import argparse

import jax
import jax.numpy as jnp

import covey
from covey.envs.battle.game.units import NOBODY
from covey.envs.battle.sensing import FIRST_TARGET
from covey.envs.source import open_source
from covey.system.compiler import program
from covey.types import Action

# Wins in percent, from Samvelyan et al. (2019). They have not been checked against the paper.
HEURISTIC = {
    "2s_vs_1sc": 0,
    "2s3z": 90,
    "3s5z": 42,
    "1c3s5z": 81,
    "10m_vs_11m": 12,
    "2c_vs_64zg": 0,
    "bane_vs_bane": 43,
    "5m_vs_6m": 0,
    "3s_vs_5z": 0,
    "3s5z_vs_3s6z": 0,
    "6h_vs_8z": 0,
    "27m_vs_30m": 0,
    "MMM2": 0,
    "corridor": 0,
}
# An episode's return and length at the start of training, from the PyMARL logs of these projects.
RANDOM_PLAY = {
    "3m": (1.7, 27),  # Envoutante/humarl, as are the next three
    "8m": (2.0, 33),
    "25m": (2.2, 40),
    "1c3s5z": (6.8, 54),
    "2s3z": (4.1, 52),  # MinnieCho/gametheory_project
    "3s5z": (4.4, 53),  # 12sanren/pymarl2-ctds
    "MMM2": (1.9, 39),  # Jonarain/pymarl
    "corridor": (3.3, 35),  # Jugg1er/SRA, as is the next
    "6h_vs_8z": (5.7, 23),
    "2c_vs_64zg": (8.6, 32),  # saizhang0218/TMC, 16 episodes
    "5m_vs_6m": (1.5, 26),  # GuntherCentralPerkRing/SMAC_Experiments, as are the next two
    "3s_vs_5z": (3.3, 50),
    "3s5z_vs_3s6z": (4.0, 48),
    "27m_vs_30m": (2.0, 38),  # benellis3/pymarl2
}


def heuristic(env, units, aims):
    """Each ally's next aim, and its action."""
    roster, n = env.army.roster(units), env.field.allies
    heals, hurt = roster.heals[:n], units.life < roster.life[:, 0]
    wanted = roster.may_target[:n, :, 0] & units.alive & (hurt | ~heals)
    gaps = jnp.hypot(units.x - units.x[:n, None], units.y - units.y[:n, None])
    nearest = jnp.where(wanted.any(1), jnp.where(wanted, gaps, jnp.inf).argmin(1), NOBODY)
    aims = jnp.where((aims != NOBODY) & wanted[jnp.arange(n), aims], aims, nearest)
    return aims, jnp.where(aims == NOBODY, 0, FIRST_TARGET + aims - n * ~heals[:, 0])


def heuristic_wins(name, episodes, seed):
    """Returns them in percent. Its attacks are often masked, so it can't be a rule."""
    env = open_source(name, {}).compiled

    def episode(key):
        def step(now):
            state, _, aims = now
            _, step_key = jax.random.split(jax.random.fold_in(key, state.time))
            aims, chosen = heuristic(env, state.units, aims)
            actions = {"agent": Action(chosen[:, None], jnp.zeros((len(chosen), 0)))}
            return *env.step(state, actions, step_key), aims

        first = *env.reset(key), jnp.full(env.field.allies, NOBODY, jnp.int32)
        return jax.lax.while_loop(lambda now: ~now[1].last, step, first)[1].metrics["win_rate"]

    won = program(jax.vmap(episode))(jax.random.split(jax.random.key(seed), episodes))
    return f"{100 * won.mean():.0f}"


def random_play(name, episodes, seed):
    """Returns an episode's mean return and length."""
    rewards = covey.open("random", name).record(episodes, seed=seed)["reward/agent_0"]
    return f"({rewards.sum() / episodes:.1f}, {len(rewards) / episodes:.0f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="*")
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--episodes", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    play = random_play if arguments.random else heuristic_wins
    published = RANDOM_PLAY if arguments.random else HEURISTIC
    for name in arguments.maps or published:
        here = play(name, arguments.episodes, arguments.seed)
        print(f"{name}: {here} here, {published.get(name, '?')} in the game", flush=True)
        jax.clear_caches()


if __name__ == "__main__":
    main()

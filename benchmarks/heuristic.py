"""Win rates in the simulator of SMAC's heuristic, beside those published for the real game.

Each unit attacks the enemy nearest to it, at any distance, until that one dies. A medivac heals the
nearest hurt ally until it is well or dead.
"""

import argparse

import jax
import jax.numpy as jnp

from covey.envs.battle.game.units import NOBODY
from covey.envs.battle.sensing import FIRST_TARGET
from covey.envs.source import open_source
from covey.types import Action

# From Samvelyan et al. (2019), in percent.
PUBLISHED = {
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


def heuristic(env, units, aims):
    """Each ally's next aim, and its action."""
    roster, n = env.army.roster(units), env.field.allies
    heals, hurt = roster.heals[:n], units.life < roster.life[:, 0]
    wanted = roster.may_target[:n, :, 0] & units.alive & (hurt | ~heals)
    gaps = jnp.hypot(units.x - units.x[:n, None], units.y - units.y[:n, None])
    nearest = jnp.where(wanted.any(1), jnp.where(wanted, gaps, jnp.inf).argmin(1), NOBODY)
    aims = jnp.where((aims != NOBODY) & wanted[jnp.arange(n), aims], aims, nearest)
    return aims, jnp.where(aims == NOBODY, 0, FIRST_TARGET + aims - n * ~heals[:, 0])


def win_rate(name, episodes, seed):
    env = open_source(name, {}).compiled

    def episode(key):
        def step(now):
            state, _, aims = now
            aims, chosen = heuristic(env, state.units, aims)
            actions = {"agent": Action(chosen[:, None], jnp.zeros((len(chosen), 0)))}
            return *env.step(state, actions, jax.random.fold_in(key, state.time)), aims

        first = *env.reset(key), jnp.full(env.field.allies, NOBODY, jnp.int32)
        return jax.lax.while_loop(lambda now: ~now[1].last, step, first)[1].metrics["win_rate"]

    return jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(seed), episodes)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--episodes", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.maps:
        here = win_rate(name, arguments.episodes, arguments.seed)
        print(f"{name}: {here:.0%} here, {PUBLISHED.get(name, '?')}% published", flush=True)
        jax.clear_caches()


if __name__ == "__main__":
    main()

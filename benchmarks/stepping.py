"""Prints the steps a second of an environment alone: 256 copies, random legal actions, resets.

python stepping.py covey|jaxmarl NAME. Each library has a venv of its own.
"""

import sys
from time import perf_counter

import jax
import jax.numpy as jnp

COPIES, LENGTH, SECONDS = 256, 100, 3


def choose(key, mask):
    return jnp.argmax(jax.random.uniform(key, mask.shape) + mask, -1)


def covey_copies(name):
    from covey.run.source import open_source
    from covey.types import Action

    env = open_source(name, {}).compiled
    (group,) = env.spec.groups

    def step(now, key):
        world, shown = now
        mask = shown.masks.get(group.name, jnp.ones((group.size, group.action.choices)))
        action = Action(choose(key, mask)[:, None], jnp.zeros((group.size, 0)))
        after = env.step(world, {group.name: action}, key)
        return jax.tree.map(lambda a, b: jnp.where(after[1].last, a, b), env.reset(key), after)

    return env.reset, step


def jaxmarl_copies(name):
    import jaxmarl
    from jaxmarl.environments.smax import map_name_to_scenario

    is_battle = name != "simple_spread"
    if is_battle:
        env = jaxmarl.make("HeuristicEnemySMAX", scenario=map_name_to_scenario(name))
    else:
        env = jaxmarl.make("MPE_simple_spread_v3")

    def step(now, key):
        state = now[1]
        masks = (
            env.get_avail_actions(state) if is_battle else dict.fromkeys(env.agents, jnp.ones(5))
        )
        chosen = choose(key, jnp.stack([masks[agent] for agent in env.agents]))
        return env.step(key, state, dict(zip(env.agents, chosen, strict=True)))[:2]

    return env.reset, step


def main(library, name):
    reset, step = {"covey": covey_copies, "jaxmarl": jaxmarl_copies}[library](name)
    keys = jax.random.split(jax.random.key(0), (LENGTH, COPIES))

    @jax.jit
    def advance(now):
        return jax.lax.scan(lambda now, row: (jax.vmap(step)(now, row), None), now, keys)[0]

    now = jax.block_until_ready(advance(advance(jax.jit(jax.vmap(reset))(keys[0]))))
    rounds, started = 0, perf_counter()
    while perf_counter() - started < SECONDS:
        now, rounds = jax.block_until_ready(advance(now)), rounds + 1
    print(rounds * LENGTH * COPIES / (perf_counter() - started))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Prints the steps a second of an environment alone: 256 copies, random legal actions, resets.

python stepping.py covey|jaxmarl|gymnasium NAME. JaxMARL has a venv of its own.
"""

import sys
from time import perf_counter
from types import SimpleNamespace

import jax
import jax.numpy as jnp

COPIES, LENGTH, SECONDS = 256, 100, 3


def choose(noise, mask):
    return jnp.argmax(noise + mask, -1)


def covey_copies(name, copies):
    """As in training: a copy spends a move on its reset, and that move isn't counted."""
    from covey.envs.source import open_source
    from covey.play.compiled import CompiledBackend
    from covey.types import Action

    env = open_source(name, {}).compiled
    (group,), backend = env.spec.groups, CompiledBackend(env, copies)

    def step(now, noise, key):
        world, shown = now
        chosen = choose(noise, shown.masks.get(group.name, 1))
        action = Action(chosen[..., None], noise[..., :0])
        state = SimpleNamespace(world=world, frame=SimpleNamespace(step=shown))
        keys = jax.random.split(key, copies)
        world, shown, stepped = backend.step(state, {group.name: action}, keys, restart=True)
        return (world, shown), stepped.sum()

    return env.reset, step, (group.size, group.action.choices)


def jaxmarl_copies(name, copies):
    import jaxmarl
    from jaxmarl.environments.smax import map_name_to_scenario

    is_battle = name != "simple_spread"
    if is_battle:
        env = jaxmarl.make("HeuristicEnemySMAX", scenario=map_name_to_scenario(name))
    else:
        env = jaxmarl.make("MPE_simple_spread_v3")

    def step_one(state, noise, key):
        masks = env.get_avail_actions(state) if is_battle else dict.fromkeys(env.agents, 1)
        actions = {agent: choose(noise[i], masks[agent]) for i, agent in enumerate(env.agents)}
        return env.step(key, state, actions)[:3]

    def step(now, noise, key):
        return jax.vmap(step_one)(now[1], noise, jax.random.split(key, copies)), copies

    def reset(key):
        return *env.reset(key), dict.fromkeys(env.agents, jnp.float32(0))

    return reset, step, (len(env.agents), env.action_space(env.agents[0]).n)


def gymnasium_rate(name):
    """One copy, without wrappers: a Python environment gains nothing from having more."""
    import gymnasium
    import lbforaging  # noqa: F401
    import numpy as np
    import rware  # noqa: F401

    env = gymnasium.make(name).unwrapped
    shape = LENGTH * 10, env.n_agents
    rows = np.random.default_rng(0).integers(env.action_space[0].n, size=shape).tolist()
    env.reset(seed=0)
    steps, started = 0, perf_counter()
    while perf_counter() - started < SECONDS:
        for actions in rows:
            if env.step(actions)[2]:
                env.reset()
        steps += len(rows)
    return steps / (perf_counter() - started)


def main(library, name, copies=COPIES):
    if library == "gymnasium":
        return gymnasium_rate(name)
    make, jit = jaxmarl_copies, jax.jit
    if library == "covey":
        from covey.system.compiler import program

        make, jit = covey_copies, program
    reset, step, actions = make(name, copies)
    key = jax.random.key(0)
    # Drawn once, so that the environment is timed and not the random numbers.
    rows = jax.random.uniform(key, (LENGTH, copies, *actions)), jax.random.split(key, LENGTH)
    advance = jit(lambda now, rows: jax.lax.scan(lambda now, row: step(now, *row), now, rows))

    now = jax.jit(jax.vmap(reset))(jax.random.split(key, copies))
    for _ in range(2):
        now, _ = jax.block_until_ready(advance(now, rows))
    steps, started = 0, perf_counter()
    while perf_counter() - started < SECONDS:
        now, counts = jax.block_until_ready(advance(now, rows))
        steps += int(jax.device_get(counts).sum())
    return steps / (perf_counter() - started)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))

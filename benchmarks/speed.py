"""covey beside its peers, in turn, on the same work. Run nothing else meanwhile."""

import argparse
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from timeit import repeat

from measure import train

# What a user's own environment gets. benchmarl_work.py gives the peer the same sizes and networks.
UNKNOWN = "simple_spread run.presets=false run.evaluations=1"
DEFAULTS = {
    "mappo": f"mappo {UNKNOWN} --steps 1M",
    "maddpg": f"maddpg {UNKNOWN} --steps 300k",
    "qmix": f"qmix {UNKNOWN} --steps 100k",
}
# Works of fixed sizes, whatever the defaults become.
PLAIN = "algo.layer_norm=false"
SHAPE = f"run.num_envs=80 run.rollout_length=26 run.evaluations=1 algo.hidden=[64,64] {PLAIN}"
REPLAY = "algo.warmup=0 algo.update_interval=100 algo.updates_per_round=1 algo.replay_size=100k"
WORKS = {
    "A": f"mappo simple_spread --steps 1M {SHAPE} algo.epochs=4 algo.minibatches=4 "
    "algo.network=mlp",
    "B": f"maddpg simple_spread --steps 120k {SHAPE} {REPLAY} env.continuous_actions=true "
    "algo.batch_size=1024 algo.shared_critic=true",
    "Q": f"qmix simple_spread --steps 60k {SHAPE} {REPLAY} algo.network=gru algo.window=0 "
    "algo.batch_size=32 algo.dueling=false algo.mixer_width=32",
    "S": "mappo 2s3z --steps 64k run.num_envs=128 run.rollout_length=128 run.evaluations=1 "
    "algo.epochs=4 algo.minibatches=4 algo.network=gru algo.hidden=[128,128]",
}
STEPPED = ["simple_spread", "3m", "3s5z"]
GRIDS = ["Foraging-15x15-4p-3f-v3", "rware-tiny-4ag-v2"]
PEER_ROLLOUTS = {"mappo": 10, "maddpg": 15, "qmix": 8}


def printed_by(python, script, *words):
    """Returns the number that another of these scripts prints last."""
    command = [python, Path(__file__).with_name(script), *map(str, words)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def stepping(python, library, name):
    return printed_by(python, "stepping.py", library, name)


def bare_mpe2(steps=10_000):
    from mpe2 import simple_spread_v4

    env, started = simple_spread_v4.parallel_env(), perf_counter()
    env.reset(seed=0)
    for _ in range(steps):
        if not env.agents:
            env.reset()
        env.step({agent: env.action_space(agent).sample() for agent in env.agents})
    return steps / (perf_counter() - started)


def trainer_for(line):
    from covey.config.plan import plan_run
    from covey.config.request import gather
    from covey.settings.text import parse_assignments
    from covey.training.trainer import Trainer

    algorithm, env, *words = line.split()
    settings = parse_assignments(word for word in words if "=" in word)
    return Trainer(plan_run(algorithm, env, gather(None, settings)))


def first_state(trainer, seed=0):
    from covey.system.compiler import program

    policies = program(trainer.plan.teams.new_policies)(seed)
    return trainer.with_episodes(trainer.new_state(policies, seed))


def collecting_rate(trainer, seconds=10):
    """Returns the steps a second of acting without updates, and our own CPU's time for a step."""
    with closing(trainer.collector):
        state = first_state(trainer)
        state, steps = state._replace(rollout_state=trainer.collect(state)[0]), 0
        started, used = perf_counter(), process_time()
        while perf_counter() - started < seconds:
            now, experience = trainer.collect(state)
            state, steps = state._replace(rollout_state=now), steps + experience.rollout(0).steps
        return steps / (perf_counter() - started), (process_time() - used) / steps


def collecting_mpe2():
    return collecting_rate(trainer_for("mappo pettingzoo:mpe2.simple_spread_v4 run.workers=2"))[0]


def product_rate(size=2048, repeats=10):
    """The GFLOP/s of a large float32 matrix product in JAX, at its best."""
    import jax

    x, square = jax.numpy.ones((size, size)), jax.jit(lambda x: x @ x)
    seconds = repeat(lambda: square(x).block_until_ready(), number=1, repeat=repeats)
    return 2 * size**3 / min(seconds) / 1e9


def useful_flops_of_a(epochs=4):
    """For one step: the products of acting, valuing and each epoch's passes, and nothing else."""
    total = 0
    for rows, sizes in [(3, (21, 64, 64, 5)), (1, (57, 64, 64, 3))]:  # the actors, and the critic
        first, *others = (2 * rows * inputs * outputs for inputs, outputs in pairwise(sizes))
        forward = first + sum(others)
        total += forward + epochs * (3 * forward - first)  # observations need no gradient
    return total


def compare(name, ours, theirs, repeats):
    a, b = zip(*[(ours(), theirs()) for _ in range(repeats)], strict=True)
    each = [", ".join(f"{x:,.0f}" for x in side) for side in (a, b)]
    print(f"{name}: {each[0]} against {each[1]}; ratio of medians {median(a) / median(b):.2f}")
    sys.stdout.flush()


def print_share_of_products(speed_of_a):
    useful, rate = speed_of_a * useful_flops_of_a() / 1e9, product_rate()
    print(f"  {useful:.0f} useful GFLOP/s, {useful / rate:.0%} of a large product's {rate:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peer-python", help="the Python of a venv that has benchmarl.txt installed"
    )
    parser.add_argument("--jaxmarl-python", help="the same, for jaxmarl.txt")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "parts", nargs="*", default=[*DEFAULTS, *STEPPED, *GRIDS, "workers", "seeds"]
    )
    arguments = parser.parse_args()
    for flag, parts in [("peer", DEFAULTS), ("jaxmarl", STEPPED)]:
        if set(parts) & set(arguments.parts) and not getattr(arguments, f"{flag}_python"):
            parser.error(f"{', '.join(parts)} need --{flag}-python")

    def speed(line):
        run = train(line)
        print(f"  compiled in {run['compile_seconds']:.0f} s, peak {run['peak_megabytes']:.0f} MB")
        return run["steps_per_second"]

    peer = partial(printed_by, arguments.peer_python, "benchmarl_work.py")
    sides = {
        work: (partial(speed, line), partial(peer, work, PEER_ROLLOUTS[work]))
        for work, line in DEFAULTS.items()
    }
    sides["workers"] = (collecting_mpe2, bare_mpe2)
    for name in STEPPED:
        sides[name] = (
            partial(stepping, sys.executable, "covey", name),
            partial(stepping, arguments.jaxmarl_python, "jaxmarl", name),
        )
    for name in GRIDS:
        sides[name] = [partial(stepping, sys.executable, by, name) for by in ("covey", "gymnasium")]
    seeds = "mappo simple_spread --steps 3M"
    sides["seeds"] = tuple(lambda k=k: train(seeds + k)["wall_seconds"] for k in (" --seeds 2", ""))
    print("Steps a second, without compiling; for seeds, the seconds that two take and one takes.")
    for part in arguments.parts:
        compare(part, *sides[part], arguments.repeats)


if __name__ == "__main__":
    main()

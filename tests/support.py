"""Helpers that several test files use."""

import csv
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from safetensors.numpy import load_file

import covey
from covey.cli import main
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.learners import replay
from covey.learners.algorithms import find_algorithm
from covey.learners.batches import Context
from covey.learners.off_policy import UpdateBatch
from covey.learners.teams import StoredPolicy
from covey.play.policy import Policy
from covey.spaces.layout import make_spec
from covey.system.compiler import program
from covey.training.trainer import Trainer
from covey.types import Clock, Team

TESTS = Path(__file__).parent
ROOT = TESTS.parent
CLOCK = Clock(np.float32(1e6), np.float32(0))
CONTEXT = Context(
    SimpleNamespace(extra=None, has_terminated=False), np.float32(0), jax.random.key(0)
)

FLAT = {"algo.network": "mlp"}  # in place of a preset's entity network

# Settings under which a tiny environment is learnt in a few thousand steps.
PPO = {"algo.hidden": [32, 32], "algo.learning_rate": 0.01, "algo.minibatches": 2, "algo.epochs": 4}
REPLAY = {"algo.hidden": [32, 32], "algo.warmup": 200, "algo.replay_size": 5000, "algo.tau": 0.1}
DDPG = REPLAY | {"algo.batch_size": 64, "algo.update_interval": 10, "algo.actor_rate": 0.003}
Q = REPLAY | {"algo.batch_size": 32, "algo.update_interval": 20, "algo.learning_rate": 0.005}
QUICK = {"mappo": PPO, "ippo": PPO, "maddpg": DDPG, "ddpg": DDPG, "qmix": Q, "vdn": Q, "iql": Q}
QUICK |= {"happo": PPO, "mat": PPO, "sable": PPO, "masac": DDPG, "isac": DDPG, "qplex": Q}
QUICK["pqn"] = {"algo.hidden": [32, 32], "algo.learning_rate": 0.005, "algo.minibatches": 4}


def slow(*values):
    """A case that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def probe(factory):
    return f"jax:{TESTS / 'probes.py'}:{factory}"


def hosted(factory):
    return f"pettingzoo:{TESTS / 'python_envs.py'}:{factory}"


def foreign(factory):
    return f"pettingzoo:{TESTS / 'foreign_envs.py'}:{factory}"


def tiny(algorithm, **more):
    """Settings under which an algorithm compiles quickly and updates from the start."""
    settings = {"algo.hidden": [8, 8], "run.num_envs": 4, "run.evaluations": 2}
    settings |= {"run.eval_episodes": 4, "run.workers": 0, "run.rollout_length": 26}
    if "warmup" in find_algorithm(algorithm).settings.model_fields:
        settings |= {"algo.warmup": 100, "algo.batch_size": 4, "algo.replay_size": 300}
        settings |= {"algo.update_interval": 50}
    elif algorithm != "bc":
        settings |= {"algo.epochs": 1, "algo.minibatches": 2}
    return settings | more


def tiny_run(algorithm, env, settings=None, steps=600, **more):
    settings = tiny(algorithm, **(settings or {}))
    return covey.train(algorithm, env, steps=steps, settings=settings, quiet=True, **more)


def check_exact_resume(algorithm, env, settings, **more):
    """Its folder is copied half way, as a crash would leave it, and the copy is resumed."""

    def copy_once(figures):
        if not Path("halted").exists():
            shutil.copytree("whole", "halted")

    whole = tiny_run(algorithm, env, settings, out="whole", callback=copy_once, **more)
    halted = covey.open("halted")
    assert 0 < halted.summary["steps"] < whole.summary["steps"]
    halted.resume(quiet=True)
    assert same(newest_checkpoint(halted.path), newest_checkpoint(whole.path))
    assert logged(halted.path) == logged(whole.path)
    assert any(key.startswith("learn/") for key in logged(whole.path)[-1])
    return whole


def flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def start(algorithm, env, settings=None, **more):
    """A trainer and its first state, without a run folder."""
    trainer = Trainer(plan_run(algorithm, env, gather(None, settings, **more)))
    return trainer, first_state(trainer, trainer.plan.config.seed)


def first_state(trainer, seed):
    policies = program(trainer.plan.teams.new_policies)(np.uint32(seed))
    return trainer.with_episodes(trainer.new_state(policies, seed))


def iterate(trainer, state):
    """The state after one iteration, and by name each metric's total and weight."""
    state, metrics = trainer.advance(state, 1)
    return state, dict(zip(metrics.names, map(tuple, metrics.sums[0].tolist()), strict=True))


def advance(trainer, state, iterations):
    for _ in range(iterations):
        state, _ = trainer.advance(state, 1)
    return state


def collect(trainer, state):
    return trainer.collector.backend.program(trainer.collect)(state)[1]


def batch_of(trainer, state, size=16, rollout=None):
    """Single steps, drawn from the first team's replay of one rollout."""
    learner, window = trainer.learners[0], replay.Window(0, 1)
    rollout = rollout or collect(trainer, state).rollout(0)

    def draw(own, rollout):
        ring = learner.store(own, rollout, window).replay
        key, all_act = jax.random.key(0), learner.team.spec.all_act
        return replay.sample(ring, rollout.frames, key, size, window, all_act)

    return jax.jit(draw)(state.learners[0], rollout)


def update_batch(batch, own, peers=(), number=0):
    return UpdateBatch(batch, own.state_stats, peers, CONTEXT, number, None)


def critic_target(learner, own, training, given):
    """A DDPG learner's one-step target."""
    now, then = learner.rows(own.policy, given)
    _, reward, discount, _ = given.batch.decisions
    next_value = learner.bootstrap_value(training, then, None, given, CONTEXT.key)
    return learner.checked_td_target(
        reward, discount, next_value, learner.batch_for_hooks(None, now, given)
    )


def team_of(agents, size=2, action=None):
    observations = dict.fromkeys(agents, spaces.Box(-1, 1, (size,)))
    spec = make_spec(observations, dict.fromkeys(agents, action or spaces.Discrete(2)))
    return Team(spec, spec.roles)


def floats(*values):
    return jnp.array(values, jnp.float32)


def bools(*values):
    return jnp.array(values, bool)


def same(a, b):
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    return all(np.array_equal(x, y, equal_nan=True) for x, y in pairs)


def newest_checkpoint(run):
    return load_file(max((run / "checkpoints").glob("[0-9]*"), key=lambda path: int(path.stem)))


def logged(run):
    """The rows of metrics.csv, without the clock time."""
    with (run / "metrics.csv").open() as file:
        return [{k: v for k, v in row.items() if k != "seconds"} for row in csv.DictReader(file)]


def cli(capsys, *words):
    """Run the command in this process. Returns its status, standard output and standard error."""
    try:
        main([str(word) for word in words])
    except SystemExit as ending:
        return ending.code, *capsys.readouterr()


def spawn(*words, **options):
    command = [sys.executable, "-m", "covey", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes, **options)


def wait_for(condition, process=None, seconds=180, pause=0.005):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(pause)


def living(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if alive(process)]


def play(policy, env, episodes, first_seed=0, sample=False):
    """Each agent's return [episodes, agents], by the loop that the docs show."""
    returns = np.zeros((episodes, len(env.possible_agents)))
    for episode in range(episodes):
        observations, infos = env.reset(seed=first_seed + episode)
        policy.reset(seed=episode)
        while env.agents:
            actions = policy.act(observations, infos, agents=env.agents, sample=sample)
            observations, rewards, _, _, infos = env.step(actions)
            returns[episode] += [rewards.get(agent, 0) for agent in env.possible_agents]
    return returns


def play_turns(policy, env, episodes, first_seed=0):
    """The same, for a turn-based game."""
    returns = np.zeros((episodes, len(env.possible_agents)))
    for episode in range(episodes):
        env.reset(seed=first_seed + episode)
        policy.reset(seed=episode)
        for agent in env.agent_iter():
            observation, reward, terminated, truncated, info = env.last()
            returns[episode, env.possible_agents.index(agent)] += reward
            if terminated or truncated:
                env.step(None)
            else:
                env.step(policy.act({agent: observation}, {agent: info}, agents=env.agents)[agent])
    return returns


def lively(algorithm, env, settings, **fixed):
    """A plan, and its policy with large random weights and normalisers, so that they matter."""
    plan = plan_run(algorithm, env, gather(None, {"algo.hidden": [8, 8]} | settings))
    random = np.random.default_rng(0)

    def fill(path, leaf):
        if (name := getattr(path[-1], "name", None)) in fixed:
            return np.asarray(fixed[name], leaf.dtype)
        values = random.normal(0, 0.6 if "weight" in str(path) else 0.2, leaf.shape)
        return np.asarray(0.3 + abs(values) if "variance" in str(path) else values, leaf.dtype)

    teams = jax.tree.map_with_path(fill, jax.eval_shape(plan.teams.new_policies, 0))
    return plan, StoredPolicy(plan.teams, teams, 0)


def train_seeds(algorithm, env, steps, settings):
    """For each of three seeds, the trainer, its last state and its last figures."""
    settings = QUICK[algorithm] | {"run.num_envs": 32, "run.rollout_length": 12} | settings
    trainer = Trainer(plan_run(algorithm, env, gather(None, settings, steps=steps)))
    for seed in range(3):
        state = first_state(trainer, seed)
        while state.clock.reading.steps < steps:
            state, sums = iterate(trainer, state)
        yield trainer, state, {name: total / max(n, 1) for name, (total, n) in sums.items()}


def train(*arguments):
    """For each of three seeds, the policy and the last figures."""
    for trainer, state, figures in train_seeds(*arguments):
        yield Policy(StoredPolicy(trainer.plan.teams, trainer.policies(state), 0)), figures

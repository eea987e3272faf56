"""The training loop, for one run or for several seeds that one program advances together."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from time import perf_counter

import jax
import jax.numpy as jnp

from covey.errors import RunError
from covey.play.evaluate import Played
from covey.system.keys import Purpose
from covey.training.progress import Display
from covey.training.references import AS_EVALUATED, switched
from covey.training.session import Callback, Session
from covey.training.signals import Stop
from covey.training.trainer import LONGEST_CHUNK, MetricSums

CHUNK_SECONDS = 0.5  # a signal or a NaN is met only between chunks

Stack = Sequence[Session]  # they share one state, and one program advances it


def train_alone(session: Session, display: Display, callback: Callback | None, stop: Stop) -> None:
    with session.opened(display, callback, stop):
        train([[session]], stop)
    if session.error:
        raise session.error


def train(stacks: Sequence[Stack], stop: Stop) -> None:
    """Train until every session has ended. None raises: each keeps its own `error`."""
    sessions = [session for stack in stacks for session in stack]
    longest, is_first = 1, True
    while True:
        for session in _running(sessions):
            with session.guarded():
                session.do_what_is_due()
        errors = [each.error for each in sessions if each.error and each.row is not None]
        if not all(isinstance(error, RunError) for error in errors):
            stop.set()  # so that the other seeds are saved before it is raised
        if not (running := _running(sessions)):
            return
        count, started = min(longest, *(each.iterations_to_go for each in running)), perf_counter()
        try:
            with running[0].leaving_at_once(is_first):
                # Every device is given its work before any is waited for.
                results = [(stack, _advance(stack, count)) for stack in stacks if _running(stack)]
                jax.block_until_ready([metrics for _, metrics in results])
        except BaseException as error:
            for session in running:
                session.fail(error)
            return
        seconds = perf_counter() - started
        for stack, metrics in results:
            for session in _running(stack):
                with session.guarded():
                    session.count(metrics, count, seconds, compiled=is_first)
        # A chunk at most doubles, since iterations become slower when a warm-up ends.
        allowed = min(CHUNK_SECONDS, running[0].plan.run.checkpoint_seconds)
        longest = max(min(int(count * allowed / seconds), 2 * count, LONGEST_CHUNK), 1)
        is_first = False


def stacked(sessions: Sequence[Session]) -> list[Stack]:
    """Shares the sessions among the devices, and stacks the states of those equally far on.

    Each device gets a program of its own, since JAX 0.10 can't shard one that draws with Philox.
    """
    stacks, devices = defaultdict(list), jax.devices()
    for i, session in enumerate(sessions):
        stacks[devices[i % len(devices)], session.history.iteration].append(session)
    for (device, _), stack in stacks.items():
        clock = max(stack, key=lambda each: each.history.steps).state.clock
        states = [each.trainer.with_episodes(each.state)._replace(clock=clock) for each in stack]
        varied = stack[0].trainer.varied([each.plan for each in stack])
        states = [state._replace(varied=own) for state, own in zip(states, varied, strict=True)]
        state = jax.device_put(jax.tree.map(lambda *xs: jnp.stack(xs), *states), device)
        play_all = lru_cache(1)(partial(_play_all, stack[0]))
        for row, session in enumerate(stack):
            session.state, session.row, session.play_all = state, row, play_all
            session.evaluator = stack[0].evaluator  # so that its programs are compiled once
    return list(stacks.values())


def _play_all(first: Session, iteration: int) -> list[Played]:
    """Evaluates a whole stack. `iteration` only tells a cache when the result is out of date."""
    policies, sample = first.trainer.policies(first.state), first.plan.run.eval_sample
    policies = switched(first.plan, policies, jnp.full(first.state.seed.shape, AS_EVALUATED))
    assert first.evaluator
    return first.evaluator.play_each(policies, first.state.seed, Purpose.MONITOR, sample)


def _advance(stack: Stack, count: int) -> MetricSums:
    first = stack[0]
    first.state = first.trainer.with_episodes(first.state)
    state, metrics = first.trainer.advance(first.state, count)
    for session in stack:
        session.state = state
    return metrics


def _running(sessions: Sequence[Session]) -> list[Session]:
    return [each for each in sessions if each.status == "running"]

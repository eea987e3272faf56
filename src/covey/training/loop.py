"""The training loop, for one run or for several seeds that one program advances together."""

from collections import defaultdict
from collections.abc import Sequence
from time import perf_counter

import jax
import jax.numpy as jnp

from covey.errors import RunError
from covey.training.progress import Display
from covey.training.session import Callback, Session
from covey.training.signals import Stop
from covey.training.trainer import LONGEST_CHUNK, Metrics

CHUNK_SECONDS = 0.5  # a signal or a NaN is met only between chunks

Batch = Sequence[Session]  # they share one state, and one program advances it


def train_alone(session: Session, display: Display, callback: Callback | None, stop: Stop) -> None:
    with session.opened(display, callback, stop):
        train([[session]], stop)
    if session.error:
        raise session.error


def train(batches: Sequence[Batch], stop: Stop) -> None:
    """Train until every session has ended. None raises: each keeps its own `error`."""
    longest, is_first = 1, True
    while True:
        for session in (each for batch in batches for each in _running(batch)):
            with session.guarded():
                session.do_what_is_due()
        sessions = [each for batch in batches for each in batch]
        if any(
            each.error and not isinstance(each.error, RunError)
            for each in sessions
            if each.row is not None
        ):
            stop.set()  # so that the other seeds are saved before it is raised
        if not (running := _running(sessions)):
            return
        count, started = min(longest, *(each.iterations_to_go for each in running)), perf_counter()
        try:
            with running[0].leaving_at_once(is_first):
                # Every device is given its work before any is waited for.
                results = [(batch, _advance(batch, count)) for batch in batches if _running(batch)]
                jax.block_until_ready([metrics for _, metrics in results])
        except BaseException as error:
            for session in running:
                session.fail(error)
            return
        seconds = perf_counter() - started
        for batch, metrics in results:
            for session in _running(batch):
                with session.guarded():
                    session.count(metrics, count, seconds, compiled=is_first)
        # A chunk at most doubles, since iterations become slower when a warm-up ends.
        allowed = min(CHUNK_SECONDS, running[0].plan.run.checkpoint_seconds)
        longest, is_first = (
            max(min(int(count * allowed / seconds), 2 * count, LONGEST_CHUNK), 1),
            False,
        )


def stacked(sessions: Sequence[Session]) -> list[Batch]:
    """Seeds that have come equally far, dealt out to the devices with their states stacked.

    Each device gets a program of its own, since JAX 0.10 can't shard one that draws with Philox.
    """
    batches, devices = defaultdict(list), jax.devices()
    for i, session in enumerate(sessions):
        batches[devices[i % len(devices)], session.history.iteration].append(session)
    for (device, _), batch in batches.items():
        states = [each.trainer.with_episodes(each.state) for each in batch]
        state = jax.device_put(jax.tree.map(lambda *xs: jnp.stack(xs), *states), device)
        for row, session in enumerate(batch):
            session.state, session.row = state, row
    return list(batches.values())


def _advance(batch: Batch, count: int) -> Metrics:
    first = batch[0]
    first.state = first.trainer.with_episodes(first.state)
    state, metrics = first.trainer.advance(first.state, count)
    for session in batch:
        session.state = state
    return metrics


def _running(sessions: Sequence[Session]) -> list[Session]:
    return [each for each in sessions if each.status == "running"]

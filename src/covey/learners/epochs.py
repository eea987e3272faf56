"""Passes over one rollout in minibatches, as PPO, PQN and cloning make them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners.base import Metrics
from covey.learners.batches import Context
from covey.learners.optimise import Optimiser
from covey.nn.noise import uniform
from covey.types import Tree


class Sequences(NamedTuple):
    """B sequences of T rows, with the memory from which each starts."""

    carries: Tree  # [B, ...]
    samples: Tree  # [T, B, ...]

    def take(self, chosen: Array) -> "Sequences":
        carries = jax.tree.map(lambda x: x[chosen], self.carries)
        return Sequences(carries, jax.tree.map(lambda x: x[:, chosen], self.samples))


def check_sequences(who: str, minibatches: int, copies: int) -> None:
    """Each copy of the environment gives one sequence, and each minibatch needs at least one."""
    if minibatches > copies:
        raise InputError(
            f"{who} learns from whole sequences, so algo.minibatches "
            f"({minibatches}) can't exceed run.num_envs ({copies})."
        )


def shuffled_copies(copies: int, epochs: int, minibatches: int, key: Array) -> Array:
    """Each row holds the copies of one minibatch. Any that are left over sit that epoch out."""
    size = copies // minibatches
    return uniform(key, epochs, copies).argsort()[:, : size * minibatches].reshape(-1, size)


def run_epochs(
    optimiser: Optimiser,
    context: Context,
    indices: list[Array],
    loss: Callable[..., tuple[Array, Metrics]],
    parameters: Tree,
    optimiser_state: Tree,
    batches: list[Sequences],
) -> tuple[Tree, Tree, Metrics]:
    """Take a gradient step on `loss(parameters, context, *minibatches)` for each minibatch.

    `indices` has a table for each of the `batches`, whose rows say which sequences each step
    takes. It returns the new parameters, the optimiser's new state, and the metrics' means.
    """

    def step(carried: tuple, row: tuple) -> tuple[tuple, Metrics]:
        (parameters, state), (number, chosen) = carried, row
        own = context._replace(key=jax.random.fold_in(context.key, number))
        minibatches = map(Sequences.take, batches, chosen)
        gradients, metrics = jax.grad(loss, has_aux=True)(parameters, own, *minibatches)
        return optimiser.step(parameters, gradients, state, context.progress), metrics

    numbers = jnp.arange(len(indices[0]))
    ended, metrics = jax.lax.scan(step, (parameters, optimiser_state), (numbers, indices))
    return *ended, jax.tree.map(jnp.mean, metrics)

"""Layers in which agents exchange features with their neighbours."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from covey.nn.layers import Linear

Nodes = Float[Array, "*batch agents width"]


class Graph(NamedTuple):
    """Who hears whom. An agent that isn't present hears only itself, and nobody hears it."""

    present: Bool[Array, "*batch agents"]
    # Each agent and then its nearest neighbours, or None where each hears all.
    neighbours: Int[Array, "*batch agents slots"] | None = None
    filled: Bool[Array, "*batch agents slots"] | None = None

    def heard(self, nodes: Nodes) -> Float[Array, "*batch agents slots width"]:
        assert self.neighbours is not None
        places = self.neighbours.reshape(*nodes.shape[:-2], -1, 1)
        rows = jnp.take_along_axis(nodes, places, -2, mode="clip")
        return rows.reshape(*self.neighbours.shape, -1)


def nearest_neighbours(
    position: Float[Array, "*batch agents space"], present: Bool[Array, "*batch agents"], k: int
) -> Graph:
    """Link each agent to itself and the k nearest present agents, or to all without positions."""
    agents = present.shape[-1]
    if position.shape[-1] == 0 or k >= agents - 1:
        return Graph(present)
    gaps = sum((x[..., None] - x[..., None, :]) ** 2 for x in jnp.unstack(position, axis=-1))
    closeness = jnp.where(present[..., None] & present[..., None, :], -gaps, -jnp.inf)
    closeness = jnp.where(np.eye(agents, dtype=bool), jnp.inf, closeness)
    closeness, neighbours = jax.lax.top_k(closeness, 1 + k)
    return Graph(present, neighbours, closeness > -jnp.inf)


class GraphConvolution(eqx.Module):
    """The mean over an agent's neighbourhood of a linear map (Kipf and Welling 2017)."""

    message: Linear

    def __init__(self, width: int, key: PRNGKeyArray) -> None:
        self.message = Linear(width, width, key)

    def __call__(self, nodes: Nodes, graph: Graph) -> Nodes:
        messages = self.message(nodes)
        if graph.filled is not None:
            return _mean(graph.heard(messages), graph.filled)
        everyones = _mean(messages, graph.present)[..., None, :]
        return jnp.where(graph.present[..., None], everyones, messages)


def _mean(rows: Array, counted: Array) -> Array:
    shares = counted / jnp.maximum(counted.sum(-1, keepdims=True), 1)
    return (shares[..., None] * rows).sum(-2)


class GraphAttention(eqx.Module):
    """Multi-head attention over neighbours (Veličković et al. 2018). The heads are joined."""

    message: Linear
    scores: Linear  # for each head, a score as listener and then a score as speaker

    def __init__(self, width: int, heads: int, key: PRNGKeyArray) -> None:
        message_key, score_key = jax.random.split(key)
        self.message = Linear(width, width, message_key)
        self.scores = Linear(width, 2 * heads, score_key)

    def __call__(self, nodes: Nodes, graph: Graph) -> Nodes:
        listener, speaker = jnp.split(self.scores(nodes), 2, -1)
        messages, by_head = self.message(nodes), (listener.shape[-1], -1)
        if graph.filled is not None:
            scores = listener[..., None, :] + graph.heard(speaker)
            weights = _attention(scores, graph.filled[..., None], -2)
            heard = graph.heard(messages).reshape(*graph.filled.shape, *by_head)
            return (weights[..., None] * heard).sum(-3).reshape(nodes.shape)
        edges = graph.present[..., None] & graph.present[..., None, :]
        edges |= np.eye(edges.shape[-1], dtype=bool)
        scores = listener.mT[..., None] + speaker.mT[..., None, :]
        weights = _attention(scores, edges[..., None, :, :], -1)
        messages = messages.reshape(*nodes.shape[:-1], *by_head)
        return (weights @ messages.swapaxes(-2, -3)).swapaxes(-2, -3).reshape(nodes.shape)


def _attention(scores: Array, heard: Array, axis: int) -> Array:
    return jax.nn.softmax(jnp.where(heard, jax.nn.leaky_relu(scores, 0.2), -jnp.inf), axis)

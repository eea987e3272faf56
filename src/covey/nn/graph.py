"""Layers in which agents exchange features with their neighbours."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from covey.nn.layers import Linear

Nodes = Float[Array, "*batch agents width"]
Edges = Bool[Array, "*batch agents agents"]  # [i, j]: whether agent i hears agent j


def nearest_neighbours(
    position: Float[Array, "*batch agents space"], present: Bool[Array, "*batch agents"], k: int
) -> Edges:
    """Link each agent to itself and the k nearest present agents, or to all without positions."""
    agents = present.shape[-1]
    itself = np.eye(agents, dtype=bool)
    candidates = present[..., None, :] & present[..., None] & ~itself
    if position.shape[-1] == 0 or k >= agents - 1:
        return candidates | itself
    gaps = jnp.square(position[..., None, :] - position[..., None, :, :]).sum(-1)
    unpicked = candidates
    for _ in range(k):  # faster than sorting, for the small k that is of use
        nearest = jnp.where(unpicked, gaps, jnp.inf).argmin(-1)
        unpicked &= np.arange(agents) != nearest[..., None]
    return (candidates & ~unpicked) | itself


class GraphConvolution(eqx.Module):
    """The mean over an agent's neighbourhood of a linear map (Kipf and Welling 2017)."""

    message: Linear

    def __init__(self, width: int, key: PRNGKeyArray) -> None:
        self.message = Linear(width, width, key)

    def __call__(self, nodes: Nodes, edges: Edges) -> Nodes:
        return (edges / edges.sum(-1, keepdims=True)) @ self.message(nodes)


class GraphAttention(eqx.Module):
    """Multi-head attention over neighbours (Veličković et al. 2018). The heads are joined."""

    message: Linear
    scores: Linear  # for each head, a score as listener and then a score as speaker

    def __init__(self, width: int, heads: int, key: PRNGKeyArray) -> None:
        message_key, score_key = jax.random.split(key)
        self.message = Linear(width, width, message_key)
        self.scores = Linear(width, 2 * heads, score_key)

    def __call__(self, nodes: Nodes, edges: Edges) -> Nodes:
        listener, speaker = jnp.split(self.scores(nodes).swapaxes(-1, -2), 2, -2)
        scores = jax.nn.leaky_relu(listener[..., None] + speaker[..., None, :], 0.2)
        weights = jax.nn.softmax(jnp.where(edges[..., None, :, :], scores, -jnp.inf))
        messages = self.message(nodes).reshape(*nodes.shape[:-1], listener.shape[-2], -1)
        return (weights @ messages.swapaxes(-2, -3)).swapaxes(-2, -3).reshape(nodes.shape)

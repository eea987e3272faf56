"""The network of the multi-agent transformer (Wen et al. 2022)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.nn.heads import mask_logits
from covey.nn.joint import BlockSettings, EncoderDecoder, acting, by_head, heads_joined
from covey.nn.layers import Linear, layer_norm
from covey.nn.networks import Inputs, NetworkSpec
from covey.types import Tree

RESIDUAL_GAIN = 0.1  # so that a block starts close to doing nothing


class Attention(eqx.Module):
    query: Linear
    key_and_value: Linear
    output: Linear
    heads: int = eqx.field(static=True)

    def __init__(self, width: int, heads: int, key: Array) -> None:
        keys, self.heads = jax.random.split(key, 3), heads
        self.query = Linear(width, width, keys[0])
        self.key_and_value = Linear(width, 2 * width, keys[1])
        self.output = Linear(width, width, keys[2], RESIDUAL_GAIN)

    def __call__(self, x: Array, keys_and_values: Array, visible: Array) -> Array:
        """Each token of `x` reads those that are `visible` [..., its number, theirs]."""
        parts = self.query(x), *jnp.split(keys_and_values, 2, -1)
        q, k, v = (by_head(part, self.heads) for part in parts)
        scores = mask_logits(q @ k.mT / q.shape[-1] ** 0.5, visible[..., None, :, :])
        return self.output(heads_joined(jax.nn.softmax(scores) @ v))


class FeedForward(eqx.Module):
    first: Linear
    second: Linear

    def __init__(self, width: int, key: Array) -> None:
        keys = jax.random.split(key)
        self.first = Linear(width, width, keys[0])
        self.second = Linear(width, width, keys[1], RESIDUAL_GAIN)

    def __call__(self, x: Array) -> Array:
        return self.second(jax.nn.gelu(self.first(x)))


class EncoderBlock(eqx.Module):
    attention: Attention
    feed_forward: FeedForward

    def __init__(self, width: int, heads: int, key: Array) -> None:
        keys = jax.random.split(key)
        self.attention = Attention(width, heads, keys[0])
        self.feed_forward = FeedForward(width, keys[1])

    def __call__(self, x: Array, visible: Array) -> Array:
        x = layer_norm(x + self.attention(x, self.attention.key_and_value(x), visible))
        return layer_norm(x + self.feed_forward(x))


class DecoderBlock(eqx.Module):
    among_actions: Attention
    from_codes: Attention
    feed_forward: FeedForward

    def __init__(self, width: int, heads: int, key: Array) -> None:
        keys = jax.random.split(key, 3)
        self.among_actions = Attention(width, heads, keys[0])
        self.from_codes = Attention(width, heads, keys[1])
        self.feed_forward = FeedForward(width, keys[2])

    def __call__(
        self, y: Array, codes: Array, visible: Array, cache: Tree = None, own: Tree = None
    ) -> tuple[Tree, Array]:
        """While acting, `y` is one agent's. Its keys and values go in its `own` row of a cache."""

        def keys_and_values(i: int, attention: Attention, y: Array) -> Array:
            new = attention.key_and_value(y)
            return new if cache is None else jnp.where(own, new, cache[i])

        first = keys_and_values(0, self.among_actions, y)
        y = layer_norm(y + self.among_actions(y, first, visible))
        second = keys_and_values(1, self.from_codes, y)
        z = layer_norm(codes + self.from_codes(codes, second, visible))
        return (first, second), layer_norm(z + self.feed_forward(z))


class Transformer(EncoderDecoder):
    """Agents attend to one another within a step, and have no memory."""

    Settings = BlockSettings

    encoder: tuple[EncoderBlock, ...]
    decoder: tuple[DecoderBlock, ...]

    def __init__(self, spec: NetworkSpec, key: Array, settings: BlockSettings) -> None:
        key, *keys = jax.random.split(key, 1 + 2 * settings.blocks)
        super().__init__(spec, key)
        sizes = spec.hidden[0], spec.attention_heads
        self.encoder = tuple(EncoderBlock(*sizes, key) for key in keys[::2])
        self.decoder = tuple(DecoderBlock(*sizes, key) for key in keys[1::2])

    def embed(self, x: Array) -> Array:
        return layer_norm(jax.nn.gelu(x))

    def encode(self, carry: Tree, tokens: Array, inputs: Inputs) -> tuple[Tree, Array]:
        visible = acting(inputs)[..., None, :] | np.eye(self.team.size, dtype=bool)
        for block in self.encoder:
            tokens = block(tokens, visible)
        return (), tokens

    def decode(
        self, carry: Tree, tokens: Array, codes: Array, inputs: Inputs
    ) -> tuple[Tree, Array]:
        causal = jnp.tri(self.team.size, dtype=bool)
        for block in self.decoder:
            _, tokens = block(tokens, codes, causal)
        return (), tokens

    def start_decoding(self, carry: Tree, inputs: Inputs) -> Tree:
        blank = jnp.zeros((*inputs.fresh.shape[1:], 2 * len(self.start)))
        return [(blank, blank) for _ in self.decoder]

    def decode_next(
        self, kept: Tree, token: Array, code: Array, agent: Array
    ) -> tuple[Tree, Array]:
        agents, y, caches = jnp.arange(self.team.size), token[:, None], []
        causal, own = agents[None] <= agent, agents[:, None] == agent
        for block, cache in zip(self.decoder, kept, strict=True):
            cache, y = block(y, code[:, None], causal, cache, own)
            caches.append(cache)
        return caches, y[:, 0]

"""The network of Sable (Mahjoub et al. 2025): MAT's skeleton, with retention across time."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.nn.joint import BlockSettings, EncoderDecoder, acting, by_head, heads_joined
from covey.nn.layers import Linear, rms_norm
from covey.nn.mat import RESIDUAL_GAIN
from covey.nn.networks import Inputs, NetworkSpec
from covey.nn.retention import Memory, Timing, Tokens, chunkwise, faded, recurrent
from covey.settings.base import PositiveFraction
from covey.types import Tree

# One of retention's two forms. From a memory, q, k and v: the next memory, and what is read.
Form = Callable[[Memory, Tokens, Tokens, Tokens], tuple[Memory, Tokens]]


class Reading(NamedTuple):
    """How a layer reads its tokens [B, tokens, width]."""

    form: Form
    time_code: Array
    remembered: Array  # bool [B, tokens, 1]: it is added to the memory


class Retention(eqx.Module):
    query_and_gate: Linear
    key_and_value: Linear
    output: Linear

    def __init__(self, width: int, key: Array) -> None:
        keys = jax.random.split(key, 3)
        self.query_and_gate = Linear(width, 2 * width, keys[0])
        self.key_and_value = Linear(width, 2 * width, keys[1])
        self.output = Linear(width, width, keys[2], RESIDUAL_GAIN)

    def __call__(
        self, memory: Memory, x: Array, written: Array, how: Reading
    ) -> tuple[Memory, Array]:
        """The tokens that are `written` add to the memory, and those of `x` read it."""
        q, gate = jnp.split(self.query_and_gate(x + how.time_code), 2, -1)
        k, v = jnp.split(self.key_and_value(written + how.time_code), 2, -1)
        k = jnp.where(how.remembered, k / memory.shape[-1], 0)
        memory, read = how.form(memory, *(by_head(each, memory.shape[1]) for each in (q, k, v)))
        return memory, self.output(jax.nn.swish(gate) * heads_joined(rms_norm(read)))


class SwiGLU(eqx.Module):
    first: Linear
    second: Linear

    def __init__(self, width: int, key: Array) -> None:
        keys = jax.random.split(key)
        self.first = Linear(width, 2 * width, keys[0])
        self.second = Linear(width, width, keys[1], RESIDUAL_GAIN)

    def __call__(self, x: Array) -> Array:
        gate, value = jnp.split(self.first(x), 2, -1)
        return self.second(jax.nn.swish(gate) * value)


class EncoderBlock(eqx.Module):
    retention: Retention
    feed_forward: SwiGLU

    def __init__(self, width: int, key: Array) -> None:
        keys = jax.random.split(key)
        self.retention, self.feed_forward = Retention(width, keys[0]), SwiGLU(width, keys[1])

    def __call__(self, memory: Memory, x: Array, how: Reading) -> tuple[Memory, Array]:
        memory, read = self.retention(memory, x, x, how)
        x = rms_norm(x + read)
        return memory, rms_norm(x + self.feed_forward(x))


class DecoderBlock(eqx.Module):
    among_actions: Retention
    from_codes: Retention
    feed_forward: SwiGLU

    def __init__(self, width: int, key: Array) -> None:
        keys = jax.random.split(key, 3)
        self.among_actions, self.from_codes = (Retention(width, key) for key in keys[:2])
        self.feed_forward = SwiGLU(width, keys[2])

    def __call__(
        self, memories: tuple, y: Array, codes: Array, how: Reading
    ) -> tuple[tuple, Array]:
        first, read = self.among_actions(memories[0], y, y, how)
        second, read = self.from_codes(memories[1], codes, rms_norm(y + read), how)
        z = rms_norm(codes + read)
        return (first, second), rms_norm(z + self.feed_forward(z))


class Carry(NamedTuple):
    step: Array  # [B]: how many of the episode's steps have passed
    encoder: tuple  # a memory for each block
    decoder: tuple  # two for each block


class RetentionSettings(BlockSettings):
    decay: PositiveFraction = 0.8
    """Scales the part of Sable's memory that lasts a step. With one head, that is 31/32 of this."""


class Retentive(EncoderDecoder):
    """Agents read a fading sum of all that their team has seen and done in the episode."""

    Settings = RetentionSettings
    recurrent = True

    encoder: tuple[EncoderBlock, ...]
    decoder: tuple[DecoderBlock, ...]
    decays: tuple[float, ...] = eqx.field(static=True)  # by head
    width: int = eqx.field(static=True)

    def __init__(self, spec: NetworkSpec, key: Array, settings: RetentionSettings) -> None:
        key, *keys = jax.random.split(key, 1 + 2 * settings.blocks)
        super().__init__(spec, key)
        self.width = spec.hidden[0]
        self.encoder = tuple(EncoderBlock(self.width, key) for key in keys[::2])
        self.decoder = tuple(DecoderBlock(self.width, key) for key in keys[1::2])
        lost = np.geomspace(1 / 32, 1 / 512, spec.attention_heads)
        self.decays = tuple((settings.decay * (1 - lost)).tolist())

    def initial_carry(self, copies: int) -> Carry:
        size = self.width // len(self.decays)

        def blank() -> Memory:
            return jnp.zeros((copies, len(self.decays), size, size))

        decoder = tuple((blank(), blank()) for _ in self.decoder)
        return Carry(jnp.zeros(copies), tuple(blank() for _ in self.encoder), decoder)

    def embed(self, x: Array) -> Array:
        return rms_norm(jax.nn.gelu(x))

    def encode(self, carry: Carry, tokens: Array, inputs: Inputs) -> tuple[Carry, Array]:
        step, how = self._reading(carry, inputs, acting(inputs), causal=False)
        x, memories = _in_a_row(tokens), []
        for block, memory in zip(self.encoder, carry.encoder, strict=True):
            memory, x = block(memory, x, how)
            memories.append(memory)
        return Carry(step, tuple(memories), carry.decoder), _by_step(x, len(tokens))

    def decode(
        self, carry: Tree, tokens: Array, codes: Array, inputs: Inputs
    ) -> tuple[Tree, Array]:
        before, after = carry
        ticks = jnp.broadcast_to(_timing(inputs).ticks[..., None], inputs.fresh.shape)
        _, how = self._reading(before, inputs, ticks, causal=True)
        memories, y = self._decoded(before.decoder, _in_a_row(tokens), _in_a_row(codes), how)
        return after._replace(decoder=memories), _by_step(y, len(tokens))

    def start_decoding(self, carry: Carry, inputs: Inputs) -> Tree:
        timing = Timing(*(flag[0] for flag in _timing(inputs)))
        memories = jax.tree.map(lambda x: faded(x, timing, self.decays), carry.decoder)
        time_code = self._time_code(_counted(carry.step, timing)[1])
        return memories, time_code[:, None], timing.ticks[:, None, None]

    def decode_next(
        self, kept: Tree, token: Array, code: Array, agent: Array
    ) -> tuple[Tree, Array]:
        memories, *rest = kept
        how = Reading(recurrent, *rest)
        memories, y = self._decoded(memories, token[:, None], code[:, None], how)
        return (memories, *rest), y[:, 0]

    def end_decoding(self, carry: Carry, kept: Tree) -> Carry:
        return carry._replace(decoder=kept[0])

    def _decoded(self, before: tuple, y: Array, codes: Array, how: Reading) -> tuple[tuple, Array]:
        after = []
        for block, memories in zip(self.decoder, before, strict=True):
            memories, y = block(memories, y, codes, how)
            after.append(memories)
        return tuple(after), y

    def _reading(
        self, carry: Carry, inputs: Inputs, remembered: Array, causal: bool
    ) -> tuple[Array, Reading]:
        """Return the episode's step after the inputs, and how their tokens are to be read."""

        def form(memory: Memory, q: Tokens, k: Tokens, v: Tokens) -> tuple[Memory, Tokens]:
            if len(inputs.fresh) > 1 or causal:
                return chunkwise(memory, (q, k, v), timing, self.decays, causal)
            now = Timing(*(flag[0] for flag in timing))
            return recurrent(faded(memory, now, self.decays), q, k, v)

        timing = _timing(inputs)
        step, steps = jax.lax.scan(_counted, carry.step, timing)
        time_code = self._time_code(steps)[:, :, None].repeat(self.team.size, 2)
        return step, Reading(form, _in_a_row(time_code), _in_a_row(remembered[..., None]))

    def _time_code(self, step: Array) -> Array:
        """Sines and cosines of the episode's step, at periods from 6 to 60,000 steps."""
        pair, is_cosine = np.divmod(np.arange(self.width, dtype=np.float32), 2)
        return jnp.sin(step[..., None] / 1e4 ** (2 * pair / self.width) + is_cosine * np.pi / 2)


def _timing(inputs: Inputs) -> Timing:
    waiting = jnp.zeros_like(inputs.fresh) if inputs.waiting is None else inputs.waiting
    return Timing(inputs.fresh.all(-1), acting(inputs).any(-1) | ~waiting.any(-1))


def _counted(passed: Array, timing: Timing) -> tuple[Array, Array]:
    """How many steps have passed after this one, and its own number."""
    number = jnp.where(timing.starts, 0, passed)
    return number + timing.ticks, number


def _in_a_row(x: Array) -> Array:
    """From [T, B, N, size] to [B, T * N, size]."""
    return x.swapaxes(0, 1).reshape(x.shape[1], -1, x.shape[-1])


def _by_step(x: Array, steps: int) -> Array:
    return x.reshape(len(x), steps, -1, x.shape[-1]).swapaxes(0, 1)

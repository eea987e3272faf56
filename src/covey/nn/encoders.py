"""Convolutional encoders, which turn images into codes that a torso reads beside the vector."""

from math import ceil, prod

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from covey.nn.critics import Critic, CriticInput, flatten_groups
from covey.nn.layers import Linear
from covey.nn.networks import ByGroup, Inputs, Network, Pick
from covey.types import EnvSpec, Group, Image, Team, Tree

Pixels = Float[Array, "batch height width channels"]
LARGEST_GRID = 20  # cells on the longer side. Anything larger is a picture.
LARGEST_FEATURE_MAP = 8
CODE_SIZE = 64


class Convolution(eqx.Module):
    """A linear layer over patches. On a CPU, XLA's own convolution is slower to train."""

    linear: Linear
    kernel: int = eqx.field(static=True)
    overlaps: bool = eqx.field(static=True)  # the stride is then 1, and otherwise the kernel

    def __init__(
        self, inputs: int, outputs: int, kernel: int, overlaps: bool, key: PRNGKeyArray
    ) -> None:
        self.linear = Linear(kernel * kernel * inputs, outputs, key, gain=2**0.5)
        self.kernel, self.overlaps = kernel, overlaps

    def side_after(self, side: int) -> int:
        return side - self.kernel + 1 if self.overlaps else ceil(side / self.kernel)

    def __call__(self, x: Pixels) -> Array:
        k, (rows, columns) = self.kernel, map(self.side_after, x.shape[1:3])
        if self.overlaps:
            shifted = [x[:, i : i + rows, j : j + columns] for i in range(k) for j in range(k)]
            return self.linear(jnp.concatenate(shifted, -1))
        x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % k), (0, -x.shape[2] % k), (0, 0)])
        patches = x.reshape(len(x), rows, k, columns, -1).swapaxes(2, 3)
        return self.linear(patches.reshape(len(x), rows, columns, -1))


class ImageEncoder(eqx.Module):
    """A grid starts with 3 x 3 cells, and a picture with 4 x 4 patches. Halving layers follow."""

    layers: tuple[Convolution, ...]
    head: Linear
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, image: Image, history: int, key: PRNGKeyArray) -> None:
        *sides, channels = self.shape = image.held_shape
        is_grid = max(sides) <= LARGEST_GRID and min(sides) >= 3
        first = (3, True) if is_grid else (4, False)
        channels, layers = channels * history, list[Convolution]()
        while not layers or max(sides) > LARGEST_FEATURE_MAP:
            kernel, overlaps = (2, False) if layers else first
            width, own_key = 32 if channels > 8 else 16, jax.random.fold_in(key, len(layers))
            layers.append(Convolution(channels, width, kernel, overlaps, own_key))
            sides, channels = [layers[-1].side_after(side) for side in sides], width
        self.layers, self.head = tuple(layers), Linear(prod(sides) * channels, CODE_SIZE, key)

    def __call__(self, flat: Float[Array, "*batch pixels"]) -> Float[Array, "*batch code"]:
        """`flat` has the latest frames end to end. They become channels."""
        count, (height, width, channels) = prod(flat.shape[:-1]), self.shape
        x = jnp.moveaxis(flat.reshape(count, -1, height, width, channels), 1, 3)
        x = x.reshape(count, height, width, -1)
        for layer in self.layers:
            x = jax.nn.relu(layer(x))
        # Layer normalisation keeps the code on the vector's scale, at any learning rate.
        return jax.nn.standardize(self.head(x.reshape(*flat.shape[:-1], -1)), epsilon=1e-3)


class Encoder(eqx.Module):
    """An `ImageEncoder` for each image of some groups. A group's agents share it."""

    images: dict[str, ImageEncoder]
    spec: EnvSpec = eqx.field(static=True)

    def __init__(
        self, spec: EnvSpec, groups: tuple[Group, ...], history: int, key: PRNGKeyArray
    ) -> None:
        images = [image for group in groups for image in spec.images_in(group)]
        self.spec = spec
        self.images = {
            image.name: ImageEncoder(image, history, jax.random.fold_in(key, 100 + i))
            for i, image in enumerate(images)
        }

    def extend(self, global_state: Array, pixels: dict[str, Array]) -> Array:
        """Append every agent's codes to the global state."""
        return jnp.concatenate([global_state, flatten_groups(self(pixels).values())], -1)

    def __call__(self, pixels: dict[str, Array]) -> ByGroup:
        """By group [..., n, size], its images' codes. Groups without any are left out."""
        codes: dict[str, list[Array]] = {}
        for image in (image for image in self.spec.images if image.name in self.images):
            codes.setdefault(image.group, []).append(self.images[image.name](pixels[image.name]))
        return {name: jnp.concatenate(each, -1) for name, each in codes.items()}


def code_size(spec: EnvSpec, *groups: Group) -> int:
    """How many numbers the codes of one agent from each of these groups have in all."""
    return CODE_SIZE * sum(len(spec.images_in(group)) for group in groups)


def _extended(vectors: ByGroup, codes: ByGroup) -> ByGroup:
    return {
        name: jnp.concatenate([x, codes[name]], -1) if name in codes else x
        for name, x in vectors.items()
    }


class EncodedNetwork(Network):
    """A network whose agents also read their own images' codes, and if `see_all` everyone's."""

    encoder: Encoder
    network: Network
    team: Team = eqx.field(static=True)
    see_all: bool = eqx.field(static=True)

    def initial_carry(self, copies: int) -> Tree:
        return self.network.initial_carry(copies)

    def __call__(self, carry: Tree, inputs: Inputs) -> tuple[Tree, ByGroup]:
        return self.network(carry, self.encoded(inputs))

    def while_acting(self, carry: Tree, inputs: Inputs, pick: Pick) -> tuple[Tree, ByGroup]:
        return self.network.while_acting(carry, self.encoded(inputs), pick)

    def encoded(self, inputs: Inputs) -> Inputs:
        assert inputs.images
        codes = self.encoder(inputs.images.pixels)
        features = _extended(inputs.features, codes)
        if self.see_all:
            slots = {group.name: slot for group, slot in self.team.spec.slots()}
            visible = inputs.images.visible[..., None]
            shown = flatten_groups(x * visible[..., slots[name], :] for name, x in codes.items())
            everyones = {g.name: shown[..., None, :].repeat(g.size, -2) for g in self.team.groups}
            features = _extended(features, everyones)
        return inputs._replace(features=features, images=None)


class EncodedCritic(Critic):
    """A critic with an encoder of its own. The codes join its nodes and the global state."""

    encoder: Encoder
    critic: Critic

    def initial_carry(self, copies: int) -> Tree:
        return self.critic.initial_carry(copies)

    def __call__(self, carry: Tree, inputs: CriticInput) -> tuple[Tree, Array]:
        return self.critic(carry, self._encoded(inputs))

    def q_with_own_action(
        self, inputs: CriticInput, actions: ByGroup, beliefs: ByGroup | None = None
    ) -> Array:
        return self.critic.q_with_own_action(self._encoded(inputs), actions, beliefs)

    def _encoded(self, inputs: CriticInput) -> CriticInput:
        assert inputs.pixels
        codes = self.encoder(inputs.pixels)
        return inputs._replace(
            observed=_extended(inputs.observed, codes),
            global_state=jnp.concatenate([inputs.global_state, flatten_groups(codes.values())], -1),
            pixels=None,
        )

"""Encoders, which turn the parts of an observation into the vector that a torso reads."""

import jax.numpy as jnp
from jax import Array

from covey.types import Frame, TimeStep


def flatten(vector: Array, images: dict[int, Array]) -> Array:
    """One float32 vector, with each image's pixels put in at the place that is its key."""
    for start, image in sorted(images.items()):
        pixels = image.reshape(*vector.shape[:-1], -1).astype(jnp.float32)
        vector = jnp.concatenate([vector[..., :start], pixels, vector[..., start:]], -1)
    return vector


def flat_features(step: TimeStep) -> dict[str, Array]:
    """By group, whole observations [..., n, observation_size]."""
    images = step.images or {}
    return {name: flatten(x, images.get(name, {})) for name, x in step.features.items()}


def flat_frames(frames: Frame) -> Frame:
    """For a learner or a policy that reads only `features`."""
    step = frames.step
    return frames._replace(step=step._replace(features=flat_features(step), images=None))

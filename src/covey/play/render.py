"""Plays episodes and turns them into an animation."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import jax
import numpy as np
from pettingzoo import ParallelEnv
from PIL import Image

from covey.envs.window import Window
from covey.errors import InputError
from covey.hosts.copies import Copies
from covey.hosts.recipe import Recipe
from covey.learners.teams import StoredPolicy
from covey.play.hosted import HostedBackend
from covey.play.stepper import advance, begin
from covey.store.files import check_suffix, make_folder, replacing
from covey.system import machine
from covey.system.keys import Purpose

PAUSE = 8  # frames for which an episode's end is held
LARGEST_SIDE = 720


def make_for_rendering(recipe: Recipe) -> ParallelEnv:
    try:
        return recipe.make(render_mode="rgb_array")
    except InputError:
        env = recipe.make()  # its factory takes no render_mode, but it may draw all the same
        getattr(env, "unwrapped", env).render_mode = "rgb_array"
        return env


def play(
    env: ParallelEnv, policy: StoredPolicy, episodes: int, seed: int, sample: bool, limit: int
) -> Iterator[np.ndarray]:
    spec, policies = policy.teams.spec, jax.device_put(policy.policies)
    backend = HostedBackend(lambda _: Copies(Recipe(lambda: env), spec, 1), spec, 1)
    for episode in range(episodes):
        world, step, randomness = backend.start_evaluation(
            policies, seed, Purpose.EVALUATE, episode, 1
        )
        state, picture = begin(backend, policies, world, step), _picture(env)
        for time in range(limit):
            yield picture
            noise, key = randomness(time)
            state, _ = advance(backend, policies, state, noise, key, explore=sample, restart=False)
            picture = _picture(env)
            if state.frame.step.last.all():
                break
        yield from [picture] * PAUSE


def _picture(env: ParallelEnv) -> np.ndarray:
    try:
        picture: Any = env.render() if hasattr(env, "render") else None
    except NotImplementedError:
        picture = None
    if np.ndim(picture) != 3:
        raise InputError(
            "The environment gave no picture. With render_mode='rgb_array', its render() must "
            "return an array of height x width x 3."
        )
    image = Image.fromarray(np.asarray(picture, np.uint8)).convert("RGB")
    image.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    return np.asarray(image)


def check_destination(path: Path) -> None:
    check_suffix(path, ".gif", ".mp4")
    if path.suffix.lower() == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise InputError("MP4 needs covey's video extra: pip install '.[video]'. Or write a .gif.")
    make_folder(path.parent)


def write_animation(path: Path, pictures: Iterator[np.ndarray], rate: float) -> None:
    first = next(pictures)
    with replacing(path) as partial:
        if path.suffix.lower() == ".gif":
            rest = map(Image.fromarray, _while_they_fit(pictures))
            duration = max(20, round(1000 / rate))  # browsers slow down anything quicker
            Image.fromarray(first).save(
                partial, save_all=True, append_images=rest, duration=duration, loop=0
            )
            return
        import imageio_ffmpeg

        size = first.shape[1::-1]
        writer = imageio_ffmpeg.write_frames(partial, size, fps=rate, macro_block_size=2)
        writer.send(None)
        try:
            for picture in chain([first], pictures):
                writer.send(np.ascontiguousarray(picture))
        finally:
            writer.close()


def _while_they_fit(pictures: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Pillow holds all of a GIF's frames, at a byte a pixel, before it writes any."""
    room = machine.memory() // 2
    for picture in pictures:
        if (room := room - picture[..., 0].size) < 0:
            raise InputError(
                "A GIF this long doesn't fit in memory. Lower --episodes, or write .mp4."
            )
        yield picture


def show(title: str, pictures: Iterable[np.ndarray], rate: float) -> None:
    window = Window(title)
    for picture in pictures:
        if not window.is_open:
            break
        window.show(picture, 1 / rate)
    window.close()

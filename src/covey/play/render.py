"""Plays episodes and turns them into an animation."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from covey.envs.parallel import FRAMES_PER_SECOND
from covey.envs.window import Window
from covey.errors import InputError
from covey.play.evaluate import Evaluator
from covey.play.record import moments
from covey.play.stepper import Policies
from covey.store.files import check_suffix, make_folder, replacing
from covey.system import machine

PAUSE = 8  # frames for which an episode's end is held
LARGEST_SIDE = 720


def frames_a_second(metadata: Mapping[str, Any]) -> float:
    return float(metadata.get("render_fps") or FRAMES_PER_SECOND)


def shrunk(picture: np.ndarray, largest_side: int) -> Image.Image:
    image = Image.fromarray(picture).convert("RGB")
    image.thumbnail((largest_side, largest_side))
    return image


def film(
    evaluator: Evaluator, policies: Policies, seed: int, sample: bool
) -> tuple[Iterator[np.ndarray], float]:
    """The pictures, and how many to show a second. The evaluator must play one copy at a time."""
    pictures = _pictures(evaluator, policies, seed, sample)
    first = next(pictures)  # only then has a Python environment been made
    return chain([first], pictures), frames_a_second(evaluator.backend.metadata())


def _pictures(
    evaluator: Evaluator, policies: Policies, seed: int, sample: bool
) -> Iterator[np.ndarray]:
    for now in moments(evaluator, policies, seed, sample):
        (drawing,) = evaluator.backend.draw(now.state, now.copies)
        if drawing.picture is not None:
            image = shrunk(drawing.picture, LARGEST_SIDE)
        is_over = now.cut or now.state.frame.step.last.all()
        yield from [np.asarray(image)] * (PAUSE if is_over else 1)


def check_destination(path: Path) -> None:
    check_suffix(path, ".gif", ".mp4")
    if path.suffix.lower() == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise InputError("MP4 needs covey's video extra: pip install '.[video]'. Or write a .gif.")
    make_folder(path.parent)


def write_animation(path: Path, pictures: Iterator[np.ndarray], rate: float) -> None:
    first = next(pictures)
    with replacing(path) as unfinished:
        if path.suffix.lower() == ".gif":
            rest = map(Image.fromarray, _while_they_fit(pictures))
            duration = max(20, round(1000 / rate))  # browsers slow down anything quicker
            Image.fromarray(first).save(
                unfinished, save_all=True, append_images=rest, duration=duration, loop=0
            )
            return
        import imageio_ffmpeg

        size = first.shape[1::-1]
        writer = imageio_ffmpeg.write_frames(unfinished, size, fps=rate, macro_block_size=2)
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

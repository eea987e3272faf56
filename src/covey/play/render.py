"""Plays episodes and turns them into an animation."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from covey.envs.window import Window
from covey.errors import InputError
from covey.hosts.copies import Drawn, StepResult
from covey.hosts.recipe import Recipe
from covey.hosts.rules import Rule
from covey.learners.teams import StoredPolicy
from covey.play.hosted import HostedBackend
from covey.play.stepper import advance, begin
from covey.store.files import check_suffix, make_folder, replacing
from covey.system import machine
from covey.system.keys import Purpose
from covey.types import Actions, EnvSpec
from covey.workers.launcher import Launcher
from covey.workers.worker import EnvironmentFailed, WorkerLost

PAUSE = 8  # frames for which an episode's end is held
LARGEST_SIDE = 720


class Stage:
    """One copy of an environment, which draws itself where it can be made."""

    def __init__(self, recipe: Recipe, spec: EnvSpec, seconds: float) -> None:
        self._launcher, self._seconds = Launcher(recipe, workers=0), seconds
        self._worker = self._launcher.start(partial(Drawn, recipe, spec), seed=0)
        self.close = self._worker.close

    def reset(self, seeds: Sequence[int], rules: Sequence[Rule]) -> StepResult:
        return self._ask("reset", seeds, self._launcher.sendable(rules))

    def step(self, actions: Actions, restart: bool) -> StepResult:
        return self._ask("step", actions, restart)

    def frames_a_second(self) -> float:
        return self._ask("frames_a_second") or 10

    def picture(self) -> np.ndarray:
        image = Image.fromarray(self._ask("picture")).convert("RGB")
        image.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
        return np.asarray(image)

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            return self._worker.call(self._seconds, method, *arguments)()
        except WorkerLost as loss:
            raise EnvironmentFailed(f"The worker that drew the environment {loss}.") from None


def play(
    stage: Stage, policy: StoredPolicy, episodes: int, seed: int, sample: bool, limit: int
) -> Iterator[np.ndarray]:
    spec, policies = policy.teams.spec, jax.device_put(policy.policies)
    backend = HostedBackend(lambda _: stage, spec, 1)
    for episode in range(episodes):
        world, step, randomness = backend.start_evaluation(
            policies, seed, Purpose.EVALUATE, episode, 1
        )
        state, picture = begin(backend, policies, world, step), stage.picture()
        for time in range(limit):
            yield picture
            noise, key = randomness(time)
            state, _ = advance(backend, policies, state, noise, key, explore=sample, restart=False)
            picture = stage.picture()
            if state.frame.step.last.all():
                break
        yield from [picture] * PAUSE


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

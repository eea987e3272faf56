"""Defaults that fit: steps, copies, replay, batches and evaluations, sized to the observation."""

from math import prod
from typing import Any

import jax
import numpy as np

from covey.config.file import RunSettings
from covey.learners.q.learner import DEFAULT_WINDOW, LONGEST_WHOLE_EPISODE
from covey.nn.encoders import LARGEST_GRID
from covey.settings.text import Table
from covey.system import machine
from covey.types import EnvSpec, Image

MIB = 2**20
# Each part's share of memory, so that a whole run stays within about 4 GB.
LARGEST_SHARE, SHARES = 512 * MIB, 12
WORKING_COPIES = 6  # of what is learnt from, as floats, with its activations and gradients
FEWEST_COPIES, SMALLEST_BATCH, SHORTEST_WINDOW = 2, 4, 8
RUN_SECONDS, EVALUATION_SECONDS, UNKNOWN_EPISODE, FEWEST_STEPS = 600, 10, 500, 10_000
WORK_OF_AN_AGENT, USUAL_WORK = 64, 1000  # in numbers observed at a step


def memory_limit() -> int:
    """The machine's, or its accelerator's if that is less."""
    device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit")
    return min(machine.memory(), device) if device else machine.memory()


def step_bytes(spec: EnvSpec, as_floats: bool = False) -> dict[str, int]:
    """One step of one copy, by part, as it is held or as it is learnt from."""
    sizes = {group.name: group.size for group in spec.groups}
    return {
        "observations": sum(
            g.size * (4 * spec.vector_size(g) + g.action.width) for g in spec.groups
        ),
        "images": sum(sizes[i.group] * _image_bytes(i, as_floats) for i in spec.images),
        "state": 4 * spec.state_size,
    }


def sized_copies(spec: EnvSpec, run: RunSettings) -> int:
    working = WORKING_COPIES * run.rollout_length * sum(step_bytes(spec, as_floats=True).values())
    return _halved(run.num_envs, 2 * _share() // working, FEWEST_COPIES)


def sized_lengths(offered: EnvSpec, steps: int, episodes: int, compiled: bool) -> tuple[int, int]:
    """Steps and evaluation episodes, so that a first run takes minutes."""
    # A rough cost, and not a timing, so that one command always makes one config.
    numbers = sum(group.size * group.observation_size for group in offered.groups)
    if compiled:  # the networks take the time
        work = numbers + WORK_OF_AN_AGENT * len(offered.agents)
        return _halved(steps, steps * USUAL_WORK // work, FEWEST_STEPS), episodes
    step = (5e-4 if offered.images else 1e-4) * len(offered.agents) + 1e-8 * numbers
    episode = step * (offered.max_steps or UNKNOWN_EPISODE)
    return (
        _halved(steps, int(RUN_SECONDS / step), FEWEST_STEPS),
        _halved(episodes, int(EVALUATION_SECONDS / episode), 2),
    )


def sized_minibatches(algo: Table, run: RunSettings) -> Table:
    """No more than there are copies, since sequences can't be cut."""
    if "minibatches" not in algo:
        return algo
    copies = run.num_envs // 2 if run.self_play else run.num_envs  # the pool may play the others
    return algo | {"minibatches": min(algo["minibatches"], max(copies, 1))}


def sized_replay(spec: EnvSpec, settings: dict[str, Any], steps: int) -> Table:
    """The `algo.*` sizes of a learner that replays, lowered where they should be."""
    if not {"replay_size", "batch_size", "history", "warmup"} <= settings.keys():
        return {}
    held, floats = (sum(step_bytes(spec, each).values()) for each in (False, True))
    room = _share() // settings.get("ensemble", 1) // held
    rows = 2 * _share() // (WORKING_COPIES * floats * settings["history"])
    found, length = {"warmup": min(settings["warmup"], steps // 10)}, 2
    if "window" in settings:
        length = settings["window"] or min(spec.max_steps or DEFAULT_WINDOW, LONGEST_WHOLE_EPISODE)
        if (length + settings["burn_in"]) * settings["batch_size"] > rows:
            found["window"] = length = min(length, SHORTEST_WINDOW)
        length += settings["burn_in"]
    batch = _halved(settings["batch_size"], rows // length, SMALLEST_BATCH)
    size = min(settings["replay_size"], max(int(float(f"{room:.2g}")), settings["batch_size"]))
    found |= {"replay_size": size, "batch_size": batch}
    return {key: value for key, value in found.items() if value != settings[key]}


def _image_bytes(image: Image, as_floats: bool) -> int:
    if not as_floats:
        return prod(image.held_shape) * np.dtype(image.dtype).itemsize
    is_grid = max(image.height, image.width) <= LARGEST_GRID
    return prod(image.held_shape) * (8 if is_grid else 4)  # a grid's patches overlap


def _share() -> int:
    return min(LARGEST_SHARE, memory_limit() // SHARES)


def _halved(number: int, most: int, least: int) -> int:
    while number > most and number // 2 >= least:
        number //= 2
    return number

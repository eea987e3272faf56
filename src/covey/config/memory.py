"""The one estimate of a run's memory: to fit its defaults, and to refuse a run that can't fit."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np

from covey.config.file import RunSettings
from covey.errors import InputError
from covey.learners.q.learner import DEFAULT_WINDOW, LONGEST_WHOLE_EPISODE
from covey.learners.teams import Teams
from covey.nn.encoders import LARGEST_GRID
from covey.settings.text import Table
from covey.system import machine
from covey.types import EnvSpec, Image

MIB, GIB = 2**20, 2**30
# Unless widened, the defaults give each part this much at most, so a run stays within about 4 GB.
LARGEST_SHARE, SHARES = GIB, 6
WORKING_COPIES = 6  # of the observations that are learnt from, counting their gradients
SMALLEST_BATCH, SHORTEST_WINDOW = 4, 8
WORKER_BYTES, LARGE_STEP = 50 * MIB, MIB // 10
JOINT_LAYERS = 30
FAR_ABOVE_DEFAULT = 4  # times
_NETWORK = "algo.hidden", "algo.history", "algo.graph_layers", "algo.mixer_width", "algo.image_size"


class Need(NamedTuple):
    size: int  # in bytes
    name: str
    settings: tuple[str, ...]  # those that it grows with, the usual one to lower first


def memory_limit() -> int:
    """Returns the machine's memory in bytes, or its accelerator's if that is less."""
    device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit")
    return min(machine.memory(), device) if device else machine.memory()


def rows_that_fit(spec: EnvSpec, wide: bool = False) -> int:
    """Returns how many steps can be learnt from at once, within one share of the memory."""
    return _share(wide) // _row_bytes(spec)


def fit_replay(spec: EnvSpec, algo: Table, wide: bool = False) -> Table:
    """Returns a learner's replay and batch sizes, lowered to fit their shares of the memory."""
    rows, fitted = rows_that_fit(spec, wide) // algo["history"], {}
    if "window" in algo and _window(spec, algo) * algo["batch_size"] > rows:
        fitted["window"] = min(_window(spec, algo) - algo["burn_in"], SHORTEST_WINDOW)
    batch = halved(algo["batch_size"], rows // _window(spec, algo | fitted), SMALLEST_BATCH)
    room = int(float(f"{_share(wide) // _replay_bytes(spec, algo):.2g}"))  # a round number
    size = min(algo["replay_size"], max(room, algo["batch_size"]))
    return fitted | {"replay_size": size, "batch_size": batch}


def check_memory(teams: Teams, run: RunSettings, weights: int, growth: Mapping[str, float]) -> int:
    """Returns the bytes that the run needs, if the machine has them.

    `weights` are the bytes of its networks and their optimisers. `growth` says of each setting how
    many times its default it is.
    """
    parts, room = list(_parts(teams, run, weights)), memory_limit()
    total, largest = sum(part.size for part in parts), max(parts)
    if total <= room:
        return total
    suspects = [key for key in growth if key in largest.settings or key.startswith("env.")]
    grown = max(suspects, key=growth.__getitem__, default="")
    names = [grown] if growth.get(grown, 0) >= FAR_ABOVE_DEFAULT else largest.settings[:2]
    hint = "" if names[0].startswith("env.") else _largest_input(teams.spec)
    raise InputError(
        f"The run needs about {total / GIB:,.1f} GiB of memory, and this machine has "
        f"{room / GIB:,.1f} GiB. The largest part is {largest.name}, at "
        f"{largest.size / GIB:,.1f} GiB. {hint}Lower {' or '.join(names)}."
    )


def halved(number: int, most: float, least: int) -> int:
    while number > most and number // 2 >= least:
        number //= 2
    return number


def _parts(teams: Teams, run: RunSettings, weights: int) -> Iterator[Need]:
    spec, rollouts = teams.spec, ("run.num_envs", "run.rollout_length")
    steps = run.num_envs * run.rollout_length
    yield Need(steps * _row_bytes(spec), "rollouts", rollouts)
    yield Need(2 * weights, "the networks", (*_NETWORK, "algo.ensemble", "run.pool_size"))
    yield Need(min(run.workers, run.num_envs) * WORKER_BYTES, "the workers", ("run.workers",))
    for algo in (player.settings for player in teams.players if "see_number" in player.settings):
        rows = steps // algo.get("minibatches", 1)
        knobs: tuple[str, ...] = (*rollouts, *_NETWORK)
        if "replay_size" in algo:
            size = max(algo["replay_size"], 2 * steps) * _replay_bytes(spec, algo)
            yield Need(size, "the replay", ("algo.replay_size", "algo.ensemble", *rollouts))
            rows = algo["batch_size"] * _window(spec, algo)
            knobs = "algo.batch_size", "algo.window", "algo.burn_in", *_NETWORK
        width = sum(algo["hidden"]) + algo["hidden"][0] * (algo["graph_layers"] - 1)
        if blocks := algo.get("blocks"):  # a joint network's layers, and what its tokens read
            width += blocks * (JOINT_LAYERS * algo["hidden"][0] + 3 * len(spec.agents))
        if blocks and "decay" in algo:  # Sable's memory, before each row that may be held over
            size = 3 * blocks * 4 * algo["hidden"][0] ** 2 // algo["attention_heads"]
            yield Need(size * (run.num_envs if spec.all_act else steps), "Sable's memory", knobs)
        activations = 2 * 4 * (width + algo.get("mixer_width", 0)) * len(spec.agents)
        row = _row_bytes(spec) * algo["history"] + activations
        yield Need(rows * row, "an update's batch", knobs)


def _window(spec: EnvSpec, algo: Mapping[str, Any]) -> int:
    """Returns how many rows are read for each item of a batch."""
    if "window" not in algo:
        return 2
    whole = min(spec.max_steps or DEFAULT_WINDOW, LONGEST_WHOLE_EPISODE)
    return (algo["window"] or whole) + algo["burn_in"]


def _row_bytes(spec: EnvSpec) -> int:
    return WORKING_COPIES * sum(_step_bytes(spec, as_floats=True).values())


def _replay_bytes(spec: EnvSpec, algo: Mapping[str, Any]) -> int:
    """Returns the replay's bytes for a step. Reading a checkpoint holds the replay twice."""
    return 2 * algo["ensemble"] * sum(_step_bytes(spec).values())


def _step_bytes(spec: EnvSpec, as_floats: bool = False) -> dict[str, int]:
    """Returns the bytes of each part of one copy's step, as it is stored or as floats."""
    sizes = {group.name: group.size for group in spec.groups}
    vectors = (g.size * (4 * spec.vector_size(g) + g.action.width) for g in spec.groups)
    return {
        "the observations": sum(vectors),
        "the images": sum(sizes[i.group] * _image_bytes(i, as_floats) for i in spec.images),
        "state()": 4 * spec.state_size,
    }


def _image_bytes(image: Image, as_floats: bool) -> int:
    if not as_floats:
        return prod(image.held_shape) * np.dtype(image.dtype).itemsize
    is_grid = max(image.height, image.width) <= LARGEST_GRID
    return prod(image.held_shape) * (8 if is_grid else 4)  # a grid's patches overlap


def _largest_input(spec: EnvSpec) -> str:
    name, size = max(_step_bytes(spec).items(), key=lambda item: item[1])
    if size < LARGE_STEP:
        return ""
    cure = {
        "state()": "Set algo.use_state=false.",
        "the images": "Lower algo.image_size.",
        "the observations": "If they are images, set algo.encoder=conv.",
    }[name]
    return f"Most of each step is {name}, at {size / MIB:.2g} MiB. {cure} Or else: "


def _share(wide: bool) -> int:
    share = memory_limit() // SHARES
    return share if wide else min(LARGEST_SHARE, share)

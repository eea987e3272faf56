"""Reads numbers from a Python environment's infos: its metrics, and those of `run.infos`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from covey.errors import InputError, brief


def mean_metrics(infos: Mapping[Any, Any]) -> dict[str, float]:
    """Average each finite number in the agents' `info["metrics"]` over those that report it."""
    reported = defaultdict(list)
    for info in infos.values():
        metrics = info.get("metrics") if isinstance(info, Mapping) else None
        if not isinstance(metrics, Mapping):
            continue
        for name, value in metrics.items():
            value = value.item() if hasattr(value, "item") and np.size(value) == 1 else value
            if isinstance(value, Real) and np.isfinite(float(value)):
                reported[str(name)].append(float(value))
    return {name: float(np.mean(values)) for name, values in reported.items()}


def read_info(
    name: str,
    agents: Sequence[Any],
    infos: Mapping[Any, Any],
    shared: Mapping[str, Any],
    outer: tuple[int, ...] = (),
) -> dict[Any, np.ndarray]:
    """Return each agent's number `name`, from its own info or else from the `shared` one.

    `outer` is the shape of a batched simulator's copies, which come first in its arrays.
    """
    found, common = {}, shared.get(name)
    if isinstance(common, np.ndarray) and common.shape == (*outer, len(agents)):
        common = list(np.moveaxis(common, -1, 0))
    if isinstance(common, list | tuple) and len(common) == len(agents):
        common = dict(zip(agents, common, strict=True))
    for agent in agents:
        own = infos.get(agent)
        value = common.get(agent) if isinstance(common, Mapping) else common
        if isinstance(own, Mapping):
            value = own.get(name, value)
        if value is not None:
            found[agent] = _numbers(name, agent, value, outer)
    return found


def _numbers(name: str, agent: Any, value: Any, outer: tuple[int, ...]) -> np.ndarray:
    try:
        if (numbers := np.asarray(value)).dtype.kind in "biuf":
            return np.broadcast_to(numbers.reshape(outer if numbers.ndim else ()), outer)
    except ValueError:
        pass
    raise InputError(f"run.infos names {name}, but for {agent} that is no number: {brief(value)}.")

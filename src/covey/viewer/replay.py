"""Plays one policy's episodes, and lays them out as the page reads them."""

import zlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np

from covey.data.record import Arrays
from covey.play.evaluate import Evaluator
from covey.play.record import Moment, by_episode, moments
from covey.play.render import frames_a_second, shrunk
from covey.play.stepper import Drawing, Policies
from covey.types import EnvSpec
from covey.viewer.names import names_for

LARGEST_SIDE, QUALITY = 640, 75
NEXT = "next_"
RECORDED = "observation", "action_mask", "acted", "action", "reward"
ADDED = "present", "discrete", "continuous", "bounded", "probabilities", "values"
UNSHOWN = "state", "position/", "terminated/", "truncated/"


def compressed(picture: np.ndarray) -> str:
    file = BytesIO()
    shrunk(picture, LARGEST_SIDE).save(file, "webp", quality=QUALITY, method=2)
    return b64encode(file.getvalue()).decode()


@dataclass
class Ending:
    """An episode's latest step."""

    seen: Arrays  # one row of what the agents saw after it
    metrics: dict[str, float]
    cut: bool


class Replay:
    """A record's arrays, with what the policies made of their choices, and any pictures."""

    def __init__(
        self,
        evaluator: Evaluator,
        policies: Policies,
        seed: int,
        sample: bool,
        drawn: bool,
        room: int,
        refusal: str,
    ) -> None:
        self._backend, self._spec = evaluator.backend, evaluator.backend.spec
        self._infos: list[str] = []
        self._endings: dict[int, Ending] = {}
        self._pictures = defaultdict[int, list[str]](list)
        self._places = defaultdict[int, list[dict]](list)
        steps = self._steps(moments(evaluator, policies, seed, sample, assess=True), drawn)
        self._arrays = by_episode(steps, evaluator.episodes, room, refusal)
        self._episodes, self._metadata = evaluator.episodes, self._backend.metadata()

    @property
    def size(self) -> int:
        """Of its numbers, in bytes."""
        return sum(x.nbytes for x in self._arrays.values())

    @property
    def frames(self) -> int:
        return len(self._arrays["step"]) + self._episodes

    @property
    def rate(self) -> float:
        return frames_a_second(self._metadata)

    def names(self, agents: Sequence[str]) -> list[dict]:
        groups = {agent: group for group in self._spec.groups for agent in group.agents}
        return [names_for(self._spec, groups[a], a, self._metadata) for a in agents]

    def episodes(self, agents: Sequence[str], pictures: dict[str, int]) -> Iterator[dict[str, Any]]:
        """Each picture is added to `pictures` once, and an episode has its number."""
        edges = self._arrays["episode"].searchsorted(range(self._episodes + 1))
        names = [*RECORDED, *ADDED, *(f"image_{i}" for i in range(len(self._spec.images)))]
        names += [f"infos/{name}" for name in self._infos]
        for number in range(self._episodes):
            ending = self._endings.get(number, Ending({}, {}, cut=True))
            own = {name: x[edges[number] : edges[number + 1]] for name, x in self._arrays.items()}
            own |= {name: np.concatenate([own[name], x]) for name, x in ending.seen.items()}
            places = [[each[agent] for agent in agents] for each in self._places[number] if each]
            yield {
                "steps": len(own["step"]),
                "cut": ending.cut,
                "metrics": ending.metrics,
                "returns": [own[f"reward/{agent}"].sum(dtype=float) for agent in agents],
                "pictures": [pictures.setdefault(x, len(pictures)) for x in self._pictures[number]],
                "places": _packed(np.array(places, np.float32)) if places else None,
                "agents": [_tables(own, names, agent) for agent in agents],
            }

    def _steps(self, played: Iterator[Moment], drawn: bool) -> Iterator[Arrays]:
        for now in played:
            if drawn:
                self._keep(now.episodes, self._backend.draw(now.state, now.copies))
            if not now.transition:
                continue
            self._infos = list(now.transition.after.infos or {})
            rows = now.rows(self._spec) | _choices(self._spec, now)
            rows = {k: x for k, x in rows.items() if not k.removeprefix(NEXT).startswith(UNSHOWN)}
            seen = {k.removeprefix(NEXT): rows.pop(k) for k in list(rows) if k.startswith(NEXT)}
            metrics, over = self._backend.metrics(now.state.frame.step), now.transition.after.last
            for row in np.flatnonzero(over | now.cut):
                own = {name: float(x[now.copies[row]]) for name, x in metrics.items()}
                self._endings[now.episodes[row]] = Ending(
                    {name: x[[row]] for name, x in seen.items()},
                    {name: x for name, x in sorted(own.items()) if np.isfinite(x)},
                    cut=not over[row],
                )
            yield rows

    def _keep(self, episodes: np.ndarray, drawings: Sequence[Drawing]) -> None:
        for episode, (picture, places) in zip(episodes, drawings, strict=True):
            pictures = self._pictures[episode]
            pictures += pictures[-1:] if picture is None else [compressed(picture)]
            self._places[episode].append(places)


def _choices(spec: EnvSpec, now: Moment) -> Arrays:
    """The rows that a record lacks, named as its rows are."""
    assert now.transition
    before, actions, after, assessed = now.transition
    rows: Arrays = {}
    for group, slot in spec.slots():
        (discrete, continuous), (_, sampled, values) = actions[group.name], assessed[group.name]
        tables = {
            "present": before.present[:, slot],
            "next_present": after.present[:, slot],
            "discrete": discrete,
            "continuous": continuous,
            "bounded": group.action.to_bounds(continuous),
            "probabilities": sampled,
            "values": values,
        }
        for row, agent in enumerate(group.agents):
            rows |= {f"{name}/{agent}": np.asarray(x[:, row]) for name, x in tables.items()}
    return rows


def _tables(arrays: Arrays, names: Sequence[str], agent: str) -> dict[str, dict]:
    """One agent's arrays, of those `names` that it has."""
    found = {name: arrays[f"{name}/{agent}"] for name in names if f"{name}/{agent}" in arrays}
    for name in "probabilities", "values":
        if np.isnan(found[name]).all():  # its policy has none
            del found[name]
    return {name: _packed(x) for name, x in found.items()}


def _packed(array: Any) -> dict[str, Any]:
    """An array in one of the types that tables.js reads, none of which rounds it."""
    kind = "uint8" if array.dtype == bool else array.dtype.name
    kind = kind if kind in ("uint8", "float32") else "float64"
    data = zlib.compress(array.astype(kind).tobytes(), level=1)
    return {"type": kind, "shape": array.shape, "data": b64encode(data).decode()}

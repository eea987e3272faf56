"""Turns a user's own logged episodes into a record."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from covey.data.record import Arrays, described, named, write_record
from covey.errors import InputError, brief, prefaced, unknown
from covey.spaces.agents import AgentCodec, finite_observations
from covey.spaces.batches import each_array
from covey.spaces.images import images_of
from covey.spaces.layout import make_spec
from covey.store.files import check_suffix, make_folder
from covey.store.folder import Place
from covey.types import EnvSpec

NEEDED = "observations", "actions", "rewards", "terminated"
OPTIONAL = "infos", "states"


def write_episodes(
    out: Place,
    episodes: Iterable[Mapping[str, Any]],
    observation_spaces: Mapping[str, Any],
    action_spaces: Mapping[str, Any],
    *,
    turn_based: bool = False,
) -> Path:
    """Write logged episodes as a .npz file for `--data`. The spaces are Gymnasium's, by agent.

    An episode of T steps is a dict. Its `actions` and `rewards` are lists of T dicts by agent.
    `observations` has T + 1, since the last step led somewhere. `terminated` is True if nothing
    could have followed, and False if time or the log ran out. `infos` (for action masks) and
    `states` are optional, and have T + 1 entries too.
    """
    check_suffix(path := Path(out).expanduser(), ".npz")
    if observation_spaces.keys() != action_spaces.keys():
        raise InputError("observation_spaces and action_spaces must name the same agents.")
    by_name = ({str(a): x for a, x in each.items()} for each in (observation_spaces, action_spaces))
    spec, columns, longest = make_spec(*by_name), defaultdict(list), 0
    images = tuple(image for group in spec.groups for image in images_of(group))
    spec = replace(spec, images=images, turn_based=turn_based)
    for number, episode in enumerate(episodes):
        with prefaced(f"In episode {number}:"):
            episode = _given(episode)
            steps = _length(episode)
            if not number and "states" in episode:
                spec = replace(spec, state_size=np.size(episode["states"][0]))
            rows = {"episode": np.full(steps, number), "step": np.arange(steps)}
            for name, x in (rows | _rows(spec, episode, steps)).items():
                columns[name].append(x)
        longest = max(longest, steps)
    if not longest:
        raise InputError("There are no episodes to write.")
    arrays = {name: np.concatenate(columns.pop(name)) for name in list(columns)}
    make_folder(path.parent)
    write_record(path, described(replace(spec, max_steps=longest)) | arrays)
    return path


def _given(episode: Any) -> dict[str, Any]:
    if not isinstance(episode, Mapping) or set(NEEDED) - episode.keys():
        raise InputError(f"it must be a dict with the keys {', '.join(NEEDED)}.")
    for key in episode.keys() - {*NEEDED, *OPTIONAL}:
        raise unknown("key", str(key), NEEDED + OPTIONAL)
    return {key: x for key, x in episode.items() if key in NEEDED or x is not None}


def _length(episode: Mapping[str, Any]) -> int:
    if not isinstance(episode["terminated"], bool | np.bool_):
        raise InputError(f"terminated must be True or False, not {brief(episode['terminated'])}.")
    lists = {key: x for key, x in episode.items() if key != "terminated"}
    for key, x in lists.items():
        if not isinstance(x, Sized):
            raise InputError(f"{key} must be a list with an entry for each step, not {brief(x)}.")
    if not (steps := len(episode["actions"])):
        raise InputError("it has no actions.")
    for key, x in lists.items():
        needed = steps if key in ("actions", "rewards") else steps + 1
        if len(x) != needed:
            raise InputError(f"{key} has {len(x)} entries, and {steps} actions need {needed}.")
    return steps


def _rows(spec: EnvSpec, episode: Mapping[str, Any], steps: int) -> Arrays:
    codec = AgentCodec(spec)
    step: Any = codec.blank_step(steps + 1)
    actions = codec.blank_actions(steps)
    for t in range(steps + 1):
        with prefaced(f"at step {t}:"):
            try:
                _write_row(codec, step, actions, episode, t)
            except (ValueError, TypeError, AttributeError) as error:
                raise InputError(
                    f"its entries must be dicts by agent, of numbers: {error}."
                ) from None
    # An agent that will act again, or be shown the end, waits.
    step.waiting[:-1] = ~step.acting[:-1] & (step.present[::-1].cumsum(0)[:0:-1] > 0)
    for what, finite in [
        ("an observation", finite_observations(step, spec)),
        ("a reward", np.roll(np.isfinite(step.reward), -1, 0)),
        ("the state", np.isfinite(step.state)),
    ]:
        for t, _ in np.argwhere(~finite)[:1]:
            raise InputError(f"at step {t}: {what} is NaN or infinite.")
    before, after = (each_array(itemgetter(x), step) for x in (slice(-1), slice(1, None)))
    return named(spec, before, actions, after, cut=False)


def _write_row(
    codec: AgentCodec, step: Any, actions: Any, episode: Mapping[str, Any], t: int
) -> None:
    seen, infos = episode["observations"][t], episode["infos"][t] if "infos" in episode else {}
    is_final = t == len(episode["actions"])
    agents = episode["actions"][t] if not is_final else () if episode["terminated"] else seen
    if ("states" in episode) != bool(codec.spec.state_size):
        raise InputError("either every episode has states, or none.")
    if codec.spec.state_size:
        step.state[t] = np.reshape(episode["states"][t], codec.spec.state_size)
    for agent in agents:
        if agent not in seen:
            raise InputError(f"{agent} acts, but has no observation.")
        codec.write_observation(step, t, agent, seen[agent], infos.get(agent) or {})
    if is_final:
        if not (episode["terminated"] or seen):
            raise InputError(
                "the episode hasn't terminated, so it needs a last observation. If the log has "
                "none, leave out its last step."
            )
        return
    if not agents:
        raise InputError("no agent acts.")
    for agent, action in episode["actions"][t].items():
        (group, row, column), own = codec.place(agent), codec.action_codec(agent)
        discrete, continuous, outside = own.from_flat(own.flattened(action)[None])
        heads = group.action.by_head(step.masks[group.name][t, row]) if group.action.heads else []
        if outside.any() or not all(x[i] for x, i in zip(heads, discrete[0], strict=True)):
            why = f"outside {own.space}" if outside.any() else "barred by its action mask"
            raise InputError(f"the action of {agent}, {brief(action)}, is {why}.")
        actions[group.name].discrete[t, row] = discrete[0]
        actions[group.name].continuous[t, row] = group.action.from_bounds(continuous[0])
        step.acting[t, column] = True
    for agent, reward in episode["rewards"][t].items():
        step.reward[t + 1, codec.place(agent).column] = reward

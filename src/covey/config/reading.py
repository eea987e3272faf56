"""How a run reads its environment: which images, state, positions and origins go in its spec."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from covey.config.file import Config
from covey.errors import InputError
from covey.learners.algorithms import find_algorithm, is_algorithm
from covey.learners.parts import is_built_in
from covey.learners.settings import LearnerSettings, is_central
from covey.learners.teams import Teams
from covey.settings.text import Table
from covey.spaces.images import at_most
from covey.types import EnvSpec

LARGEST_STATE = 20_000  # numbers. One that is larger is a picture, which an MLP can't learn from.


def may_read_state(asked: Config) -> bool:
    """Told before the environment is opened, so that `state()` is never called needlessly."""
    if any(own.get("use_state") for own in asked.team.values()):
        return True
    for who in filter(is_algorithm, {asked.algorithm, *asked.teams.values()}):
        kind = find_algorithm(who).settings
        if not issubclass(kind, LearnerSettings) or (
            is_central(kind) and asked.algo.get("use_state") is not False
        ):
            return True
    return False


def reading_defaults(teams: Teams, earlier: Sequence[EnvSpec], from_format_1: bool) -> Table:
    """The `algo.*` settings that suit this run. `earlier` are the specs of runs that it reuses."""
    spec, defaults = teams.spec, dict[str, Any]()
    if spec.state_size > LARGEST_STATE:
        defaults["use_state"] = False
    if spec.images and earlier and earlier[0].images:
        defaults["image_size"] = max(max(i.height, i.width) for i in earlier[0].images)
    elif spec.images and (earlier or from_format_1 or any(map(_expects_flat, _settings(teams)))):
        defaults["encoder"] = "flat"
    return defaults


def as_read(teams: Teams, earlier: Sequence[EnvSpec], compiled: bool) -> EnvSpec:
    spec, everyones = teams.spec, _settings(teams)
    ours = [each for each in everyones if isinstance(each, LearnerSettings)]
    foreign = len(ours) < len(everyones)  # a user's learner may read anything, as it comes
    manners = {(each.encoder, each.image_size) for each in ours}
    if spec.images and len(manners) > 1:
        raise InputError(
            "All teams see one rollout, so they share algo.encoder and algo.image_size."
        )
    encoder, size = manners.pop() if manners and not foreign else ("flat", 0)
    images = tuple(at_most(image, size) for image in spec.images) if encoder == "conv" else ()
    if images and any(getattr(each, "infer_policies", False) for each in ours):
        raise InputError("algo.infer_policies needs algo.encoder=flat where agents see images.")
    if compiled:  # what isn't read there costs nothing
        return replace(spec, images=images)
    shifts = all(each.normalise_observations and not each.position_slice[1] for each in ours)
    placed = foreign or earlier or any(each.uses_positions for each in ours)
    return replace(
        spec,
        images=images,
        state_size=spec.state_size if foreign or any(each.reads_state for each in ours) else 0,
        position_size=spec.position_size if placed else 0,
        origins=earlier[0].origins if earlier else spec.origins if shifts and not foreign else (),
    )


def _settings(teams: Teams) -> list[Any]:
    return [learner.settings for learner in teams.learning]


def _expects_flat(settings: Any) -> bool:
    """A user's own learner or network may cut the pixels out of the flat observation itself."""
    return (
        not isinstance(settings, LearnerSettings)
        or not is_built_in("network", settings.network)
        or bool(settings.position_slice[1] or getattr(settings, "infer_policies", False))
    )

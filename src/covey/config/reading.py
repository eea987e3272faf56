"""How a run reads its environment: which images, state, positions and origins go in its spec."""

from collections.abc import Sequence
from dataclasses import replace

from covey.config.file import Config
from covey.errors import InputError
from covey.learners.algorithms import find_algorithm, is_algorithm
from covey.learners.settings import LearnerSettings, is_central
from covey.learners.teams import Teams
from covey.settings.text import Table
from covey.spaces.images import at_most
from covey.types import EnvSpec

LARGEST_STATE = 20_000  # numbers. One that is larger is a picture, which an MLP can't learn from.


def may_read_state(asked: Config) -> bool:
    """Whether any team may read the state. If none may, `state()` is never called."""
    if any(own.get("use_state") for own in asked.team.values()):
        return True
    for who in filter(is_algorithm, {asked.algorithm, *asked.teams.values()}):
        kind = find_algorithm(who).settings
        if not issubclass(kind, LearnerSettings) or (
            is_central(kind) and asked.algo.get("use_state") is not False
        ):
            return True
    return False


def reading_defaults(spec: EnvSpec, earlier: Sequence[EnvSpec]) -> Table:
    """Returns the `algo.*` defaults for these observations. `earlier` are reused runs' specs."""
    defaults: Table = {"use_state": False} if spec.state_size > LARGEST_STATE else {}
    if spec.images and earlier and earlier[0].images:
        defaults["image_size"] = max(max(i.height, i.width) for i in earlier[0].images)
    elif spec.images and earlier:
        defaults["encoder"] = "flat"
    return defaults


def as_read(teams: Teams, earlier: Sequence[EnvSpec], compiled: bool) -> EnvSpec:
    """Returns the spec without what no learner reads, and with its images at their stored size."""
    spec, reads_all = teams.spec, teams.any_from_scratch  # such a learner may read anything
    settings = [x.settings for x in teams.learning if isinstance(x.settings, LearnerSettings)]
    encoders = {(each.encoder, each.image_size) for each in settings}
    if spec.images and len(encoders) > 1:
        raise InputError(
            "All teams see one rollout, so they share algo.encoder and algo.image_size."
        )
    encoder, size = encoders.pop() if encoders and not reads_all else ("flat", 0)
    images = tuple(at_most(image, size) for image in spec.images) if encoder == "conv" else ()
    if images and any(getattr(each, "infer_policies", False) for each in settings):
        raise InputError("algo.infer_policies needs algo.encoder=flat where agents see images.")
    if compiled:  # what isn't read there costs nothing
        return replace(spec, images=images)
    reads_places = any(each.position_slice[1] or each.nearest for each in settings)
    shifts = all(each.normalise_observations for each in settings) and not reads_places
    placed = reads_all or earlier or any(x.uses_positions or x.critic_hears for x in settings)
    reads_state = reads_all or any(each.reads_state for each in settings)
    origins = spec.origins if shifts and not reads_all else ()
    return replace(
        spec,
        images=images,
        state_size=spec.state_size if reads_state else 0,
        position_size=spec.position_size if placed else 0,
        origins=earlier[0].origins if earlier else origins,
    )

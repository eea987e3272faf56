"""Opens the policies, sees that their episodes fit in a page, and makes it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from covey.envs.source import Environment
from covey.errors import InputError, Interrupted
from covey.play import render
from covey.play.opening import Dotted, Opened, Show, is_run, open_beside, open_for_play
from covey.store.files import check_suffix, make_folder, write_bytes
from covey.store.folder import Place
from covey.system.compiler import single_precision
from covey.system.sources import pinning
from covey.viewer.page import Page, make_page
from covey.viewer.replay import Replay, compressed

EPISODES, MOST_POLICIES = 10, 8
LARGEST = 200_000_000  # bytes of numbers and pictures, before the numbers are compressed
TOO_LARGE = (
    f"These episodes would make a page of over {LARGEST // 10**6} MB, which a browser may not "
    "open. Lower --episodes, or make the episodes shorter"
)


@single_precision()
@pinning()
def view(
    policies: Sequence[str],
    env: Environment | None,
    settings: Dotted | None,
    asked: Show,
    sample: bool,
    pictures: bool,
    out: Place | None,
    own_env: Environment | None = None,
) -> Page:
    if len(policies) > MOST_POLICIES:
        raise InputError(f"A page has room for {MOST_POLICIES} policies side by side. Name fewer.")
    if path := Path(out).expanduser() if out else None:
        check_suffix(path, ".html")
        make_folder(path.parent)
    first = next(filter(is_run, policies), policies[0])
    stage = open_for_play(first, env, settings, own_env)
    opened = [stage if name == first else open_beside(stage, name) for name in policies]

    def play(each: Opened, drawn: bool) -> Replay:
        with (each.drawn() if drawn else each).evaluator(asked.episodes) as evaluator:
            room, own = LARGEST // len(opened), each.policy.policies
            return Replay(evaluator, own, asked.seed, sample, drawn, room, f"{TOO_LARGE}.")

    # Drawing is the slow part, so the episodes are first played without it, to count their steps.
    replays = [play(each, drawn=False) for each in opened]
    picture = 0
    if pictures and stage.source.can_render:
        with _doing_without_pictures():
            picture = _picture_size(stage, asked.seed)
    if sum(replay.size + replay.frames * picture for replay in replays) > LARGEST:
        raise InputError(f"{TOO_LARGE}, or add --no-pictures.")
    if picture:
        with _doing_without_pictures():
            replays = [play(each, drawn=True) for each in opened]
    labels = [name.removesuffix("()") for name in policies]
    page = make_page(stage.source, list(zip(labels, replays, strict=True)), sample)
    if path:
        write_bytes(path, page.html.encode())
    return page


def _picture_size(stage: Opened, seed: int) -> int:
    """The bytes that an episode's first picture takes."""
    with stage.drawn().evaluator(1) as evaluator:
        pictures, _ = render.film(evaluator, stage.policy.policies, seed, sample=False)
        return len(compressed(next(pictures)))


@contextmanager
def _doing_without_pictures() -> Iterator[None]:
    """Turn a failure into a warning. The episodes have been played once, so it is the drawing's."""
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        warnings.warn(f"The page has no pictures, since drawing failed: {error}", stacklevel=1)

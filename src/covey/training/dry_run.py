"""Traces one update with a user's classes, so that their faults show before a run is written."""

import traceback
from pathlib import Path

import jax

import covey
from covey.errors import CoveyError, InputError
from covey.training.trainer import Trainer

_LIBRARIES = (
    Path(covey.__file__).parent,
    Path(jax.__file__).parents[1],
    Path(traceback.__file__).parent,
)
_TWICE = "forward-mode autodiff", "cannot be differentiated"


def dry_run(trainer: Trainer) -> None:
    if not trainer.plan.teams.users_classes:
        return
    try:
        trainer.trace()
    except CoveyError:
        raise
    except Exception as error:
        raise InputError(_blame(error)) from error


def _blame(error: Exception) -> str:
    """Describes the error, with the last line of the user's code that led to it."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_file()
        and not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
    ]
    where = "Training with your code failed"
    if frames:
        where = f"{frames[-1].filename}, line {frames[-1].lineno}, in {frames[-1].name}"
    reason = " ".join(str(error).partition("\n\n")[0].split())
    cure = ""
    if any(words in reason for words in _TWICE):
        cure = " covey's kernels have only first, reverse derivatives. Set run.kernels=xla."
    return f"{where}: {type(error).__name__}: {reason}{cure}"

"""`covey tune`: a search for settings, whose best are confirmed on fresh seeds."""

from importlib.util import find_spec

from covey.errors import InputError


def check_optuna() -> None:
    if not find_spec("optuna"):
        raise InputError("Tuning needs covey's tune extra: pip install '.[tune]'.")

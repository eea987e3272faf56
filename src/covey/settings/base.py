"""Frozen settings that refuse unknown keys, with errors in plain words."""

import reprlib
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from covey.errors import InputError, unknown
from covey.settings.text import check_depth

_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_LARGEST_COUNT = 10**15
MOST_STEPS = 2**31 - 1  # compiled programs count them in 32 bits
LARGEST_WEIGHT = 1e30  # float32 holds it
_PLAINER = {"missing": "must be given", "extra_forbidden": "there is no such setting"}
_SHORT = reprlib.Repr()
_SHORT.maxstring = 80


def parse_count(value: Any) -> int:
    """Reads a whole number, written as 2000000, 2e6, 2M or 500k."""
    text = str(value).strip().lower()
    scale = _SUFFIXES.get(text[-1:], 1)
    with suppress(ArithmeticError):  # it is no number
        number = Decimal(text[:-1] if scale > 1 else text)
        if abs(number) <= _LARGEST_COUNT // scale and number * scale % 1 == 0:
            return int(number * scale)
    raise ValueError("should be a whole number up to 1e15, such as 2000000, 2e6, 2M or 500k")


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Whole = Annotated[int, BeforeValidator(parse_count), Field(ge=0)]
Count = Annotated[int, BeforeValidator(parse_count), Field(ge=1)]
Steps = Annotated[Count, Field(le=MOST_STEPS)]
Seed = Annotated[Whole, Field(lt=2**32)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
NonNegative = Annotated[Number, Field(ge=0)]
Positive = Annotated[NonNegative, Field(gt=0)]
Weight = Annotated[NonNegative, Field(le=LARGEST_WEIGHT)]
Rate = Annotated[Weight, Field(gt=0)]
Fraction = Annotated[NonNegative, Field(le=1)]
PositiveFraction = Annotated[Fraction, Field(gt=0)]


class Settings(BaseModel):
    """A table of settings. A field's docstring is the meaning that `covey list` shows."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,  # a run uses few of the classes
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Check `values`. `prefix` is how the user spells this table, such as `algo.`."""
        for key in values:
            if key not in cls.model_fields:
                raise unknown("setting", key, cls.model_fields, prefix)
        check_depth(values, prefix.rstrip("."))
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(_describe(error.errors()[0], values, prefix)) from None


def _describe(problem: Mapping[str, Any], values: Mapping[str, Any], prefix: str) -> str:
    """Puts one of pydantic's errors in the user's terms."""
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not problem["loc"]:  # it concerns the whole table, which may itself be one setting
        table = prefix.rstrip(".")
        return f"{table}: {reason}" if "." in table else reason
    key, given = _locate(values, problem["loc"], problem["type"] == "missing")
    reason = _PLAINER.get(problem["type"], reason[0].lower() + reason[1:])
    if (most := problem.get("ctx", {}).get("le", 0)) > 1:
        reason = f"should be less than or equal to {most:,}. Lower {prefix}{key}"
    return f"{prefix}{key}{given}: {reason}."


def _locate(value: Any, path: tuple[int | str, ...], missing: bool) -> tuple[str, str]:
    """Returns the dotted key that pydantic's path leads to, and " = value" if there is one."""
    keys = []
    for part in path:
        if isinstance(value, Mapping) and (missing or part in value):
            keys.append(str(part))
            if part not in value:
                return ".".join(keys), ""
            value = value[part]
        elif isinstance(part, int) and isinstance(value, list) and _are_tables(value[part:]):
            keys.append(str(part))
            value = value[part]
    if not keys:
        return ".".join(map(str, path)), ""
    return ".".join(keys), f" = {_SHORT.repr(value)}"


def _are_tables(values: list) -> bool:
    return bool(values) and isinstance(values[0], Mapping)

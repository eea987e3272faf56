"""A range of numbers to draw from, as users write it: {low = 1, high = 5}."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from covey.settings.base import Settings

WIDEST_RANGE = 1e30


class Range(Settings):
    """A range to draw from. It gives whole numbers if both its ends are whole."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low below high, and above 0 if log = true.")
        if max(abs(self.low), abs(self.high)) > WIDEST_RANGE:
            raise ValueError(f"a range's ends should be within {WIDEST_RANGE:g} of 0.")
        return self

    def draw(self, random: np.random.Generator) -> float:
        ends = np.array([self.low, self.high], float)
        x = np.exp(random.uniform(*np.log(ends))) if self.log else random.uniform(*ends)
        if isinstance(self.low, int) and isinstance(self.high, int):
            return round(x)
        return float(np.clip(float(f"{x:.4g}"), *ends))


def is_range(table: Mapping[str, Any]) -> bool:
    return "low" in table or "high" in table

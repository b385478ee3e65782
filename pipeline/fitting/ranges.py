"""The values that a search may give one setting."""

import math
from dataclasses import dataclass
from typing import Any

Values = dict[str, Any]  # of one trial, by setting


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = True
    whole: bool = False
    extends: bool = False  # a range of ours is a guess; the user's is a limit

    def at(self, place: float) -> float:
        """0 is the low end and 1 the high."""
        low, high = self.low, self.high
        value = low * (high / low) ** place if self.log else low + (high - low) * place
        return round(value) if self.whole else float(f"{value:.6g}")

    def place(self, value: float) -> float:
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Choice:
    options: tuple[Any, ...]

    def at(self, place: float) -> Any:
        return self.options[int(place * len(self.options))]

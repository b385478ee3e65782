"""Successive halving: at each rung, only the best share of the trials so far go on."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Halving:
    rungs: tuple[int, ...]  # epochs
    keep: float = 0.5
    earlier: dict[int, list[float]] = field(default_factory=dict)  # past waves' scores, by rung

    def survivors(self, rung: int, scores: list[float]) -> list[bool]:
        """Ties go to the earlier trial, so that a plateau is thinned too."""
        past = self.earlier.get(rung, [])
        everyone = [*past, *scores]
        ranked = sorted(range(len(everyone)), key=everyone.__getitem__)
        kept = set(ranked[: max(1, math.floor(self.keep * len(everyone) + 0.5))])
        return [len(past) + place in kept for place in range(len(scores))]

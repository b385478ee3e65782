"""The values that a search may try, and where it looks first and next."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Values = dict[str, Any]

REACH = 0.5  # how far past an edge one wave goes, in lengths of the range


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
    options: tuple[str, ...]

    def at(self, place: float) -> str:
        return self.options[int(place * len(self.options))]


# In order: a range may depend on the values before it, as the rate's does on the optimizer.
Space = Mapping[str, Callable[[Values], Range | Choice]]


def spread(space: Space, count: int, seed: int) -> list[Values]:
    """A Latin hypercube: each setting gets one value from each of `count` equal parts."""
    rng = np.random.default_rng(seed)
    places = {name: (rng.permutation(count) + 0.5) / count for name in space}
    points: list[Values] = [{} for _ in range(count)]
    for number, values in enumerate(points):
        for name, domain in space.items():
            values[name] = domain(values).at(float(places[name][number]))
    return points


def beyond_edges(space: Space, tried: list[Values], best: Values | None, most: int) -> list[Values]:
    """Points further out, where nothing past the best was tried or every trial diverged."""
    anchor = best or tried[0]
    edges = []
    for name, domain in space.items():
        own = domain(anchor)
        if isinstance(own, Range) and own.extends:
            places = _tried_places(space, name, tried)
            at = own.place(anchor[name])
            if best is None and name == "lr":
                edges.append((name, own, min(places), -4 * REACH))
            elif best is not None and at >= max(*places, 0.75):
                edges.append((name, own, at, REACH))
            elif best is not None and at <= min(*places, 0.25):
                edges.append((name, own, at, -REACH))
    each = math.ceil(most / max(len(edges), 1))
    points = [
        anchor | {name: own.at(at + reach * step / each)}
        for step in range(1, each + 1)
        for name, own, at, reach in edges
    ]
    return points[:most]


def reaching(
    domain: Range | Choice, space: Space, name: str, tried: list[Values]
) -> Range | Choice:
    """A range of ours, grown to take in every place that was tried."""
    if not (isinstance(domain, Range) and domain.extends and tried):
        return domain
    places = _tried_places(space, name, tried)
    low, high = domain.at(min(places)), domain.at(max(places))
    return replace(domain, low=min(domain.low, low), high=max(domain.high, high))


def _tried_places(space: Space, name: str, tried: list[Values]) -> list[float]:
    domains = [(space[name](values), values[name]) for values in tried]
    return [domain.place(value) for domain, value in domains if isinstance(domain, Range)]

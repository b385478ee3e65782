"""The values that a search may try, and where it looks first and next."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pipeline.fitting.ranges import Choice, Range, Values

REACH = 0.5  # how far past an edge one wave goes, in lengths of the range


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

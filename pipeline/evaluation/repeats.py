"""Whether one variant is better than another, or only luckier with its seeds or its rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.evaluation.comparison import CLEAR

CONFIDENCE = 0.95
Numbers = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float  # NaN for a single value


@dataclass(frozen=True)
class Difference:
    """By how much a variant's error is above the best's, over the seeds that both finished."""

    spread: Spread
    is_within_noise: bool


def spread_of(values: Numbers) -> Spread:
    deviation = np.std(values, ddof=1) if len(values) > 1 else math.nan
    return Spread(float(np.mean(values)), float(deviation))


def paired_difference(errors: Numbers, best: Numbers, errors_of_rows: Numbers) -> Difference:
    """Each has a value a seed. A real difference is beyond the noise of both seeds and rows.

    The seeds get a paired t test, of relative differences, since a larger error also varies more.
    All seeds are scored on the same rows, so more of them cannot reduce `errors_of_rows`: the
    standard error of each difference over those rows.
    """
    from scipy.special import stdtrit  # the quantile of Student's t

    differences = np.subtract(errors, best)
    relative, count = spread_of(differences / (np.add(errors, best) + 1e-300)), len(differences)
    of_seeds = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * relative.deviation / math.sqrt(count)
    of_rows = CLEAR * np.mean(errors_of_rows)
    is_real = abs(relative.mean) > of_seeds and abs(differences.mean()) > of_rows
    return Difference(spread_of(differences), not is_real)

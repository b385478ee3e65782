"""Whether a correction lowers the RMSE at the cost of most rows."""

import numpy as np

MANY_ZEROS = 0.2  # share of the labels
MOST_BANDS, FEWEST_IN_BAND = 10, 10
WORSE_BAND = 1.1  # times its RMSE


def harms_most(
    actual: np.ndarray,
    errors: np.ndarray,
    old_errors: np.ndarray,
    weights: np.ndarray,
    is_multiplicative: bool,
    margin: float = 0,
) -> bool:
    """A row is harmed if its error grows by more than `margin` times the old median error.

    Most counts and amounts lie below their mean, so row by row a prediction of 0 would beat the
    truth. Such labels are judged in bands of rows with like predictions.
    """
    if not is_multiplicative and np.mean(actual == 0) < MANY_ZEROS:
        growth = np.abs(errors) - np.abs(old_errors)
        harmed = growth > margin * np.median(np.abs(old_errors))
        return bool(np.average(harmed, weights=weights) > 0.5)
    order = np.argsort(actual - (errors + old_errors) / 2)
    bands = np.array_split(order, np.clip(len(order) // FEWEST_IN_BAND, 1, MOST_BANDS))
    excess = weights * (errors**2 - (WORSE_BAND * old_errors) ** 2)
    harmed_weight = sum(weights[band].sum() for band in bands if excess[band].sum() > 0)
    return bool(harmed_weight > weights.sum() / 2)

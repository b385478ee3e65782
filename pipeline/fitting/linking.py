"""Whether the inputs add to the target or multiply it, judged on validation rows."""

import math
from dataclasses import replace

import numpy as np

from pipeline.engine.skew import skewness
from pipeline.engine.workers import LocalWorkers
from pipeline.errors import DivergedError
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.resolving import resolve
from pipeline.fitting.training import train_model
from pipeline.settings import Settings
from pipeline.tables.split import Fold, sample

PILOT_SHARE = 0.25  # of the epochs that a default model takes on so many rows
MOST_ROWS = 16_000  # that a pilot trains on, and that it is judged on
FEWEST_JUDGED = 30
LEAST_SKEWNESS = 0.7  # a product with less varies by under a quarter, and is all but a sum
CLEAR_WIN = 2.0  # standard errors
# Of the additive pilot's squared errors. Short training flatters the log link's better start.
MOST_RELATIVE_ERROR, MOST_ERROR = 0.85, 0.95
# An additive pilot that leaves so little of the variance is held back by its length, not by noise.
NEARLY_EXACT, MOST_ERROR_IF_EXACT = 0.005, 0.25
# Where it leaves so much of a long tail's, noise hides any large gain, and a certain one will do.
NOISY, CLEAR_WIN_IF_NOISY = 0.35, 3.0
# Where it leaves so little, it may yet overtake: at full length, the log link must still keep up.
QUIET, MOST_ERROR_AT_FULL_LENGTH = 0.1, 1.1


def with_better_link(kind: Kind, settings: Settings, prepared: Prepared) -> Prepared:
    """Trains a short pilot with each link. The log link must win clearly, as it errs more wildly.

    The trends alone would be cheaper to compare, but often favour a log link that the layers
    then do better without.
    """
    scale, split = prepared.dataset.target_scale, prepared.split
    # A tolerance is in the units of the squared error.
    is_plain = settings.loss == "mse" and settings.tolerance is None and not scale.log
    is_free = kind.chooses_link and is_plain and settings.scale_target and settings.bias
    # The final members' own rows, so that those members find their trends already fitted.
    folds = kind.member_folds(prepared, split.folds)[: kind.folds_per_trial(prepared)]
    judged = sum(len(fold.validation) for fold in folds)
    labels = prepared.target[split.rows]
    leans_right = labels.mean() > np.median(labels) and skewness(labels) > LEAST_SKEWNESS
    is_likely = leans_right and (settings.work.pilots or prepared.has_long_tail)
    if not (is_free and scale.non_negative and is_likely and judged >= FEWEST_JUDGED):
        return prepared
    multiplied = prepared.with_log_link()
    few = [Fold(*(sample(rows, MOST_ROWS) for rows in fold)) for fold in folds]

    def pilots(share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, by_sum = _pilot(kind, settings, prepared, few, share)
        return rows, by_sum, _pilot(kind, settings, multiplied, few, share)[1]

    try:
        wins = _product_wins(prepared, *(short := pilots(PILOT_SHARE)))
        if wins and _squared_errors(prepared, *short)[0].sum() < QUIET:
            of_sum, of_product = _squared_errors(prepared, *pilots(1.0)).sum(1)
            wins = of_product < MOST_ERROR_AT_FULL_LENGTH * of_sum
    except DivergedError:
        return prepared
    return multiplied if wins else prepared


def _squared_errors(prepared: Prepared, rows: np.ndarray, *predictions: np.ndarray) -> np.ndarray:
    """(pilot, row), weighted. A pilot's add up to the share of the variance that it leaves."""
    actual, weights = prepared.target[rows], prepared.weights[rows]
    variation = weights @ (actual - np.average(actual, weights=weights)) ** 2
    return weights * (np.stack(predictions) - actual) ** 2 / (variation + 1e-300)


def _product_wins(
    prepared: Prepared, rows: np.ndarray, by_sum: np.ndarray, by_product: np.ndarray
) -> bool:
    mean = np.average(prepared.target[rows], weights=prepared.weights[rows])
    errors = _squared_errors(prepared, rows, by_sum, by_product)
    unexplained = errors[0].sum()
    # A few large rows decide the squared error. Divided by the rows' size, it lets all have a say.
    size = (by_sum + by_product) / 2 + 0.1 * mean + 1e-100
    gains, relative = errors[0] - errors[1], errors / size
    if prepared.has_long_tail and unexplained > NOISY:
        return (
            _in_standard_errors(gains / size**2) > CLEAR_WIN_IF_NOISY
            and _in_standard_errors(gains) > -CLEAR_WIN
        )
    most = MOST_ERROR if unexplained > NEARLY_EXACT else MOST_ERROR_IF_EXACT
    return bool(
        _in_standard_errors(gains / size) > CLEAR_WIN
        and relative[1].sum() < MOST_RELATIVE_ERROR * relative[0].sum()
        and errors[1].sum() < most * errors[0].sum()
    )


def _pilot(
    kind: Kind, settings: Settings, prepared: Prepared, folds: list[Fold], share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The validation rows and their predictions. With default settings, all stages agree."""
    small = prepared.on_folds(folds)
    plain = Settings(seed=settings.seed, effort=settings.effort)
    epochs = math.ceil(share * resolve(kind, plain, small, {}).epochs)
    short = replace(plain, epochs=min(epochs, settings.epochs or epochs))
    trained = train_model(kind, short, small, {}, LocalWorkers(small.dataset, "cpu"))
    return trained.held_out, trained.held_out_prediction


def _in_standard_errors(gains: np.ndarray) -> float:
    return float(gains.sum() / (np.sqrt(gains @ gains) + 1e-300))

"""The mean residual, taken in the right place: fits one form of correction to some rows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.serving.correction import Correction, Uncertainty
from pipeline.serving.encoding import Column

# Which of `Correction.terms` each form fits, beside those of its column.
FITTED_TERMS = {"offset": [0], "factor": [1], "line": [0, 1]}
TINY = 1e-7
MOST_SHRINKAGE = 20  # in rows: levels are never taken to be exactly alike
CLEAR = 7  # n·log of the ratio of two mean squared errors; an offset of 3 standard errors has this


class Residuals(NamedTuple):
    """Labelled rows, and the uncorrected predictions for them."""

    actual: np.ndarray
    prediction: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "Residuals":
        return Residuals(*(each[rows] for each in self))


@dataclass(frozen=True, eq=False)
class Form:
    name: str  # offset, factor or line
    by: Column | None = None  # a category whose levels differ, or a quantity that it drifts with
    features: np.ndarray | None = None  # (row, feature): that column, encoded

    @property
    def has_levels(self) -> bool:
        return self.by is not None and self.by["kind"] == "category"

    def take(self, rows: np.ndarray) -> "Form":
        return self if self.features is None else Form(self.name, self.by, self.features[rows])


@dataclass(frozen=True)
class Bias:
    form: Form
    correction: Correction
    uncertainty: Uncertainty
    is_measured: bool  # else the rows are too few to show the noise, and it is taken as 0
    errors: np.ndarray  # each row's, as corrected by the other rows alone; NaN from too few
    standard_errors: np.ndarray  # of those corrections

    @property
    def standard_error(self) -> float:
        """Of the factor or else the offset, at the centre; NaN from too few rows."""
        term = FITTED_TERMS[self.form.name][0]
        variance = self.uncertainty.covariance[term][term]
        return math.sqrt(variance) if self.is_measured else math.nan


def fit_bias(rows: Residuals, form: Form, non_negative: bool = False) -> Bias:
    """Weighted least squares on the residuals, with levels shrunk toward their pooled mean.

    A factor takes the variance to grow with the prediction, which makes it the ratio of the sums.
    """
    actual, prediction, weights = rows
    weights = weights * effective_rows(weights) / weights.sum()
    relative = form.name == "factor"
    features = np.empty((len(actual), 0)) if form.features is None else form.features
    centre = float(np.average(prediction, weights=weights)) if form.name == "line" else 0.0
    terms = Correction(by_is_relative=relative).terms(prediction, features, centre)
    fitted = [*FITTED_TERMS[form.name], *range(2, terms.shape[1])]
    size = np.abs(prediction) if relative and prediction.any() else np.ones(len(actual))
    size = np.maximum(size / np.average(size, weights=weights), TINY)
    regression = _Regression(terms[:, fitted], actual - prediction, weights / size)

    ridge = np.zeros(len(fitted))
    if form.has_levels:
        ridge[-features.shape[1] :] = regression.shrinkage(features.shape[1])
    coefficients, inverse, leverage = regression.solve(ridge)
    residual = regression.y - regression.x @ coefficients
    freedom = len(actual) - leverage.sum()
    variance = weights @ residual**2 / weights.sum() * len(actual) / _or_nan(freedom, 1e-3)
    assumed = np.nan_to_num(variance)

    everything, covariance = np.zeros(terms.shape[1]), np.zeros((terms.shape[1],) * 2)
    everything[fitted], covariance[np.ix_(fitted, fitted)] = coefficients, assumed * inverse
    offset, slope, *by = everything.tolist()
    # Few levels show their variance only roughly: this is about Student's t² over the normal's.
    doubt = 1 + 2.5 / max(features.any(0).sum() - 1, 1)
    new_level = float(doubt * assumed / ridge[-1]) if form.has_levels else 0.0
    others = _or_nan(1 - leverage, TINY / 1e3)  # the share of a row's fit that other rows give
    errors = residual / others
    return Bias(
        form,
        Correction(1 + slope, offset - slope * centre, by, relative, non_negative),
        Uncertainty(centre, covariance.tolist(), new_level),
        bool(np.isfinite(variance)),
        np.minimum(errors, actual) if non_negative else errors,
        np.sqrt(assumed * leverage / others / regression.precision),
    )


def effective_rows(weights: np.ndarray) -> float:
    """Kish's: how many rows of equal weight would give as precise a mean."""
    return float(weights.sum() ** 2 / (weights @ weights))


def clearly_lower(errors: np.ndarray, old_errors: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the squared error is lower beyond chance."""
    rows = effective_rows(weights)
    return bool(weights @ errors**2 < weights @ old_errors**2 * math.exp(-CLEAR / rows))


class _Regression:
    """Of y (row,) on x (row, term), where a row's variance is inverse to its precision."""

    def __init__(self, x: np.ndarray, y: np.ndarray, precision: np.ndarray) -> None:
        self.x, self.y, self.precision = x, y, precision
        weighted = x * precision[:, None]
        self.gram, self.moments = weighted.T @ x, weighted.T @ y

    def solve(self, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients, their covariance under unit noise, and each row's leverage."""
        gram = self.gram + np.diag(ridge)
        scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))  # units differ widely
        scales = np.outer(scale, scale)
        inverse = np.linalg.pinv(gram / scales, 1e-12, hermitian=True) / scales
        leverage = self.precision * (self.x @ inverse * self.x).sum(1)
        return inverse @ self.moments, inverse, leverage.clip(0, 1)

    def shrinkage(self, levels: int) -> float:
        """The variance within levels (the last terms) over that among them, by moments."""
        evidence = self.gram.diagonal()[-levels:]
        total = evidence.sum() or 1
        one_row = total / len(self.y)
        ridge = np.zeros(len(self.gram))
        apart, apart_terms = self._squares(ridge)
        ridge[-levels:] = total / TINY
        pooled, pooled_terms = self._squares(ridge)
        if min(apart_terms - pooled_terms, len(self.y) - apart_terms) < 0.5:
            return float(one_row)  # one level, or one row a level: take the two to be equal
        within = apart / (len(self.y) - apart_terms)
        excess = pooled - apart - (apart_terms - pooled_terms) * within
        among = excess / (total - evidence @ evidence / total)
        ratio = within / among if among > 0 else math.inf
        return float(np.clip(ratio, total * TINY, one_row * MOST_SHRINKAGE))

    def _squares(self, ridge: np.ndarray) -> tuple[float, float]:
        """The weighted sum of squared residuals, and the effective number of terms."""
        coefficients, _, leverage = self.solve(ridge)
        return self.precision @ (self.y - self.x @ coefficients) ** 2, leverage.sum()


def _or_nan(value: np.ndarray | float, least: float) -> np.ndarray:
    return np.where(value > least, value, np.nan)

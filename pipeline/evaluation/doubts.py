"""Errors that no validation row shows: of inputs beyond their range, and of unseen levels."""

import math

import numpy as np

from pipeline.fitting.prepared import Prepared
from pipeline.serving.encoding import LARGEST
from pipeline.serving.intervals import Category, Intervals, Ranges, levels
from pipeline.serving.model import Model
from pipeline.tables.split import sample

BULK = (0.005, 0.995)
PAST_THE_BULK = 3.0  # spans of the bulk: one wild value does not make the way to it known ground
SAMPLED_ROWS = 2000
PROBED_ROWS = 150  # for each category column
UNSEEN_ROWS = 20  # with so many in validation, their own errors count as much as the estimate


def input_ranges(prepared: Prepared, model: Model, numbers: list[int]) -> Ranges:
    """The ranges of those columns of the matrix. The others have no limit."""
    matrix, few = prepared.matrix, prepared.matrix[sample(prepared.split.rows, SAMPLED_ROWS)]
    learned = np.zeros((len(matrix), 1), bool)
    learned[prepared.split.rows] = True
    start, end = np.quantile(few.astype(float), BULK, axis=0)
    reach = np.where(end > start, PAST_THE_BULK * (end - start), np.inf)
    low = np.maximum(matrix.min(0, where=learned, initial=np.inf), start - reach)
    high = np.minimum(matrix.max(0, where=learned, initial=-np.inf), end + reach)
    limited = np.isin(np.arange(len(low)), numbers) & (low < high)
    low, high = np.where(limited, low, -LARGEST), np.where(limited, high, LARGEST)
    # The slope of the prediction on each input alone, with the input's range as its unit.
    place = (few.clip(low, high) - low) / (high - low)
    place -= place.mean(0)
    effect = np.abs(model.predict_encoded(few) @ place) / ((place**2).sum(0) + 1e-9) * limited
    return {"low": low.tolist(), "high": high.tolist(), "effect": effect.tolist()}


def with_unseen_doubts(
    intervals: Intervals, model: Model, validation: np.ndarray, can_be_new: set[int]
) -> list[Category]:
    """A new level is as far from the pooled value as the known ones are, which the model tells.

    Where many rows of the `validation` matrix had an unseen level, the widths already allow for it.
    """
    few = validation[sample(np.arange(len(validation)), PROBED_ROWS)]
    prediction = model.predict_encoded(few)

    def doubt(category: Category) -> float:
        pooled = few.copy()
        pooled[:, category["start"] : category["stop"]] = 0
        unseen = model.predict_encoded(pooled)
        change, width = prediction - unseen, intervals.width(pooled, unseen)
        share = UNSEEN_ROWS / (UNSEEN_ROWS + np.sum(levels(validation, category) == 0))
        return math.sqrt(share * (change @ change) / (width @ width))

    return [
        {**each, "doubt": doubt(each)} if each["start"] in can_be_new else each
        for each in intervals.categories
    ]

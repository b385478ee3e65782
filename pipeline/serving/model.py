"""The whole model: raw rows in, target units out.

Copied into each logged model with the modules that it imports, hence the relative imports.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from .encoding import Plan, encode
from .intervals import Intervals

ROWS_AT_ONCE = 1024  # keeps a layer's activations in the cache


@dataclass(frozen=True)
class Model:
    """A column plan, a network and its intervals.

    The network maps the encoded (row, feature) matrix to (row, 1) in target units. Its last step
    is the correction, `uncorrected * factor + offset`, from two scalar buffers of those names.
    """

    plan: Plan
    network: torch.nn.Module
    intervals: Intervals
    facts: dict[str, Any]  # plain JSON: how it was corrected and scored, and the inputs' profile

    @property
    def factor(self) -> float:
        return float(self.network.get_buffer("factor"))

    @property
    def offset(self) -> float:
        return float(self.network.get_buffer("offset"))

    @property
    def log_target(self) -> bool:
        return self.facts["target_transform"] == "log"

    def predict(self, frame: pd.DataFrame, coverage: float | None = None) -> Any:
        """One number a row or, for a coverage, the columns prediction, lower and upper."""
        matrix = encode(self.plan, frame)
        prediction = self.predict_encoded(matrix)
        if coverage is None:
            return prediction
        lower, upper = self.bounds(matrix, prediction, coverage)
        columns = {"prediction": prediction, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=frame.index)

    def predict_encoded(self, matrix: np.ndarray) -> np.ndarray:
        prediction = np.empty(len(matrix))
        with torch.inference_mode():
            for start in range(0, len(matrix), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                prediction[rows] = self.network(torch.from_numpy(matrix[rows])).numpy()[:, 0]
        return prediction

    def uncorrected(self, prediction: np.ndarray) -> np.ndarray:
        return (prediction - self.offset) / self.factor

    def interval_scale(self, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What a width follows, and its unit. A log target's errors are relative."""
        uncorrected = self.uncorrected(prediction)
        if self.log_target:
            return np.log(np.maximum(uncorrected, 1e-300)), prediction
        return uncorrected, np.ones(len(prediction))

    def bounds(
        self, matrix: np.ndarray, prediction: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        position, unit = self.interval_scale(prediction)
        half = unit * self.intervals.half_width(matrix, position, coverage)
        lowest = 0 if self.log_target else -np.inf
        return np.maximum(prediction - half, lowest), prediction + half

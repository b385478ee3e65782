"""The whole model: raw rows in, target units out.

Copied into each logged model with the modules that it imports, hence the relative imports.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .correction import Correction
from .encoding import Plan, encode
from .intervals import Intervals
from .runtimes import Network

ROWS_AT_ONCE = 1024  # keeps a layer's activations in the cache
NO_CORRECTION = Correction()


@dataclass(frozen=True)
class Model:
    """The plan encodes the rows, the network predicts, and the correction removes its bias."""

    plan: Plan
    network: Network
    intervals: Intervals
    facts: dict[str, Any]  # plain JSON: how it was corrected and scored, and the inputs' profile
    correction: Correction = NO_CORRECTION

    @property
    def log_target(self) -> bool:
        return self.facts["target_transform"] == "log"

    def predict(self, frame: pd.DataFrame, coverage: float | None = None) -> Any:
        """One number a row or, for a coverage, the columns prediction, lower and upper."""
        matrix = self.encode(frame)
        prediction = self.predict_encoded(matrix)
        if coverage is None:
            return prediction
        lower, upper = self.bounds(matrix, prediction, coverage)
        columns = {"prediction": prediction, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=frame.index)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """The float32 (row, feature) matrix that the network takes."""
        return encode(self.plan, frame)

    def predict_encoded(self, matrix: np.ndarray) -> np.ndarray:
        uncorrected = np.empty(len(matrix))
        for start in range(0, len(matrix), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            uncorrected[rows] = self.network(matrix[rows])
        return self.correction.apply(uncorrected)

    def uncorrected(self, prediction: np.ndarray) -> np.ndarray:
        return self.correction.undo(prediction)

    def bounds(
        self, matrix: np.ndarray, prediction: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        below, above = self.intervals.bounds(matrix, self.uncorrected(prediction), coverage)
        lowest = 0 if self.log_target or self.facts.get("non_negative") else -np.inf
        factor = self.correction.factor
        return np.maximum(prediction - factor * below, lowest), prediction + factor * above

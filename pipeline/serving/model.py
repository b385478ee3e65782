"""The whole model: raw rows in, target units out.

Copied into each logged model with the modules that it imports, hence the relative imports.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .correction import Correction, Uncertainty
from .encoding import Column, Plan, encode
from .intervals import Intervals, normal_quantile
from .runtimes import Predictor

ROWS_AT_ONCE = 1024  # keeps a layer's activations in the cache
NO_CORRECTION = Correction()


@dataclass(frozen=True)
class Model:
    """The plan encodes the rows, the network predicts, and the correction removes its bias."""

    plan: Plan  # the network's columns, then any that the correction varies with
    network: Predictor
    intervals: Intervals
    facts: dict[str, Any]  # plain JSON: how it was corrected and scored, and the inputs' profile
    correction: Correction = NO_CORRECTION
    uncertainty: Uncertainty | None = None  # of a correction on trusted rows

    @property
    def log_target(self) -> bool:
        return self.facts["target_transform"] == "log"

    @property
    def is_multiplicative(self) -> bool:
        return self.log_target or self.facts.get("link") == "log"

    @property
    def non_negative(self) -> bool:
        return self.facts.get("non_negative", self.log_target)

    @property
    def network_plan(self) -> Plan:
        return {**self.plan, "columns": self.plan["columns"][: -1 if self.correction.by else None]}

    def predict(self, frame: pd.DataFrame, coverage: float | None = None) -> Any:
        """One number a row or, for a coverage, the columns prediction, lower and upper."""
        matrix = self.encode(frame)
        uncorrected = self.predict_uncorrected(matrix)
        prediction = self.correct(uncorrected, matrix)
        if coverage is None:
            return prediction
        lower, upper = self.bounds(matrix, uncorrected, coverage)
        columns = {"prediction": prediction, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=frame.index)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """The float32 (row, feature) matrix that the methods below take."""
        return encode(self.plan, frame)

    def with_inputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With gaps for the correction's column, which only the trusted rows need have had."""
        last = self.plan["columns"][-1]["name"]
        is_missing = self.correction.by and last not in frame
        return frame.reindex(columns=[*frame.columns, last]) if is_missing else frame

    def predict_encoded(self, matrix: np.ndarray) -> np.ndarray:
        return self.correct(self.predict_uncorrected(matrix), matrix)

    def predict_uncorrected(self, matrix: np.ndarray) -> np.ndarray:
        inputs, uncorrected = self.split(matrix)[0], np.empty(len(matrix))
        for start in range(0, len(matrix), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            uncorrected[rows] = self.network(inputs[rows])
        return uncorrected

    def correct(self, uncorrected: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return self.correction.apply(uncorrected, self.split(matrix)[1])

    def bounds(
        self, matrix: np.ndarray, uncorrected: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Around the corrected prediction. Trusted rows scale them, and add their own doubt."""
        inputs, features = self.split(matrix)
        distances = np.array(self.intervals.bounds(inputs, uncorrected, coverage))
        distances *= self.correction.gain(features)
        if known := self.uncertainty:
            doubt = known.standard_error(self.correction, uncorrected, features)
            doubt *= normal_quantile(coverage)
            distances = np.hypot(known.interval_scale * distances, doubt)
        prediction = self.correct(uncorrected, matrix)
        lowest = 0 if self.non_negative else -np.inf
        return np.maximum(prediction - distances[0], lowest), prediction + distances[1]

    def split(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's features, and the correction's."""
        edge = matrix.shape[1] - len(self.correction.by)
        return matrix[:, :edge], matrix[:, edge:]

    def corrected(
        self,
        correction: Correction,
        facts: dict[str, Any],
        by: Column | None = None,
        uncertainty: Uncertainty | None = None,
    ) -> "Model":
        """With this correction in place of its own."""
        plan = self.network_plan
        plan["columns"] += [by] if by else []
        facts = self.facts | facts
        return replace(self, plan=plan, facts=facts, correction=correction, uncertainty=uncertainty)

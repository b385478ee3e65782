"""Each input's effect on each prediction: Shapley values, against made-up typical rows.

A *walk* goes from a typical row to the row that is explained, one column at a time, and credits
each column with the change in the prediction. A Shapley value is the mean credit over all typical
rows and all orders. A few of each are sampled here, the same ones for every row, and two things
keep the error small:

- Each order is also walked backwards, which shares an interaction of two columns exactly.
- True Shapley values average zero over the typical rows, so the sampled ones are shifted until they
  do, over many more of those rows than the walks start from. That makes an additive model exact.
"""

from concurrent.futures import Executor

import numpy as np
import pandas as pd

from pipeline.evaluation.typical_rows import typical_rows
from pipeline.serving.encoding import Plan, features
from pipeline.serving.model import Model
from pipeline.tables.split import in_blocks

STEPS_PER_ROW = 320  # predictions that a row's walks may take, unless one pair needs more
MOST_STARTS = 32
TYPICAL_ROWS = (8, 128)  # the fewest and the most
STEPS_FOR_TYPICAL_ROWS = 100_000
ROWS_AT_ONCE = 256


def features_by_column(plan: Plan) -> dict[str, list[int]]:
    """Each input's places in the encoded matrix."""
    places: dict[str, list[int]] = {}
    for number, feature in enumerate(features(plan)):
        places.setdefault(feature.column, []).append(number)
    return places


class Explainer:
    """Several threads may use one at once."""

    def __init__(self, model: Model) -> None:
        self.model, self.places = model, features_by_column(model.plan)
        columns, rng = len(self.places), np.random.default_rng(0)
        starts = int(np.clip(STEPS_PER_ROW // (2 * columns), 1, MOST_STARTS))
        self.walks = []
        for start in typical_rows(model, starts):
            order = rng.permutation(columns)
            self.walks += [(start, order), (start, order[::-1])]
        affordable = STEPS_FOR_TYPICAL_ROWS // (len(self.walks) * columns)
        self.typical = typical_rows(model, int(np.clip(affordable, *TYPICAL_ROWS)))
        self.baseline = float(model.predict_encoded(self.typical).mean())
        self.shift = self._credits(self.typical).mean(0)

    def predict(
        self, frame: pd.DataFrame, coverage: float | None = None, pool: Executor | None = None
    ) -> pd.DataFrame:
        """The model's own columns, then `baseline` and `effect_NAME`, which add up to the first."""
        predicted = self.model.predict(frame, coverage)
        own = predicted if coverage else pd.DataFrame({"prediction": predicted}, frame.index)
        blocks = in_blocks(self.model.encode(frame), ROWS_AT_ONCE)
        credits = np.vstack(list((pool.map if pool else map)(self._credits, blocks)))
        names = [f"effect_{name}" for name in self.places]
        effects = pd.DataFrame(credits - self.shift, frame.index, names)
        return pd.concat([own.assign(baseline=self.baseline), effects], axis="columns")

    def _credits(self, matrix: np.ndarray) -> np.ndarray:
        """(row, column), averaged over the walks."""
        groups = list(self.places.values())
        credits = np.zeros((len(matrix), len(groups)))
        for start, order in self.walks:
            current = np.tile(start, (len(matrix), 1))
            prediction = self.model.predict_encoded(start[None]).repeat(len(matrix))
            for column in order:
                own = groups[column]
                changed = np.flatnonzero((matrix[:, own] != start[own]).any(1))
                current[:, own] = matrix[:, own]
                after = self.model.predict_encoded(current[changed])
                credits[changed, column] += after - prediction[changed]
                prediction[changed] = after
        return credits / len(self.walks)

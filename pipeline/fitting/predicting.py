"""Predictions for some rows of an encoded table."""

import numpy as np

from pipeline.errors import DivergedError
from pipeline.serving.model import Model
from pipeline.tables.split import in_blocks

ROWS_AT_ONCE = 2**16


def predict_rows(model: Model, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A block at a time, so that the rows are never all copied."""
    blocks = in_blocks(rows, ROWS_AT_ONCE)
    return np.concatenate([model.predict_encoded(matrix[block]) for block in blocks])


def require_finite(*predictions: np.ndarray) -> None:
    if not all(np.isfinite(each).all() for each in predictions):
        raise DivergedError(
            "the model predicts NaN or infinity on some rows. Look for extreme values in them, or "
            "train it again with --scaler standard and a lower --lr."
        )

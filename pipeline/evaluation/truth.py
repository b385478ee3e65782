"""Scores against the exact labels of generated data."""

from dataclasses import dataclass

import numpy as np

from pipeline.evaluation.scores import Score, score
from pipeline.serving.model import Model
from pipeline.settings import Generator, Settings
from pipeline.tables.generator import fresh_truth
from pipeline.tables.identity import hash_rows
from pipeline.tables.reading.reader import read_for_model
from pipeline.tables.table import Table


@dataclass(frozen=True)
class TruthScore:
    hashes: np.ndarray  # (row,)
    exact: np.ndarray
    uncorrected_prediction: np.ndarray
    prediction: np.ndarray
    corrected: Score
    uncorrected: Score


def score_against_truth(
    model: Model, matrix: np.ndarray, exact: np.ndarray, hashes: np.ndarray
) -> TruthScore:
    before = model.predict_uncorrected(matrix)
    after = model.correct(before, matrix)
    return TruthScore(hashes, exact, before, after, score(exact, after), score(exact, before))


def score_on_truth_table(model: Model, table: Table) -> TruthScore:
    """The table may have been read for the model as it was before its correction had a column."""
    frame = table.frame
    matrix = model.encode(model.with_inputs(frame))
    return score_against_truth(model, matrix, table.labels, hash_rows(frame, frame.columns))


def truth_table(generator: Generator | None, model: Model) -> Table | None:
    """Fresh rows with exact labels, which stand in for trusted rows."""
    if generator is None:
        return None
    return read_for_model(model.with_inputs(fresh_truth(generator)), model.plan, Settings())

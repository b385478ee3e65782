"""Runs a file's batches through a model, on all the cores."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from pipeline.engine.threads import one_thread_each
from pipeline.errors import PipelineError
from pipeline.serving.model import Model
from pipeline.settings import Settings
from pipeline.tables.prediction_files import write_predictions

MOST_THREADS = 8  # reading keeps no more than this busy, and each holds a batch


@dataclass(frozen=True)
class Written:
    rows: int
    mean_prediction: float


def stream_predictions(
    model: Model,
    coverage: float | None,
    data: Path | str,
    output: Path | None,
    settings: Settings,
    carry: bool,
    stream: BinaryIO,
) -> Written:
    sums = []

    def predict(frame: pd.DataFrame) -> pd.DataFrame:
        try:
            predicted = model.predict(frame, coverage)
        except ValueError as error:
            raise PipelineError(str(error)) from None
        columns = pd.DataFrame({"prediction": predicted}) if coverage is None else predicted
        sums.append(columns["prediction"].sum())
        return columns

    with one_thread_each() as cores:
        threads = min(cores, MOST_THREADS)
        rows = write_predictions(
            data, output, model.plan, settings, predict, carry, stream, threads
        )
    return Written(rows, sum(sums) / rows if rows else float("nan"))

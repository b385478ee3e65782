"""predict: stream a file through a model."""

from pathlib import Path
from typing import BinaryIO

import pandas as pd

from pipeline.data.predictions import write_predictions
from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.stages import wording
from pipeline.stages.context import Context
from pipeline.stages.models import open_model, record_model
from pipeline.stages.result import Result


def predict(
    uri: str,
    data: Path | str,
    output: Path | None,
    coverage: float | None,
    carry: bool,
    stream: BinaryIO,
    settings: Settings,
    context: Context,
) -> Result:
    with context.timing("read"):
        opened = open_model(uri, with_seen=False)
    model, total = opened.model, 0.0

    def predict_chunk(frame: pd.DataFrame) -> pd.DataFrame:
        nonlocal total
        try:
            predicted = model.predict(frame, coverage)
        except ValueError as error:
            raise PipelineError(str(error)) from None
        columns = pd.DataFrame({"prediction": predicted}) if coverage is None else predicted
        total += columns["prediction"].sum()
        return columns

    # The run comes after the work, so that a bad file leaves none.
    with context.timing("predict"):
        rows = write_predictions(data, output, model.plan, settings, predict_chunk, carry, stream)
    with record_model(opened, "predict", settings, context) as record:
        record.result.model_uri = opened.uri
        record.log(
            {"model_uri": uri, "data": Path(data).name, "output": output, "coverage": coverage},
            {"rows": rows, "mean_prediction": total / rows if rows else float("nan")},
        )
        record.result.rows = {"read": rows, "used": rows}
        where = f" to {output}" if output else ""
        record.summary.verdict = f"Wrote {wording.count(rows, 'prediction')}{where}."
    return record.result

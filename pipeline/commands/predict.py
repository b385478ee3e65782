"""predict: stream a file through a model, on all the cores.

Importing MLflow takes longer than predicting most files, so all that touches the store can run in
the background.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pandas as pd
import pyarrow as pa

from pipeline.commands.context import Context
from pipeline.errors import PipelineError
from pipeline.evaluation.effects import Explainer
from pipeline.present.result import Result
from pipeline.serving.model import Model
from pipeline.serving.runtimes import StoredNetwork
from pipeline.settings import Settings
from pipeline.tables.prediction_files import write_predictions
from pipeline.tables.reading.batches import threads
from pipeline.text import count
from pipeline.tracking.failures import StoreError
from pipeline.tracking.location import Location, locate_model
from pipeline.tracking.package import load_model
from pipeline.tracking.store import open_store


def predict(
    uri: str,
    data: Path | str,
    output: Path | None,
    coverage: float | None,
    carry: bool,
    explain: bool,
    stream: BinaryIO,
    settings: Settings,
    context: Context,
) -> Result:
    with context.timing("read"), TemporaryDirectory() as downloads:
        location = context.background.submit(locate_model, uri, Path(downloads)).result()
        model = load_model(location.folder, uri)
    sums: list[float] = []

    def predict_batch(frame: pd.DataFrame) -> pd.DataFrame:
        try:
            if explainer:
                columns = explainer.predict(frame, coverage, pool)
            elif coverage:
                columns = model.predict(frame, coverage)
            else:
                columns = pd.DataFrame({"prediction": model.predict(frame)})
        except ValueError as error:
            raise PipelineError(str(error)) from None
        sums.append(columns["prediction"].sum())
        return columns

    with context.timing("predict"), _cores_for(model) as cores, ThreadPoolExecutor(cores) as pool:
        explainer = Explainer(model) if explain else None
        # Explaining takes hundreds of predictions a row, so there the cores share each batch.
        at_once = 1 if explain else min(cores, threads())
        rows = write_predictions(
            data, output, model.plan, settings, predict_batch, carry, stream, at_once
        )
    where = f" to {output}" if output else ""
    result = Result(
        verdict=f"Wrote {count(rows, 'explained prediction' if explain else 'prediction')}{where}.",
        model_uri=location.uri,
        params={"model_uri": uri, "data": Path(data).name, "output": output, "coverage": coverage},
        metrics={"rows": rows, "mean_prediction": sum(sums) / rows if rows else float("nan")},
        rows={"read": rows, "used": rows},
    )
    # The run comes after the work, so that a bad file leaves none.
    return context.background.submit(_record, result, location, settings.experiment).result()


def _cores_for(model: Model) -> AbstractContextManager[int]:
    """How many batches may run at once, with the model's runtime kept to one thread for each."""
    if isinstance(model.network, StoredNetwork) and model.network.onnx:
        return nullcontext(pa.cpu_count())  # it heeds OMP_NUM_THREADS, as torch does
    from pipeline.engine.threads import one_thread_each

    return one_thread_each()


def _record(result: Result, location: Location, experiment: str | None) -> Result:
    """The predictions are written by now, so a store that takes no run is no failure."""
    from pipeline.commands.recording import Heading, open_recording

    heading = Heading("predict", location.subject, experiment, location.experiment)
    try:
        with open_recording(open_store(), heading, Context()) as recording:
            return recording.log(recording.opening + result) + recording.closing
    except StoreError as error:
        return result + Result(notes=[f"This was not recorded in MLflow, because {error}"])

"""predict: stream a file through a model, on all the cores.

Importing MLflow takes longer than predicting most files, so all that touches the store can run in
the background. Meanwhile, the work starts on a guess of which model is meant.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pandas as pd
import pyarrow as pa

from pipeline.commands.background import InThisProcess
from pipeline.commands.context import Context
from pipeline.errors import PipelineError
from pipeline.evaluation.effects import Explainer
from pipeline.present.result import Result
from pipeline.serving.model import Model
from pipeline.serving.runtimes import StoredNetwork
from pipeline.settings import Settings
from pipeline.tables.prediction_files import Written, write_predictions
from pipeline.tables.reading.batches import threads
from pipeline.tables.reading.sources import STANDARD_INPUT
from pipeline.text import count
from pipeline.tracking.failures import StoreError
from pipeline.tracking.guessing import guess_folder
from pipeline.tracking.location import Location, is_stored, locate_model
from pipeline.tracking.package import load_model
from pipeline.tracking.store import open_store


class _WrongGuessError(Exception):
    """The store names another model than the one that the work started on."""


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
    def write(folder: Path) -> Written:
        with context.timing("read"):
            model = load_model(folder, uri)
        check = partial(_confirm, folder, located)
        with context.timing("predict"), _predictor(model, coverage, explain) as (columns, at_once):
            return write_predictions(
                data, output, model.plan, settings, columns, carry, stream, at_once, check
            )

    with TemporaryDirectory() as downloads:
        finder = context.storing if is_stored(uri) else InThisProcess()
        located = finder.submit(locate_model, uri, Path(downloads))
        rows, mean = _with_head_start(write, uri, data, located) or write(located.result().folder)
    location, where = located.result(), f" to {output}" if output else ""
    result = Result(
        verdict=f"Wrote {count(rows, 'explained prediction' if explain else 'prediction')}{where}.",
        model_uri=location.uri,
        params={"model_uri": uri, "data": Path(data).name, "output": output, "coverage": coverage},
        metrics={"rows": rows, "mean_prediction": mean},
        rows={"read": rows, "used": rows},
    )
    # The run comes after the work, so that a bad file leaves none.
    return context.storing.submit(_record, result, location, settings.experiment).result()


def _with_head_start(
    write: Callable[[Path], Written], uri: str, data: Path | str, located: Future[Location]
) -> Written | None:
    """None if there is no guess, or it was wrong.

    A pipe gets no head start, since after a wrong guess the rows must be read again.
    """
    is_file = str(data) != STANDARD_INPUT and os.path.isfile(data)  # noqa: PTH113  (never raises)
    if located.done() or not is_file or (guess := guess_folder(uri)) is None:
        return None
    with suppress(_WrongGuessError):
        try:
            return write(guess)
        except PipelineError:
            _confirm(guess, located, is_done=True)  # a wrong model's errors are not the user's
            raise
    return None


def _confirm(folder: Path, located: Future[Location], is_done: bool) -> None:
    """Once the work is done, it waits for the store's answer."""
    if (is_done or located.done()) and located.result().folder != folder:
        raise _WrongGuessError


@contextmanager
def _predictor(
    model: Model, coverage: float | None, explain: bool
) -> Iterator[tuple[Callable[[pd.DataFrame], pd.DataFrame], int]]:
    """What gives a batch's columns, and on how many batches it may work at once."""

    def columns(frame: pd.DataFrame) -> pd.DataFrame:
        try:
            if explainer:
                return explainer.predict(frame, coverage, pool)
            if coverage:
                return model.predict(frame, coverage)
            return pd.DataFrame({"prediction": model.predict(frame)})
        except ValueError as error:
            raise PipelineError(str(error)) from None

    with _cores_for(model) as cores, ThreadPoolExecutor(cores) as pool:
        explainer = Explainer(model) if explain else None
        # Explaining takes hundreds of predictions a row, so there the cores share each batch.
        yield columns, 1 if explain else min(cores, threads())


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

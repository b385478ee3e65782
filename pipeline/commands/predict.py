"""predict: stream a file through a model.

Importing MLflow and torch takes longer than predicting most files. So all that touches the store
can run in the background, and each side imports only what it needs.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from pipeline.commands.context import Context
from pipeline.present.result import Result
from pipeline.present.text import count
from pipeline.settings import Settings
from pipeline.tracking.failures import StoreError
from pipeline.tracking.location import Location, locate_model
from pipeline.tracking.store import open_store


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
    with context.timing("read"), TemporaryDirectory() as downloads:
        locating = context.background.submit(locate_model, uri, Path(downloads))
        from pipeline.commands.streaming import stream_predictions
        from pipeline.tracking.package import load_model

        location = locating.result()
        model = load_model(location.folder, uri)
    with context.timing("predict"):
        written = stream_predictions(model, coverage, data, output, settings, carry, stream)
    # The run comes after the work, so that a bad file leaves none.
    params = {"model_uri": uri, "data": Path(data).name, "output": output, "coverage": coverage}
    where = f" to {output}" if output else ""
    result = Result(
        verdict=f"Wrote {count(written.rows, 'prediction')}{where}.",
        model_uri=location.uri,
        params=params,
        metrics=vars(written),
        rows={"read": written.rows, "used": written.rows},
    )
    return context.background.submit(_record, result, location, settings.experiment).result()


def _record(result: Result, location: Location, experiment: str | None) -> Result:
    """The predictions are written by now, so a store that takes no run is no failure."""
    from pipeline.commands.recording import Heading, open_recording

    heading = Heading("predict", location.subject, experiment, location.experiment)
    try:
        with open_recording(open_store(), heading, Context()) as recording:
            return recording.log(recording.opening + result) + recording.closing
    except StoreError as error:
        return result + Result(notes=[f"No run records this, since {error}"])

"""predict: stream a file through a model.

Importing MLflow and torch takes longer than predicting most files. So all that touches the store
is an errand, which can run beside this process, and each side imports only what it needs.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from pipeline.commands.context import Context
from pipeline.commands.result import Result
from pipeline.settings import Settings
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
        locating = context.errand(locate_model, uri, Path(downloads))
        from pipeline.commands.streaming import stream_predictions
        from pipeline.tracking.package import load_model

        location = locating()
        model = load_model(location.folder, uri)
    with context.timing("predict"):
        written = stream_predictions(model, coverage, data, output, settings, carry, stream)
    # The run comes after the work, so that a bad file leaves none.
    params = {"model_uri": uri, "data": Path(data).name, "output": output, "coverage": coverage}
    experiment = settings.experiment or location.experiment
    result = context.errand(_record, location, experiment, params, vars(written), context.seconds)()
    result.rows = {"read": written.rows, "used": written.rows}
    where = f" to {output}" if output else ""
    result.summary.verdict = f"Wrote {written.rows:,} prediction{'s' * (written.rows != 1)}{where}."
    return result


def _record(
    location: Location,
    experiment: str,
    params: dict[str, Any],
    metrics: dict[str, float],
    seconds: dict[str, float],
) -> Result:
    from pipeline.commands.record import open_record

    context = Context(seconds=seconds)
    with open_record(open_store(), experiment, "predict", location.subject, context) as record:
        record.result.model_uri = location.uri
        record.log(params, metrics)
    return record.result

"""Logs a new model, and keeps it if the store fails."""

import shlex
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from pathlib import Path

from pipeline.commands import selection
from pipeline.commands.background import SIDE_PROCESS_DIED, InThisProcess
from pipeline.commands.recording import Recording
from pipeline.commands.stored import SEEN, seen_beside
from pipeline.errors import PipelineError
from pipeline.present import descriptions
from pipeline.present.result import Result
from pipeline.serving.model import Model
from pipeline.tables.seen import Seen
from pipeline.tracking.export import can_travel, export_model
from pipeline.tracking.failures import StoreError
from pipeline.tracking.package import log_model, save_model
from pipeline.tracking.runs import DESCRIPTION

EXPORTED = "exported"  # a folder in the run's scratch
SERVED_BY_TORCH = "ONNX cannot express this network, so the model is served by torch, and needs it."


def export(model: Model, recording: Recording) -> Future[str]:
    """Start on the network's files, in the background if the model can be sent there."""
    executor = recording.context.exporting if can_travel(model) else InThisProcess()
    with recording.context.timing("log"):
        return executor.submit(export_model, model, recording.scratch / EXPORTED)


def publish(
    result: Result, seen: Seen | None, recording: Recording, exported: Future[str] | None = None
) -> Result:
    """Log the result's model. The seen rows go first, so that no model is ever without them."""
    assert result.model
    exported = exported or export(result.model, recording)
    scratch = recording.scratch
    with recording.context.timing("log"):
        if seen:
            (aside := scratch / "seen").mkdir()
            seen.save(aside / SEEN)
            recording.run.log_folder(aside)
        runtime = exported.result()
        save_model(result.model, scratch / "model", scratch / EXPORTED)
        tags = result.tags | {DESCRIPTION: descriptions.of_model(result)}
        uri = log_model(recording.run, scratch / "model", selection.parameters(result), tags)
    notes = [SERVED_BY_TORCH] if runtime == "torch" else []
    return Result(model_uri=uri, facts={"Model": uri}, notes=notes)


@contextmanager
def keeping(model: Model, seen: Seen | None, name: str | None) -> Iterator[None]:
    """If the store, the disk or a side process fails in the block, save the model."""
    try:
        yield
    except (StoreError, OSError, BrokenExecutor) as error:
        cause = str(error) if isinstance(error, StoreError) else f"writing failed ({error})."
        if isinstance(error, BrokenExecutor):
            cause = SIDE_PROCESS_DIED
        for place in (Path(), Path(tempfile.gettempdir())):  # the second may be another disk
            folder = place / f"kept-model-{uuid.uuid4().hex[:6]}"
            try:
                save_model(model, folder)
                if seen:
                    seen.save(seen_beside(folder))
                break
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
        else:
            raise PipelineError(
                f"{cause} There was no room to keep the model either. "
                "Run the same command again: finished trials are kept."
            ) from None
        raise PipelineError(
            f"{cause} The trained model is kept in {folder}. Once that is fixed, go on with: "
            f"pipeline register {shlex.quote(str(folder))} --name {shlex.quote(name or 'NAME')}"
        ) from None

"""Opens a stored model for a stage, and logs a new one."""

import shlex
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.commands import wording
from pipeline.commands.context import Context, do_now
from pipeline.commands.handoff import SEEN, read_seen
from pipeline.commands.record import Record, open_record
from pipeline.errors import PipelineError
from pipeline.serving.model import Model
from pipeline.settings import Settings
from pipeline.tables.identity import digest, hash_rows
from pipeline.tables.seen import Seen, load_seen
from pipeline.tables.table import Table
from pipeline.tracking.export import can_travel, export_model
from pipeline.tracking.failures import StoreError
from pipeline.tracking.location import locate_model
from pipeline.tracking.package import load_model, log_model, save_model
from pipeline.tracking.store import open_store


@dataclass(frozen=True)
class Opened:
    model: Model
    uri: str  # models:/m-…, or a folder
    subject: str  # what to call it
    experiment: str  # that of the run that made it
    seen: Seen | None  # None where the record is lost


def open_model(uri: str) -> Opened:
    with tempfile.TemporaryDirectory() as downloads:
        location = locate_model(uri, Path(downloads))
        model = load_model(location.folder, uri)
    seen = None
    if location.run_id:
        seen = read_seen(open_store(), location.run_id)
    elif _seen_beside(location.folder).is_file():
        seen = load_seen(_seen_beside(location.folder))
    return Opened(model, location.uri, location.subject, location.experiment, seen)


def record_model(
    opened: Opened, stage: str, settings: Settings, context: Context
) -> AbstractContextManager[Record]:
    experiment = settings.experiment or settings.name or opened.experiment
    return open_record(open_store(), experiment, stage, opened.subject, context)


class Publisher:
    """Starts on the export at once, so that it runs while the stage does other things."""

    def __init__(self, record: Record, model: Model, seen: Seen | None) -> None:
        self._record, self._model, self._seen = record, model, seen
        self._files = record.scratch / "exported"
        errand = record.context.errand if can_travel(model) else do_now
        with record.context.timing("log"):
            self._exported = errand(export_model, model, self._files)

    def log(self, tags: dict[str, Any]) -> str:
        """The seen rows go first, so that no model is ever without them."""
        record, folder = self._record, self._record.scratch / "model"
        with record.context.timing("log"):
            if self._seen:
                (aside := record.scratch / "seen").mkdir()
                self._seen.save(aside / SEEN)
                record.run.log_folder(aside)
            self._exported()
            save_model(self._model, folder, self._files)
            uri = log_model(record.run, folder, record.result.params, tags)
        record.result.model_uri, record.result.model = uri, self._model
        record.summary.facts["Model"] = uri
        return uri


@contextmanager
def keeping(model: Model, seen: Seen | None, name: str | None) -> Iterator[None]:
    """If the store or the disk fails in the block, save the model in the working folder."""
    try:
        yield
    except (StoreError, OSError) as error:
        cause = str(error) if isinstance(error, StoreError) else f"writing failed ({error})."
        for place in (Path(), Path(tempfile.gettempdir())):  # the second may be another disk
            folder = place / f"kept-model-{uuid.uuid4().hex[:6]}"
            try:
                save_model(model, folder)
                if seen:
                    seen.save(_seen_beside(folder))
                break
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
        else:
            raise PipelineError(
                f"{cause} There was no room to keep the model either. "
                "Run the same command again: finished trials are kept."
            ) from None
        raise PipelineError(
            f"{cause} The trained model is kept in {folder}. Once that is mended, go on with: "
            f"pipeline register {shlex.quote(str(folder))} --name {shlex.quote(name or 'NAME')}"
        ) from None


def _seen_beside(folder: Path) -> Path:
    """Outside the model, which holds nothing of the user's rows."""
    return folder.with_name(f"{folder.name}.{SEEN}")


def log_rows(record: Record, uri: str, whole: Table, unseen: Table, notes: list[str]) -> None:
    """The labelled rows that a stored model is given."""
    hashed = digest(hash_rows(whole.frame, whole.frame.columns))
    record.log({"model_uri": uri, "data": whole.name}, tags={"data_digest": hashed})
    record.run.log_dataset(whole.name, hashed, len(whole.frame), list(whole.frame.columns))
    used = len(unseen.frame)
    record.result.rows = {"read": whole.rows_read, "used": used, "seen": len(whole.frame) - used}
    record.summary.notes.extend(notes)
    if whole.rows_without_target:
        lacking = wording.count(whole.rows_without_target, "row")
        record.summary.notes.append(f"Left out {lacking} with no target.")

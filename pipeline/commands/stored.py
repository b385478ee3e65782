"""Opens a stored model, with the record of the rows that it has seen."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.commands.recording import Heading, Recording
from pipeline.evaluation.gate import Contender
from pipeline.present.findings.data import describe_rows, table_digest
from pipeline.present.result import Result
from pipeline.serving.model import Model
from pipeline.settings import Settings
from pipeline.tables.generator import truth_of
from pipeline.tables.reading.reader import read_for_model
from pipeline.tables.seen import Seen, load_seen
from pipeline.tables.table import Table
from pipeline.tables.unseen import UnseenRows
from pipeline.tables.weights import weighted_like
from pipeline.tables.wild_labels import without_wild_labels
from pipeline.tracking.datasets import describe_dataset
from pipeline.tracking.location import Location, locate_model
from pipeline.tracking.package import load_model
from pipeline.tracking.runs import download
from pipeline.tracking.store import Store, open_store

SEEN = "seen.npz"


@dataclass(frozen=True)
class StoredModel:
    model: Model
    location: Location
    seen: Seen | None  # None where the record is lost

    @property
    def contender(self) -> Contender:
        return Contender(self.model, self.seen)

    def heading(self, stage: str, settings: Settings) -> Heading:
        default = settings.name or self.location.experiment
        version = self.location.version_uri
        known = Result(
            params={"model_version": version}, facts={"Model given": version} if version else {}
        )
        return Heading(stage, self.location.subject, settings.experiment, default, known=known)

    def read(self, data: Path | str, settings: Settings) -> Table:
        """Labelled rows, read and weighted as the model's own were."""
        table = read_for_model(data, self.model.plan, settings)
        return as_labelled(table, data, self.model.facts.get("weight"), settings)


def as_labelled(table: Table, data: object, weight: str | None, settings: Settings) -> Table:
    """Weighted, and without wild labels. Generated labels are never mistakes."""
    wild = "keep" if truth_of(data, table.target) else settings.wild_labels
    return without_wild_labels(weighted_like(table, weight), wild)


def open_model(uri: str) -> StoredModel:
    with TemporaryDirectory() as downloads:
        location = locate_model(uri, Path(downloads))
        model = load_model(location.folder, uri)
    seen = None
    if location.run_id:
        seen = read_seen(open_store(), location.run_id)
    elif seen_beside(location.folder).is_file():
        seen = load_seen(seen_beside(location.folder))
    return StoredModel(model, location, seen)


def read_seen(store: Store, run: str, artifact: str = SEEN) -> Seen | None:
    with TemporaryDirectory() as folder:
        path = download(store, run, artifact, Path(folder))
        return load_seen(path) if path else None


def seen_beside(folder: Path) -> Path:
    """Outside the model, which holds nothing of the user's rows."""
    return folder.with_name(f"{folder.name}.{SEEN}")


def log_rows(recording: Recording, uri: str, rows: UnseenRows, data: object) -> Result:
    """The opening of a run in which a stored model is given labelled rows."""
    recording.log_dataset(describe_dataset(rows.whole, table_digest(rows.whole), data))
    recording.run.rename(f"{recording.run.name} on {rows.whole.name}")
    return recording.log(
        recording.opening + Result(params={"model_uri": uri}) + describe_rows(rows)
    )

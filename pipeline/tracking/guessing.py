"""A glance into a SQLite store for a model's folder, which spares the wait for MLflow's import.

The answer may be out of date. Work can start on it, but only `locate_model` can confirm it.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pipeline.tracking.folders import local_path
from pipeline.tracking.model_uris import model_id_in, run_id_in, version_in
from pipeline.tracking.store import DEFAULT_URI

OF_VERSION = """
    SELECT storage_location FROM model_versions LEFT JOIN registered_model_aliases
    USING (name, version)
    WHERE name = ? AND ? IN (CAST(version AS TEXT), '@' || alias, 'latest')
    ORDER BY version DESC
"""
OF_LOGGED_MODEL = """
    SELECT artifact_location FROM logged_models WHERE ? IN (model_id, source_run_id)
    ORDER BY creation_timestamp_ms DESC
"""


def guess_folder(uri: str) -> Path | None:
    store = os.environ.get("MLFLOW_TRACKING_URI", DEFAULT_URI)
    if not store.startswith("sqlite:///"):
        return None
    version = version_in(uri)
    query = OF_VERSION if version else OF_LOGGED_MODEL
    wanted = version or [model_id_in(uri) or run_id_in(uri)]
    # As "immutable", the file is neither locked nor written beside.
    address = Path(store.removeprefix("sqlite:///")).absolute().as_uri() + "?mode=ro&immutable=1"
    with (
        suppress(sqlite3.Error, ValueError),
        closing(sqlite3.connect(address, uri=True)) as connection,
    ):
        found = connection.execute(query, wanted).fetchone()
        return local_path(found[0]) if found and found[0] else None
    return None

"""A glance into a SQLite store for a model's folder, which spares the wait for MLflow's import.

The answer may be out of date. Work can start on it, but only `locate_model` can confirm it.
"""

import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pipeline.tracking.folders import local_path
from pipeline.tracking.store import DEFAULT_URI

OF_VERSION = """
    SELECT storage_location FROM model_versions LEFT JOIN registered_model_aliases
    USING (name, version)
    WHERE name = :name AND :which IN ('/' || version, '@' || alias, '/latest')
    ORDER BY version DESC
"""
OF_LOGGED_MODEL = """
    SELECT artifact_location FROM logged_models WHERE :name IN (model_id, source_run_id)
    ORDER BY creation_timestamp_ms DESC
"""


def guess_folder(uri: str) -> Path | None:
    store = os.environ.get("MLFLOW_TRACKING_URI", DEFAULT_URI)
    parts = re.fullmatch(r"(?P<scheme>models|runs):/(?P<name>[^/@]+)(?P<which>.*)", uri)
    if not (parts and store.startswith("sqlite:///")):
        return None
    query = OF_VERSION if parts["scheme"] == "models" and parts["which"] else OF_LOGGED_MODEL
    # As "immutable", the file is neither locked nor written beside.
    address = Path(store.removeprefix("sqlite:///")).absolute().as_uri() + "?mode=ro&immutable=1"
    with (
        suppress(sqlite3.Error, ValueError),
        closing(sqlite3.connect(address, uri=True)) as connection,
    ):
        found = connection.execute(query, parts.groupdict()).fetchone()
        return local_path(found[0]) if found and found[0] else None
    return None

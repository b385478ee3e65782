"""The table that a run read, as MLflow lists it: its source, its digest and its columns' types."""

import json
from pathlib import Path

from mlflow.entities import Dataset

from pipeline.redaction import redact
from pipeline.tables.table import Table

__all__ = ["Dataset", "describe_dataset"]

TYPES = {"number": "double", "date": "datetime", "text": "string", "boolean": "boolean"}
LONGEST_SCHEMA = 65_535  # the most that any database takes


def describe_dataset(table: Table, digest: str, data: object) -> Dataset:
    """`data` is what the user gave. Only a file is a source that MLflow can load again."""
    columns = [
        {"type": TYPES[table.readings[name]["type"]], "name": name, "required": True}
        for name in table.frame
    ]
    schema, is_file = json.dumps({"mlflow_colspec": columns}), isinstance(data, Path)
    return Dataset(
        name=redact(table.name)[:500],
        digest=digest[:36],
        source_type="local" if is_file else "code",
        source=json.dumps({"uri": str(Path(str(data)).absolute())} if is_file else {"tags": {}}),
        schema=schema if len(schema) <= LONGEST_SCHEMA else None,
        profile=json.dumps({"num_rows": len(table.frame), "num_elements": int(table.frame.size)}),
    )

"""A model's input example. It is made from the plan alone, so it is no row of the user's."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.serving.encoding import Column, Plan

EXAMPLE, REQUEST = "input_example.json", "serving_input_example.json"  # MLflow's names


def made_up_row(plan: Plan) -> dict[str, Any]:
    return {column["name"]: _made_up_cell(column) for column in plan["columns"]}


def write_example(plan: Plan, folder: Path) -> dict[str, str]:
    """Write it as a frame and as a request, and give the entry that names them in MLmodel."""
    row = made_up_row(plan)
    frame = {"columns": list(row), "data": [list(row.values())]}
    (folder / EXAMPLE).write_text(json.dumps(frame))
    (folder / REQUEST).write_text(json.dumps({"dataframe_split": frame}, indent=2))
    files = {"artifact_path": EXAMPLE, "serving_input_path": REQUEST}
    return files | {"type": "dataframe", "pandas_orient": "split"}


def _made_up_cell(column: Column) -> Any:
    if column["reading"]["type"] == "boolean":
        return True
    if column["kind"] == "category":  # a column of hashes has no names, and takes any
        named = [] if "hashing" in column else column.get("levels", [])
        return next(filter(None, named), "example")
    if column["kind"] == "date":
        return f"{np.datetime64(int(column['median']), 'us').astype('datetime64[M]')}-01"
    return float(f"{column['median']:.3g}")

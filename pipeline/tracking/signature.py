"""A model's MLflow signature. MLflow parses, converts and refuses inputs by it, before the model
sees them, so it declares no more than helps."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pipeline.serving.encoding import Column, Plan, column_names, encode

if TYPE_CHECKING:
    from mlflow.models import ModelSignature


def build_signature(plan: Plan) -> "ModelSignature":
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

    names = column_names(plan)
    as_text = {column["name"] for column in plan["columns"] if _must_stay_text(plan, column)}
    # Every narrower type refuses something that the encoder reads: whole numbers for fractions,
    # gaps, or pandas categories.
    inputs = Schema([ColSpec("string" if name in as_text else AnyType(), name) for name in names])
    # To MLflow, a frame's column 0 is not the column "0". The model takes either, and checks the
    # names itself.
    numbered = pd.to_numeric(pd.Series(names), errors="coerce").notna().any()
    return ModelSignature(
        inputs=None if numbered and not as_text else inputs,
        outputs=Schema([ColSpec("double", "prediction")]),
        params=ParamSchema([ParamSpec("coverage", "double", 0.0)]),
    )


def _must_stay_text(plan: Plan, column: Column) -> bool:
    """Whether a level would be taken for another if it were read as a number, as 007 for 7.

    MLflow's server reads a CSV request's digits as numbers, unless their column is a string.
    """
    if column["kind"] != "category" or column["reading"]["type"] != "text":
        return False
    if "hashes" in column:
        return column["exact_digits"]
    levels = pd.Series(column["levels"], dtype=object)
    texts = levels[pd.to_numeric(levels, errors="coerce").notna()]
    numbers = pd.Series([pd.to_numeric(text) for text in texts], dtype=object)
    alone: Plan = {**plan, "columns": [column]}
    right, guessed = (encode(alone, each.to_frame(column["name"])) for each in (texts, numbers))
    return not np.array_equal(right, guessed)

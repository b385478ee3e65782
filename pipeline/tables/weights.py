"""Row weights."""

from dataclasses import replace

import numpy as np

from pipeline.errors import PipelineError
from pipeline.tables.names import find_name, quoted
from pipeline.tables.table import Table
from pipeline.text import number


def weighted_by(table: Table, typed: str | None) -> Table:
    """The table with that column as its weights. Rows of weight 0 count for nothing, and go."""
    if typed is None:
        return table
    name = table.column(typed)
    cells, where = table.frame[name], f"the weight {quoted(name)} of {table.name}"
    if name == table.target:
        raise PipelineError(f"{quoted(name)} is the target. Give --weight another column.")
    if cells.dtype.kind != "f":
        raise PipelineError(f"{where} must hold numbers. Fix that column.")
    if (unusable := ~(cells >= 0).to_numpy()).any():
        row = int(unusable.argmax())
        held = "missing" if np.isnan(cells.iloc[row]) else number(cells.iloc[row])
        raise PipelineError(
            f"{where} is {held} in labelled row {row + 1:,}, and must be 0 or more. Fix it."
        )
    if not cells.any():
        raise PipelineError(f"{where} is zero in every row. Give some rows a weight.")
    frame = table.frame if cells.all() else table.frame[cells > 0].reset_index(drop=True)
    return replace(table, frame=frame, weight=name, weightless=len(cells) - len(frame))


def weighted_like(table: Table, name: str | None) -> Table:
    """By the column that weighted a model's training, if this table has it too."""
    return weighted_by(table, name and find_name(name, list(table.frame.columns), table.name))

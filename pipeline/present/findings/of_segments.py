"""Where a model does worst, and its scores by the segments of a column."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pipeline.evaluation.segments import (
    Fault,
    Outcomes,
    Segment,
    outcomes_of,
    segments_of,
    worst_segments,
)
from pipeline.present.result import Listing, Result
from pipeline.serving.encoding import column_names
from pipeline.tables.names import quoted
from pipeline.tables.split import sample
from pipeline.text import count, moment, number, percent, sentence, show

if TYPE_CHECKING:
    from pipeline.fit import Fit

MOST_TOLD = 3
MOST_TEST_ROWS = 20_000
NONE_FOUND = "The rows were grouped by each input in turn, and no group stands out from the rest."


def worst_of_fit(fit: "Fit") -> Result:
    """Labels that were declared biased cannot say where the corrected model fails."""
    prepared, model = fit.task.prepared, fit.scored.model
    if fit.scored.kind != "test" or fit.trusted:
        return Result()
    rows = sample(fit.scored.rows, MOST_TEST_ROWS)
    matrix = prepared.matrix[rows]
    labelled = prepared.target[rows], model.predict_uncorrected(matrix), prepared.weights[rows]
    outcomes = outcomes_of(model, matrix, *labelled)
    return worst(prepared.table.frame.iloc[rows], column_names(model.plan), outcomes)


def worst(frame: pd.DataFrame, columns: list[str], outcomes: Outcomes) -> Result:
    found = worst_segments(frame, columns, outcomes)
    said = "; ".join(_in_words(*each) for each in found[:MOST_TOLD])
    more = f"; and {len(found) - MOST_TOLD:,} more" if len(found) > MOST_TOLD else ""
    entries = [{"column": each.column, **_row(each), "fault": fault} for each, fault in found]
    return Result(
        facts={"Weak spots": said + more} if found else {},
        sections={"Weak spots": [sentence(_in_words(*each)) for each in found] or [NONE_FOUND]},
        details={"worst_segments": entries},
    )


def by_column(cells: pd.Series, outcomes: Outcomes) -> Result:
    rows = [_row(each) for each in segments_of(cells, outcomes)]
    shown = [
        {"": row["segment"], "rows": row["rows"], "MAE": row["mae"], "RMSE": row["rmse"]}
        | {"mean residual": row["mean_residual"], "inside the interval": percent(row["coverage"])}
        for row in rows
    ]
    return Result(
        params={"by": cells.name},
        listings=[Listing(f"By {quoted(cells.name)}", shown)],
        details={"segments": rows},
        files={"segments.json": rows},
    )


def _row(segment: Segment) -> dict[str, Any]:
    scores = ("rows", "rmse", "mae", "mean_residual", "coverage")
    return {"segment": _name(segment)} | {name: getattr(segment, name) for name in scores}


def _name(segment: Segment) -> str:
    if segment.ends[0] is None:
        return "missing"
    low, high = map(_value, segment.ends)
    return low if low == high else f"{low} to {high}"


def _value(value: object) -> str:
    """A year or a code is written whole."""
    if isinstance(value, float | np.floating) and value % 1 == 0:
        return str(int(value))
    return moment(value) if isinstance(value, pd.Timestamp) else show(value)


def _in_words(segment: Segment, fault: Fault) -> str:
    side = "low" if segment.mean_residual > 0 else "high"
    told = {
        "bias": f"predictions are {number(abs(segment.mean_residual), 3)} too {side} on average",
        "coverage": f"only {segment.coverage:.0%} of the values are inside their interval",
        "error": f"errors are larger, with an RMSE of {number(segment.rmse)}",
    }[fault]
    return (
        f"where {quoted(segment.column)} is {_name(segment)}, {told} ({count(segment.rows, 'row')})"
    )

"""Plans which columns are inputs, and how each is encoded."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pipeline.errors import PipelineError
from pipeline.serving.codes import VALUE
from pipeline.serving.encoding import CYCLES, Column, Plan, categories, features, level_of
from pipeline.serving.quantities import DAY, Reading, microseconds
from pipeline.serving.spelling import GAP_WORDS, array_of
from pipeline.settings import Settings
from pipeline.tables.coding import MAX_INDICATORS, coded_category, with_calendar
from pipeline.tables.column_warnings import code_notes, column_warnings, missing_code
from pipeline.tables.counters import row_counters
from pipeline.tables.limits import MAX_FEATURES
from pipeline.tables.names import bare, quoted, require_names
from pipeline.tables.table import Table, is_unnamed

MIN_LEVEL_ROWS = 3
MIN_GAPS, MIN_GAP_SHARE = 5, 0.001  # fewer gaps than this teach nothing
# In days: the span that shows a cycle, and the step between dates from which it is an accident
# of the calendar (the first of the month falls on any weekday).
CYCLE_NEEDS = {"year": (360, 360), "week": (14, 28), "day": (2, np.inf)}


@dataclass(frozen=True)
class Columns:
    plan: Plan
    left_out: dict[str, str]  # the reason, by name
    notes: list[str]
    described: list[dict[str, Any]]


@dataclass(frozen=True)
class FittedColumn:
    column: Column
    facts: dict[str, Any]
    useless: str | None  # why it should be left out, unless the user keeps it


def plan_columns(
    table: Table, rows: np.ndarray, settings: Settings, units: np.ndarray | None = None
) -> Columns:
    """Fit the encoding to the rows at the positions `rows`. `units` are those of the split."""
    drop, keep, categorical, group, time = chosen_columns(table, settings)
    counters = row_counters(table, rows, drop | group | set(filter(None, [table.weight])))
    target = table.labels[rows]
    inputs: list[Column] = []
    left_out, codes, notes, described = {}, {}, [], []
    for name in table.frame.columns:
        cells = table.frame[name].iloc[rows]
        reading = table.readings[name]
        declared = name in table.categorical and reading["type"] == "number"
        fitted = _fit(name, cells, reading, declared or name in categorical, name in keep)
        if name not in drop:
            own_units = rows if units is None or name in keep else units[rows]
            fitted = _with_codes(fitted, cells, own_units, forecasts=bool(time))
        reason = None
        if name in drop:
            reason = "dropped with --drop"
        elif name == table.weight and name not in keep:
            reason = "the --weight column"
        elif name in group - keep - time:
            reason = "the --group column"
        elif name not in keep | time | {table.target}:
            reason = "a row number" if name in counters else fitted.useless

        if reason:
            left_out[name] = reason
        elif name != table.target:
            inputs.append(fitted.column)
        if name in table.notes and name not in drop:
            notes.append(f"{quoted(name)} {table.notes[name]}")
        if not reason and fitted.column["kind"] == "number":
            codes[name] = missing_code(cells.to_numpy())
            notes += column_warnings(
                name, cells.to_numpy(), None if name == table.target else target
            )
        use = f"left out: {reason}" if reason else "target" if name == table.target else "input"
        described.append(_describe(fitted, use, cells))
    left_out |= {name: "empty" for name in table.empty if not is_unnamed(name)}

    if not settings.initial_weights:  # which count the inputs in the file's order
        inputs.sort(key=_alphabetical)
    names = {column["name"] for column in inputs}
    others = {name: table.readings[name] for name in table.frame.columns if name not in names}
    plan: Plan = {"target": table.target, "columns": inputs, "others": others}
    _require_inputs(table, plan, left_out)
    return Columns(plan, left_out, [*code_notes(codes), *notes], described)


def chosen_columns(table: Table, settings: Settings) -> list[set[str]]:
    """The columns that the user drops, keeps, makes categorical, groups by and orders by."""
    known = [*table.frame.columns, *table.empty]
    typed = (settings.drop, settings.keep, settings.categorical, [settings.group], [settings.time])
    choices = [
        {require_names([name], known, table.name)[name] for name in names if name is not None}
        for names in typed
    ]
    drop, keep, categorical, *_ = choices
    if table.target in drop | categorical:
        raise PipelineError(
            f"{quoted(table.target)} is the target. Take it out of --drop and --categorical."
        )
    if both := sorted(drop & keep):
        raise PipelineError(f"{quoted(both[0])} is in both --drop and --keep. Choose one.")
    return choices


def _fit(
    name: str, cells: pd.Series, reading: Reading, categorical: bool, kept: bool
) -> FittedColumn:
    if categorical or reading["type"] not in ("number", "date"):
        return _fit_category(name, cells, reading, kept)
    values = microseconds(cells.to_numpy()) if reading["type"] == "date" else cells.to_numpy()
    return _fit_quantity(name, values, reading)


def _with_codes(
    fitted: FittedColumn, cells: pd.Series, units: np.ndarray, forecasts: bool
) -> FittedColumn:
    column = fitted.column
    if column["kind"] == "date":
        moments = microseconds(cells.dropna().to_numpy())
        return replace(fitted, column=with_calendar(column, moments, forecasts))
    if column["kind"] == "category" and (coded := coded_category(column, cells, units)):
        return replace(fitted, column=coded, useless=None)
    return fitted


def _fit_quantity(name: str, values: np.ndarray, reading: Reading) -> FittedColumn:
    ordered = np.sort(values[~np.isnan(values)])
    steps = np.diff(ordered)
    steps = steps[steps > 0]
    gaps = len(values) - len(ordered)
    column: Column = {
        "name": name,
        "kind": "date" if reading["type"] == "date" else "number",
        "reading": reading,
        "median": float(np.median(ordered)) if len(ordered) else 0.0,
        "gap_flag": gaps >= max(MIN_GAPS, MIN_GAP_SHARE * len(values)),
    }
    if column["kind"] == "date":
        column["cycles"] = [cycle for cycle in CYCLES if _shows(cycle, ordered, steps)]
    if not len(ordered):
        return FittedColumn(column, {"distinct": 0}, "empty")
    ends = ordered[[0, -1]].tolist()
    if column["kind"] == "date":
        ends = [level_of(end, reading).removesuffix(".000000") for end in ends]
    facts = {"distinct": len(steps) + 1, "lowest": ends[0], "highest": ends[1]}
    return FittedColumn(column, facts, None if len(steps) or column["gap_flag"] else "constant")


def _shows(cycle: str, ordered: np.ndarray, steps: np.ndarray) -> bool:
    span, step = CYCLE_NEEDS[cycle]
    return bool(
        steps.sum() >= span * DAY
        and np.median(steps) < step * DAY
        and np.ptp(ordered % CYCLES[cycle]) > 0
    )


def _fit_category(name: str, cells: pd.Series, reading: Reading, kept: bool) -> FittedColumn:
    counts = cells.value_counts()
    counts = counts[counts > 0]
    is_word = counts.index.astype(object).isin(GAP_WORDS)
    values, words = counts[~is_word], counts[is_word & (counts >= MIN_LEVEL_ROWS)]
    common = values[values >= MIN_LEVEL_ROWS]
    found = _count_labels(values if kept and common.empty else common, reading)
    gaps = Counter(words.to_dict())
    if (other_gaps := len(cells) - int(values.sum() + words.sum())) >= MIN_LEVEL_ROWS:
        gaps[""] = other_gaps
    found.update(gaps)

    commonest = sorted(found, key=lambda level: (-found[level], level))
    # Gaps come first however they are spelt, so that their spelling does not change the model.
    levels = sorted(commonest[:MAX_INDICATORS], key=lambda level: (level not in gaps, level))
    column: Column = {"name": name, "kind": "category", "reading": reading, "levels": levels}
    if len(words):
        column["gap_labels"] = sorted((level for level in commonest if level in gaps), key=bool)

    useless = None
    if len(values) + len(gaps) <= 1:
        useless = "constant" if len(values) else "empty"
    elif common.empty and len(gaps) <= 1:
        rare = f"no value occurs {MIN_LEVEL_ROWS} times"
        useless = "every value is different" if values.max() == 1 else rare
    return FittedColumn(column, {"distinct": len(counts)}, useless)


def _count_labels(counts: pd.Series, reading: Reading) -> Counter[str]:
    """Under the labels that `encode` will look for."""
    codes, names = categories(array_of(counts.index.to_series()), reading)
    found: Counter[str] = Counter()
    for code, count in zip(codes, counts.tolist(), strict=True):
        found[names[code]] += count
    return found


def _alphabetical(column: Column) -> tuple[list[Any], str]:
    """An order that a file's own does not change, with x2 before x10."""
    parts = re.split(r"([0-9]{1,18})", bare(column["name"]))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], column["name"]


def _describe(fitted: FittedColumn, use: str, cells: pd.Series) -> dict[str, Any]:
    column, reading = fitted.column, fitted.column["reading"]
    conventions = {"comma": "decimal comma", "dmy": "day first", "mdy": "month first"}
    details: list[object] = [
        conventions.get(reading["convention"] or ""),
        reading["unit"] and f"in {reading['unit']}",
        reading["missing"] and f"gaps spelt {', '.join(map(quoted, reading['missing']))}",
    ]
    if use == "input":
        details += [
            "levels" in column and f"{len(column['levels'])} levels",
            "hashes" in column and f"{len(column['hashes'][VALUE]):,} levels, coded",
            column.get("cycles") and f"cycles: {', '.join(column['cycles'])}",
            "calendar" in column and f"calendar: {', '.join(['weekday', *column['calendar']])}",
            column.get("gap_flag") and "gaps flagged",
        ]
    return {
        "column": column["name"],
        "use": use,
        "read_as": column["kind"],
        "details": "; ".join(str(detail) for detail in details if detail),
        "gaps": int(cells.isna().sum()),
        **{fact: fitted.facts.get(fact) for fact in ("distinct", "lowest", "highest")},
    }


def _require_inputs(table: Table, plan: Plan, left_out: dict[str, str]) -> None:
    count = len(features(plan))
    if count > MAX_FEATURES:
        raise PipelineError(
            f"the columns of {table.name} make {count:,} features, and the limit is "
            f"{MAX_FEATURES:,}. Leave some out with --drop."
        )
    if count:
        return
    if not left_out:
        raise PipelineError(
            f"{table.name} has no input column beside {quoted(table.target)}. "
            "Add one, or check the --separator."
        )
    reasons = ", ".join(f"{quoted(name)} ({why})" for name, why in list(left_out.items())[:5])
    raise PipelineError(
        f"no input column is left in {table.name}: {reasons}{', …' * (len(left_out) > 5)}. "
        "Add rows or columns, or name one with --keep."
    )

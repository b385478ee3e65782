"""Which form a bias has: the simplest that its rows support, by leave-one-out."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.errors import PipelineError
from pipeline.evaluation.bias import FITTED_TERMS, Bias, Form, Residuals, effective_rows, fit_bias
from pipeline.serving.encoding import Column, categories, column_names, encode
from pipeline.serving.model import Model
from pipeline.serving.quantities import Reading, microseconds
from pipeline.serving.spelling import array_of
from pipeline.tables.coding import MAX_INDICATORS
from pipeline.tables.names import quoted
from pipeline.tables.split import sample
from pipeline.tables.table import Table

# The evidence that each step away from the plain form needs, on the scale of a squared t statistic.
# Choosing one of m columns takes 2·log(m) more.
NEEDS = {"offset": 3, "factor": 3, "line": 6, "by": 7, "numbers as levels": 2}
TELLING_ROWS = 300  # more count as this many, so that a gain must also be large enough to matter
SPARE_ROWS = 4  # not counted: among very few rows, some form fits well by chance
CHOOSING_ROWS = 2000
MOST_LEVELS = 100
SHORTLIST = 4  # forms that compete again without each row

Candidates = dict[Form, float]  # with the evidence that each needs


def candidates(model: Model, table: Table, form: str = "auto", by: str | None = None) -> Candidates:
    """A `form` alone varies with nothing. A `by` alone may be of any form."""
    plain = "factor" if model.is_multiplicative else "offset"
    names = {name: NEEDS[name] * (name != plain) for name in FITTED_TERMS if form in ("auto", name)}
    found: Candidates = {} if by else {Form(name): needs for name, needs in names.items()}
    if form != "auto" and not by:
        return found
    columns = list(_columns(model, table, by))
    for column in columns:
        features = _encoded(column, table)
        needed = NEEDS["by"] + 2 * math.log(len(columns))
        if column["kind"] == "category" and column["reading"]["type"] == "number":
            needed += NEEDS["numbers as levels"]
        found |= {Form(name, column, features): needs + needed for name, needs in names.items()}
    return found


def column_to_vary_with(table: Table, typed: str) -> str:
    if (name := table.column(typed)) == table.target:
        raise PipelineError(f"{quoted(name)} is the target. Give --by another column.")
    return name


def choose_bias(
    rows: Residuals, forms: Candidates, non_negative: bool = False, negligible: float = 0
) -> Bias:
    """The best form. Each row's error is that of the form which is chosen without the row."""
    everything = np.arange(len(rows.actual))
    ranked = _ranked(rows, forms, everything, negligible)
    simplest = min(forms, key=forms.__getitem__)
    shortlist = {form: forms[form] for form in [*ranked[:SHORTLIST], simplest]}
    fits = {ranked[0]: fit_bias(rows, ranked[0], non_negative)}
    best = fits[ranked[0]]
    if len(shortlist) == 1 or len(everything) < 3:
        return best
    errors, standard_errors = np.empty((2, len(everything)))
    # Up to 44 rows are left out one by one. The more there are, the less one of them can sway.
    folds = np.clip(CHOOSING_ROWS // len(everything), 2, len(everything))
    for held in np.array_split(np.random.default_rng(0).permutation(everything), folds):
        form = _ranked(rows, shortlist, np.delete(everything, held), negligible)[0]
        if form not in fits:
            fits[form] = fit_bias(rows, form, non_negative)
        errors[held] = fits[form].errors[held]
        standard_errors[held] = fits[form].standard_errors[held]
    return replace(best, errors=errors, standard_errors=standard_errors)


def _ranked(rows: Residuals, forms: Candidates, among: np.ndarray, negligible: float) -> list[Form]:
    """Best first, by n·log(RMSE · MAE) plus the evidence needed.

    By the RMSE alone, a few large errors would decide. By the MAE alone, they would be ignored.
    Nothing is gained below a `negligible` error.
    """
    if len(forms) == 1:
        return list(forms)
    among = sample(among, CHOOSING_ROWS)
    rows = rows.take(among)
    share = rows.weights / rows.weights.sum()
    count = np.clip(effective_rows(share) - SPARE_ROWS, 0, TELLING_ROWS)
    negligible = max(negligible, 1e-6 * share @ np.abs(rows.prediction))  # float32's rounding

    def cost(form: Form) -> tuple[float, float]:
        sizes = np.abs(fit_bias(rows, form.take(among)).errors)
        errors = np.maximum([math.sqrt(share @ sizes**2), share @ sizes], negligible or 1e-300)
        total = count * np.log(errors).sum() + forms[form]
        return math.inf if math.isnan(total) else total, forms[form]

    return sorted(forms, key=cost)


def _columns(model: Model, table: Table, by: str | None) -> Iterator[Column]:
    """Each is planned anew, since a correction has other levels and needs than a network."""
    inputs = {column["name"]: column for column in model.network_plan["columns"]}
    for name in [column_to_vary_with(table, by)] if by else column_names(model.plan):
        cells, known = table.frame[name], inputs.get(name)
        reading = known["reading"] if known else table.readings[name]
        is_coded = known is not None and "hashes" in known
        if known and is_coded:  # a model never stores a value seen once
            is_seen = _encoded(known, table)[:, 0] > 0
            cells = cells[is_seen | cells.duplicated(keep=False)]
        if not by and cells.nunique(dropna=False) < 2:
            continue
        if cells.dtype.kind not in "fM" or (known and known["kind"] == "category"):
            yield _category(name, cells, reading, is_coded)
            continue
        yield _quantity(name, cells, reading)
        may_be_codes = cells.dtype.kind == "f" and (cells.dropna() % 1 == 0).all()
        if may_be_codes and 2 < cells.nunique() <= min(len(cells) / 2, MOST_LEVELS):
            yield _category(name, cells, reading)


def _category(name: str, cells: pd.Series, reading: Reading, is_coded: bool = False) -> Column:
    codes, labels = categories(array_of(cells), reading)
    levels, counts = np.unique(np.array([*labels, ""], object)[codes], return_counts=True)
    commonest = sorted(levels[np.argsort(-counts, stable=True)[:MOST_LEVELS]]) or [""]
    column: Column = {"name": name, "kind": "category", "reading": reading, "levels": commonest}
    if is_coded or len(levels) > MAX_INDICATORS:
        column["hashing"] = "pending"
    return column


def _quantity(name: str, cells: pd.Series, reading: Reading) -> Column:
    is_date, values = cells.dtype.kind == "M", cells.dropna().to_numpy()
    median = np.median(microseconds(values) if is_date else values) if len(values) else 0
    return {
        "name": name,
        "kind": "date" if is_date else "number",
        "reading": reading,
        "median": float(median),
        "gap_flag": False,
        "cycles": [],
    }


def _encoded(column: Column, table: Table) -> np.ndarray:
    return encode({"target": table.target, "columns": [column]}, table.frame)

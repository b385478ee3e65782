"""Whether a new model should replace the champion."""

from dataclasses import dataclass

import numpy as np

from pipeline.errors import PipelineError
from pipeline.evaluation.bias import left_out_residual
from pipeline.evaluation.scores import rmse_gain
from pipeline.fitting.training import predict_rows
from pipeline.serving.encoding import encode
from pipeline.serving.model import Model
from pipeline.settings import Settings
from pipeline.tables.identity import hash_rows
from pipeline.tables.reading.reader import read_for_model
from pipeline.tables.seen import Seen
from pipeline.tables.table import Table

FEWEST_ROWS = 5
ROUNDING = 1e-5  # share of the RMSE by which copies of one model may differ
ANY, TRUSTED = "rows", "trusted rows"
SUPPLY = "`pipeline register MODEL --name NAME --data FILE`"


@dataclass(frozen=True)
class Contender:
    model: Model
    seen: Seen | None  # None where the record is lost


@dataclass(frozen=True)
class Evidence:
    """Labelled rows that may judge. Any of them may be missing."""

    table: Table | None = None
    trusted: Table | None = None
    truth: Table | None = None
    trained_on: bool = False  # whether the new model has just been trained on the table


@dataclass(frozen=True)
class Decision:
    promoted: bool
    reason: str
    rmse: float | None = None
    champion_rmse: float | None = None
    standard_error: float | None = None
    rows: int | None = None


def judge(new: Contender, champion: Contender, evidence: Evidence, settings: Settings) -> Decision:
    target, old_target = new.model.plan["target"], champion.model.plan["target"]
    if target.strip().casefold() != old_target.strip().casefold():
        return Decision(
            False,
            f'the champion predicts "{old_target}", not "{target}". Register under another '
            "--name, or replace it with --alias champion.",
        )
    if new.seen is None or champion.seen is None:
        return Decision(
            False,
            f"there is no record of the rows that the {'champion' if new.seen else 'new model'} "
            "has seen. Compare them with `pipeline evaluate`, then use --alias champion.",
        )
    try:
        table, label = _judges(new, champion, evidence, settings)
        if table is None:
            return _too_few(0, label)
        if table is evidence.table and evidence.trained_on and (change := _resplit(new, champion)):
            return Decision(False, change)
        errors, old_errors = (_honest_errors(each, table, settings) for each in (new, champion))
    except PipelineError as error:
        return Decision(False, f"the two cannot be scored on the same rows: {error}")
    fair = ~np.isnan(errors + old_errors)
    if (rows := int(fair.sum())) < FEWEST_ROWS:
        return _too_few(rows, label)
    groups = None
    if settings.group and table is evidence.table:
        groups = hash_rows(table.frame, [table.column(settings.group)])[fair]
    gain, standard_error = rmse_gain(errors[fair], old_errors[fair], groups)
    rmse = float(np.sqrt(np.mean(errors[fair] ** 2)))
    promoted = gain > max(standard_error, ROUNDING * rmse)
    verdict = "lower" if promoted else "not lower"
    reason = (
        f"its RMSE of {rmse:.4g} is {verdict} than the champion's {rmse + gain:.4g} by more than "
        f"the standard error ({standard_error:.2g}), on {rows:,} {label} that neither has seen."
    )
    return Decision(promoted, reason, rmse, rmse + gain, standard_error, rows)


def overrules(contender: Contender, table: Table, settings: Settings, trained_on: bool) -> bool:
    """Whether its trusted rows have declared labels like this table's biased.

    A table that holds those rows agrees with them. Else a table is suspect if a model is being
    trained on it, or if it continues the one that the contender was trained on.
    """
    model, seen = contender.model, contender.seen
    if model.facts["correction"] != "reference" or seen is None:
        return False
    own = read_for_model(table.frame, model.plan, settings)
    if seen.has_correction_in(own):
        return False
    matches = int(seen.mask(own, "trained").sum())
    return trained_on or (matches > 0 and not seen.is_chance(own, matches))


def _judges(
    new: Contender, champion: Contender, evidence: Evidence, settings: Settings
) -> tuple[Table | None, str]:
    """The rows that may judge, and what to call them."""
    table, both = evidence.table, (new, champion)
    if evidence.trusted is None:
        if table is None and all(each.model.facts["correction"] != "reference" for each in both):
            return None, ANY
        if table and not any(overrules(c, table, settings, evidence.trained_on) for c in both):
            return table, ANY
    return (evidence.truth, "rows of the truth") if evidence.truth else (evidence.trusted, TRUSTED)


def _resplit(new: Contender, champion: Contender) -> str | None:
    """Under two kinds of split, one model has seen the groups or times that test the other."""
    now, then = (each.model.facts["split"] for each in (new, champion))
    if now.casefold() == then.casefold():
        return None
    return (
        f"the champion was split {then} and this model {now}, so no rows of the table are fair to "
        f"both. Split alike, or supply new rows with {SUPPLY}."
    )


def _too_few(rows: int, label: str) -> Decision:
    need = f"comparing needs at least {FEWEST_ROWS} {label} that neither model has seen"
    how = SUPPLY
    if label == TRUSTED:
        need = f"a correction on trusted rows overrules the table's labels, so {need}"
        how = f"{SUPPLY}, or retrain with --reference FILE"
    return Decision(False, f"{need}, and has {rows}. Supply them with {how}.", rows=rows)


def _honest_errors(contender: Contender, table: Table, settings: Settings) -> np.ndarray:
    """NaN on the rows that it has seen. Those that corrected it count as leave-one-out."""
    model, seen = contender.model, contender.seen
    assert seen is not None
    own = read_for_model(table.frame, model.plan, settings)
    actual, matrix = own.frame[own.target].to_numpy(), encode(model.plan, own.frame)
    prediction = np.full(len(actual), np.nan)
    untrained = ~seen.mask(own, "trained")
    prediction[untrained] = predict_rows(model, matrix, np.flatnonzero(untrained))
    errors = actual - prediction
    if (corrected := seen.mask(own, "corrected") & untrained).any():
        errors[corrected] = left_out_residual(
            errors[corrected], prediction[corrected], model.log_target, seen.count("corrected")
        )
    return errors

"""Whether a new model should replace the champion."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pipeline.errors import PipelineError
from pipeline.evaluation.comparison import CLEAR, Comparison, compare
from pipeline.evaluation.correcting import left_out_errors
from pipeline.evaluation.harm import harms_most
from pipeline.fitting.predicting import predict_rows
from pipeline.serving.model import Model
from pipeline.settings import Settings
from pipeline.tables.identity import hash_rows
from pipeline.tables.names import find_names
from pipeline.tables.reading.reader import read_for_model
from pipeline.tables.seen import Seen
from pipeline.tables.table import Table

FEWEST_ROWS = 5
MATTERS = 0.01  # share of the champion's error, which a gain or a loss must exceed
ROUNDING = 1e-5  # share of the labels' deviation by which copies of one model may differ

Judges = Literal["table", "trusted", "truth"]  # which rows of the evidence
Ground = Literal[
    "first",
    "by_hand",
    "worse_than_mean",
    "better",
    "newer",
    "level",
    "worse",
    "harms_most_rows",
    "other_target",
    "other_split",
    "no_record",
    "unreadable",
    "too_few",
]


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
    ground: Ground
    # For the new model, then the champion: its target, its split, or whether it has a record.
    differing: tuple[object, ...] = ()
    judges: Judges = "table"
    rows: int | None = None
    comparison: Comparison | None = None  # of the new model with the champion
    lost: tuple[str, ...] = ()  # the champion's inputs that it got as gaps
    error: PipelineError | None = None  # why one of them cannot read the rows


@dataclass(frozen=True)
class Registration:
    name: str
    version: int
    alias: str | None  # set by hand
    decision: Decision
    champion_version: int | None  # after the decision


def judge_first(model: Model) -> Decision:
    """Where there is no champion yet."""
    useless = model.facts.get("worse_than_mean", False)
    return Decision(not useless, "worse_than_mean" if useless else "first")


def knows_newer_rows(table: Table, champion: Contender, settings: Settings) -> bool:
    """Whether a model of this whole table, under --time, has learned from later rows."""
    if settings.time is None or champion.seen is None:
        return False
    times, latest = table.times(settings.time), champion.model.facts.get("latest_time")
    if latest is None:  # a model of format 1 shows it only by the rows that it has seen
        with suppress(PipelineError, ValueError):
            latest = times[champion.seen.mask(_read_by(champion.model, table, settings))].max()
    return latest is not None and bool(times.max() > latest)


def unseen_by(contender: Contender, table: Table, settings: Settings) -> np.ndarray:
    """(row,) of bool."""
    assert contender.seen is not None
    return ~contender.seen.mask(_read_by(contender.model, table, settings), relabelled=True)


def judge(
    new: Contender, champion: Contender, evidence: Evidence, settings: Settings, newer: bool = False
) -> Decision:
    """The new model must be clearly better or, if it knows `newer` rows, not clearly worse."""
    both = new, champion
    targets = tuple(each.model.plan["target"] for each in both)
    if len({target.strip().casefold() for target in targets}) > 1:
        return Decision(False, "other_target", targets)
    if new.seen is None or champion.seen is None:
        return Decision(False, "no_record", tuple(each.seen is not None for each in both))
    try:
        table, judges = _judges(new, champion, evidence, settings)
        if table is None:
            return Decision(False, "too_few", judges=judges, rows=0)
        # Under two kinds of split, one model has seen the groups or times that test the other.
        splits = tuple(each.model.facts["split"] for each in both)
        if judges == "table" and evidence.trained_on and len(set(map(str.casefold, splits))) > 1:
            return Decision(False, "other_split", splits)
        errors, old_errors = (_honest_errors(each, table, judges, settings) for each in both)
    except PipelineError as error:
        return Decision(False, "unreadable", error=error)
    fair = ~np.isnan(errors + old_errors)
    if (rows := int(fair.sum())) < FEWEST_ROWS:
        wins = newer and judges == "table"
        return Decision(wins, "newer" if wins else "too_few", judges=judges, rows=rows)
    groups = None
    if settings.group and judges == "table":
        groups = hash_rows(table.frame, [table.column(settings.group)])[fair]
    metric = settings.metric or new.model.facts.get("metric", "rmse")
    actual, weights = table.labels[fair], table.weights[fair]
    found = compare(
        actual, actual - errors[fair], actual - old_errors[fair], weights, groups, metric
    )
    ground = _ground(found, ROUNDING * actual.std(), newer)
    if ground == "better" and new.model.facts["correction"] == "reference":
        compared = actual, errors[fair], old_errors[fair], weights
        if harms_most(*compared, new.model.is_multiplicative, margin=0.5):
            ground = "harms_most_rows"
    lost = tuple(_lost_inputs(champion.model, table))
    return Decision(ground in ("better", "newer"), ground, (), judges, rows, found, lost)


def _ground(found: Comparison, rounding: float, newer: bool) -> Ground:
    matters = abs(found.share) > MATTERS and abs(found.gain) > rounding
    if matters and found.standing(1) > 0:
        return "better"
    if matters and found.standing(CLEAR) < 0:
        return "worse"
    return "newer" if newer else "level"


def _lost_inputs(model: Model, table: Table) -> list[str]:
    """Those that the table lacks, or that held numbers or dates and now hold something else."""
    columns = model.plan["columns"]
    found = find_names([each["name"] for each in columns], list(table.frame.columns), table.name)
    return [
        name
        for each in columns
        if (name := each["name"]) not in found
        or (
            each["kind"] != "category"
            and table.readings[found[name]]["type"] not in (each["kind"], "boolean")
        )
    ]


def _read_by(model: Model, table: Table, settings: Settings) -> Table:
    """The table as this model reads it, with gaps for the inputs that it has lost."""
    lost = _lost_inputs(model, table)
    stale = find_names(lost, list(table.frame.columns), table.name).values()
    frame = table.frame.drop(columns=list(stale))
    return read_for_model(frame.reindex(columns=[*frame.columns, *lost]), model.plan, settings)


def overrules(contender: Contender, table: Table, settings: Settings, trained_on: bool) -> bool:
    """Whether its trusted rows have declared labels like this table's biased.

    A table that holds those rows agrees with them. Else a table is suspect if a model is being
    trained on it, or if it continues the one that the contender was trained on.
    """
    model, seen = contender.model, contender.seen
    if model.facts["correction"] != "reference" or seen is None:
        return False
    own = _read_by(model, table, settings)
    if seen.has_correction_in(own):
        return False
    matches = int(seen.mask(own, "trained").sum())
    return trained_on or (matches > 0 and not seen.is_chance(own, matches))


def _judges(
    new: Contender, champion: Contender, evidence: Evidence, settings: Settings
) -> tuple[Table | None, Judges]:
    table, both = evidence.table, (new, champion)
    if evidence.trusted is None:
        if table is None and all(each.model.facts["correction"] != "reference" for each in both):
            return None, "table"
        if table and not any(overrules(c, table, settings, evidence.trained_on) for c in both):
            return table, "table"
    return (evidence.truth, "truth") if evidence.truth else (evidence.trusted, "trusted")


def _honest_errors(
    contender: Contender, table: Table, judges: Judges, settings: Settings
) -> np.ndarray:
    """NaN on the rows that it has seen. Those that corrected it count as leave-one-out."""
    model, seen = contender.model, contender.seen
    assert seen is not None
    own = replace(_read_by(model, table, settings), weight=table.weight)
    actual, matrix = own.labels, model.encode(own.frame)
    prediction = np.full(len(actual), np.nan)
    # Trusted rows may be an audit of trained ones, whose true labels no model has seen.
    untrained = ~seen.mask(own, "trained", relabelled=judges == "table")
    prediction[untrained] = predict_rows(model, matrix, np.flatnonzero(untrained))
    errors = actual - prediction
    if (corrected := seen.mask(own, "corrected") & untrained).any():
        errors[corrected] = left_out_errors(model, own, errors, corrected, seen.count("corrected"))
    return errors

"""Judges a new fit against the champion, with a stand-in where few rows are new to both.

A stand-in is one side's recipe, trained again without the rows that are to judge it.
"""

import math
from dataclasses import replace

import numpy as np

from pipeline import workflow
from pipeline.commands.handoff import read_handoff
from pipeline.commands.stored import StoredModel
from pipeline.errors import PipelineError
from pipeline.evaluation.gate import (
    Contender,
    Decision,
    Evidence,
    judge,
    knows_newer_rows,
    unseen_by,
)
from pipeline.evaluation.truth import truth_table
from pipeline.fit import Fit
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import prepare
from pipeline.fitting.ranges import Values
from pipeline.models import kind_of
from pipeline.settings import COLUMNS, MODEL, TRAINING, Settings, names_in
from pipeline.tables.seen import Seen
from pipeline.tables.split import sample
from pipeline.tables.table import Table
from pipeline.task import Handoff, Task
from pipeline.tracking.store import Store

SET_THE_CUT_OFF = ("target", "time", "test_fraction", "weight")


def judge_fit(fit: Fit, champion: StoredModel, store: Store) -> Decision:
    task, settings, table = fit.task, fit.task.settings, fit.task.prepared.table
    trusted = task.reference.table if task.reference else None
    evidence = Evidence(table, trusted, truth_table(task.truth, fit.model), trained_on=True)
    new, old = Contender(fit.model, fit.seen), champion.contender
    newer = knows_newer_rows(table, old, settings)
    if task.through_last_row and trusted is None:
        new, old = _at_one_cut_off(fit, champion, store)
    decision = judge(new, old, evidence, settings, newer)
    if decision.judges != "table" or decision.rows is None or settings.time or settings.group:
        return decision
    # Other inputs, labels or seeds deal the rows afresh, so that two test sets barely overlap.
    wanted = len(task.prepared.split.test)
    if 2 * decision.rows >= wanted:
        return decision
    judges = sample(np.flatnonzero(unseen_by(old, table, settings)), wanted)
    if 2 * decision.rows >= len(judges):
        return decision
    return judge(_trained_without(judges, fit), old, evidence, settings)


def _trained_without(rows: np.ndarray, fit: Fit) -> Contender:
    table, columns = fit.task.prepared.table, fit.task.prepared.columns
    rest = replace(table, frame=table.frame.drop(index=rows).reset_index(drop=True))
    drop = tuple(name for name in columns.left_out if name in table.frame)
    settings = replace(fit.task.settings, test_fraction=0.0, drop=drop, wild_labels="keep")
    again = _fit_again(rest, settings, fit.task.kind, fit.handoff.finalists)
    prepared = again.task.prepared
    return Contender(again.model, Seen().trained_on(rest, again.model.plan, prepared.split.rows))


def _at_one_cut_off(fit: Fit, champion: StoredModel, store: Store) -> tuple[Contender, Contender]:
    """Under --time, both sides as they stand where the new model's test rows begin."""
    task, facts = fit.task, champion.model.facts
    new = Contender(fit.scored.model, task.handoff.seen)
    knows_test_rows = facts.get("latest_time", -math.inf) > new.model.facts["latest_time"]
    comparable = facts["split"] == new.model.facts["split"] and facts["correction"] != "reference"
    same_target = champion.model.plan["target"] == new.model.plan["target"]
    if knows_test_rows and comparable and same_target and champion.location.run_id:
        try:
            return new, _retrained(read_handoff(store, champion.location.run_id), task, new)
        except PipelineError:  # its recipe is lost, or does not suit today's table
            pass
    return new, champion.contender


def _retrained(recipe: Handoff, task: Task, new: Contender) -> Contender:
    shared = {name: getattr(task.settings, name) for name in SET_THE_CUT_OFF}
    settings = replace(
        Settings(**recipe.given), **shared, device=task.settings.device, wild_labels="keep"
    )
    fitting = names_in(COLUMNS, MODEL, TRAINING)
    if all(getattr(settings, name) == getattr(task.settings, name) for name in fitting):
        return new
    kind = kind_of(settings.model)(settings.model, task.kind.folder)
    if kind.is_users_code and kind != task.kind:
        raise PipelineError("only code that the command names is imported.")
    again = _fit_again(task.prepared.table, settings, kind, recipe.finalists)
    return Contender(again.scored.model, new.seen)


def _fit_again(table: Table, settings: Settings, kind: Kind, finalists: list[Values]) -> Fit:
    handoff = Handoff().with_finalists(finalists)
    return workflow.fit(
        Task(prepare(table, settings), settings, kind, searches=False, handoff=handoff)
    )

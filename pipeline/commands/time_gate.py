"""The gate under --time, where a shipped model has learned from every row that could judge it.

Both sides are therefore judged as they stand at one cut-off: where the new model's test begins.
"""

import math
from dataclasses import replace

from pipeline import workflow
from pipeline.commands.handoff import read_handoff
from pipeline.commands.stored import StoredModel
from pipeline.errors import PipelineError
from pipeline.evaluation.gate import Contender
from pipeline.fit import Fit
from pipeline.fitting.prepared import prepare
from pipeline.models import kind_of
from pipeline.settings import COLUMNS, MODEL, TRAINING, Settings, rules
from pipeline.task import Handoff, Task
from pipeline.tracking.store import Store

SET_THE_CUT_OFF = ("target", "time", "test_fraction", "weight")


def at_one_cut_off(fit: Fit, champion: StoredModel, store: Store) -> tuple[Contender, Contender]:
    """The new model before its refit, and the champion or, if that has seen more, its recipe."""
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
    return new, Contender(champion.model, champion.seen)


def _retrained(recipe: Handoff, task: Task, new: Contender) -> Contender:
    shared = {name: getattr(task.settings, name) for name in SET_THE_CUT_OFF}
    settings = replace(
        Settings(**recipe.given), **shared, device=task.settings.device, wild_labels="keep"
    )
    fitting = [
        n for n, rule in rules(Settings).items() if rule.section in (COLUMNS, MODEL, TRAINING)
    ]
    if all(getattr(settings, name) == getattr(task.settings, name) for name in fitting):
        return new
    kind = kind_of(settings.model)(settings.model, task.kind.folder)
    if kind.is_users_code and kind != task.kind:
        raise PipelineError("only code that the command names is imported.")
    prepared = prepare(task.prepared.table, settings)
    again = Task(prepared, settings, kind, searches=False, handoff=Handoff(values=recipe.values))
    return Contender(workflow.fit(again).scored.model, new.seen)

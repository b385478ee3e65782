"""correct: recalibrate a model on fresh or trusted rows, as a new model, without retraining."""

from pathlib import Path

import numpy as np

from pipeline.commands import wording
from pipeline.commands.context import Context
from pipeline.commands.findings import Findings
from pipeline.commands.hints import open_ui, use_model
from pipeline.commands.models import Publisher, keeping, log_rows, open_model, record_model
from pipeline.commands.register import add_version, truth_table
from pipeline.commands.report import Reporter
from pipeline.commands.result import Result
from pipeline.commands.task import known_truth, unseen_rows
from pipeline.evaluation.correcting import correct_on_reference
from pipeline.evaluation.gate import Contender, Evidence
from pipeline.serving.encoding import encode
from pipeline.settings import Settings
from pipeline.tables.identity import hash_rows
from pipeline.tables.reading.reader import read_for_model
from pipeline.tracking.registry import check_name


def correct(uri: str, data: Path | str, settings: Settings, context: Context) -> Result:
    if settings.name is not None:
        check_name(settings.name)
    notes: list[str] = []
    with context.timing("read"):
        old = open_model(uri)
        plan = old.model.plan
        whole = read_for_model(data, plan, settings)
        table = unseen_rows(whole, old.seen and old.seen.without_correction(), notes)
        truth = truth_table(known_truth(data, whole), old.model)
    with context.timing("correct"):
        actual = table.frame[table.target].to_numpy()
        new = correct_on_reference(old.model, encode(plan, table.frame), actual)
        seen = old.seen and old.seen.corrected_on(table, plan, np.arange(len(actual)))
    assert new.estimate
    with record_model(old, "correct", settings, context) as record:
        log_rows(record, uri, whole, table, notes)
        found = Findings(record, table.target, {"correction": "reference"})
        found.tags["corrected_from"] = old.uri
        found.add_correction(new.estimate)
        found.add_trusted(table, new.model, new.estimate)
        if truth:
            rows = wording.count(len(truth.frame), "fresh row")
            hashes = hash_rows(truth.frame, truth.frame.columns)
            labels = truth.frame[truth.target].to_numpy()
            found.add_truth(rows, hashes, new.model, encode(plan, truth.frame), labels, leads=True)
        reporter = Reporter(record, plan["target"])
        with keeping(new.model, seen, settings.name):
            Publisher(record, new.model, seen).log(found.tags)
            found.log()
            if settings.name is not None:
                add_version(
                    Contender(new.model, seen), Evidence(None, table, truth), settings, record
                )
        record.summary.commands += use_model(record, data, settings) + open_ui(record.run.store)
        reporter.write()
    return record.result

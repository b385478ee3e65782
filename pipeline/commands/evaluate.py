"""evaluate: error, bias, coverage and drift on new rows, and what to do about them."""

import re
from pathlib import Path

import numpy as np

from pipeline.commands import report, wording
from pipeline.commands.context import Context
from pipeline.commands.findings import Findings
from pipeline.commands.hints import reading_options
from pipeline.commands.models import log_rows, open_model, record_model
from pipeline.commands.record import Record
from pipeline.commands.result import Result
from pipeline.commands.task import known_truth, unseen_rows
from pipeline.evaluation.gate import Contender, overrules
from pipeline.evaluation.health import Health, check_health
from pipeline.present.text import number
from pipeline.serving.encoding import encode
from pipeline.settings import Settings
from pipeline.tables.generator import input_names, true_values
from pipeline.tables.identity import hash_rows
from pipeline.tables.reading.reader import read_for_model


def evaluate(
    uri: str, data: Path | str, max_rmse: float | None, settings: Settings, context: Context
) -> Result:
    notes: list[str] = []
    with context.timing("read"):
        opened = open_model(uri)
        model = opened.model
        whole = read_for_model(data, model.plan, settings)
        table = unseen_rows(whole, opened.seen, notes)
        matrix, actual = encode(model.plan, table.frame), table.frame[table.target].to_numpy()
    with context.timing("evaluate"):
        overruled = overrules(Contender(model, opened.seen), whole, settings, trained_on=False)
        health = check_health(model, matrix, actual, overruled)
    with record_model(opened, "evaluate", settings, context) as record:
        record.result.model_uri, record.result.model = opened.uri, model
        log_rows(record, uri, whole, table, notes)
        rows = wording.count(len(actual), "new row")
        hashes = hash_rows(table.frame, table.frame.columns)
        found = Findings(record, table.target, {"max_rmse": max_rmse})
        found.add_score("eval", health.own)
        found.add_scores(rows, {"this model": health.own})
        found.add_intervals("eval", model, health.coverage, rows)
        found.lead_with("eval_rmse", hashes)
        found.metrics["eval_rmse_if_corrected"] = health.corrected_rmse
        found.metrics["drifted_inputs"] = sum(each.drifted for each in health.drift)
        found.tags["recommendation"] = health.recommendation
        if truth := known_truth(data, whole):
            exact = true_values(truth, table.frame[input_names(truth)].to_numpy())
            if not np.allclose(exact, actual):
                found.add_truth(rows, hashes, model, matrix, exact, leads=False)
        record.report["predictions"] = report.predictions(
            "new rows", model, actual, health.prediction, matrix
        )
        _describe(health, rows, model.log_target, record)
        _describe_drift(health, record)
        if health.recommendation == "correct" and isinstance(data, Path):
            options = reading_options(settings)
            if registered := re.match(r"models:/([^/@]+)[/@].", uri):
                options.append(f"--name={registered[1]}")
            record.summary.commands.append(["pipeline", "correct", uri, str(data), *options])
        if max_rmse is not None and not health.own.rmse <= max_rmse:
            record.summary.failure = (
                f"the RMSE of {health.own.rmse:.6g} is above --max-rmse {max_rmse:g}."
            )
        reporter = report.Reporter(record, table.target)
        found.log()
        reporter.write()
    return record.result


def _describe(health: Health, rows: str, by_factor: bool, record: Record) -> None:
    then = (
        f", against {number(health.expected_rmse)} when it was made" if health.expected_rmse else ""
    )
    corrected = number(health.corrected_rmse)
    helps = health.corrected_rmse < health.own.rmse
    too_little = f"would bring that only to {corrected}" if helps else "would not help"
    advice = {
        "keep": "The model holds.",
        "check": "These are labels that its trusted rows overruled, so they cannot judge its bias. "
        f"Apart from that, the RMSE is {corrected}. Evaluate on trusted rows.",
        "correct": f"It is biased: `pipeline correct` would bring that to {corrected}.",
        "retrain": f"A correction {too_little}: retrain on recent rows.",
    }[health.recommendation]
    summary = record.summary
    summary.verdict = f"RMSE {number(health.own.rmse)} on {rows}{then}. {advice}"
    summary.notes += wording.trend(health.bias.slope, by_factor)
    record.result.details["recommendation"] = health.recommendation


def _describe_drift(health: Health, record: Record) -> None:
    drifted = [
        f'"{each.column}" ({each.shift:.0%} of rows moved)' for each in health.drift if each.drifted
    ]
    outside = [
        f'"{each.column}" ({wording.count(each.outside, "row")})'
        for each in sorted(health.drift, key=lambda each: -each.outside)
        if each.outside
    ]
    record.summary.facts["Drifted"] = wording.listing(drifted) or "no input"
    record.summary.facts["Out of range"] = wording.listing(outside) or "no input"
    if drifted and health.recommendation == "keep":
        record.summary.notes.append("Inputs have drifted. The error holds so far; plan to retrain.")
    entries = record.result.details["drift"] = [vars(each) for each in health.drift]
    record.write_json("drift.json", entries)

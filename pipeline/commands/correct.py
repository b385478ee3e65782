"""correct: recalibrate a model on fresh or trusted rows, as a new model, without retraining."""

from pathlib import Path

from pipeline.commands.context import Context
from pipeline.commands.publishing import keeping, publish
from pipeline.commands.recording import open_recording
from pipeline.commands.register import add_version, judging
from pipeline.commands.stored import log_rows, open_model
from pipeline.evaluation.correcting import correct_on_reference
from pipeline.evaluation.gate import Contender, Evidence
from pipeline.evaluation.truth import score_on_truth_table, truth_table
from pipeline.present.figures.plots import Plots
from pipeline.present.findings.accuracy import against_truth
from pipeline.present.findings.corrections import correction, on_trusted_rows
from pipeline.present.next_commands import open_ui, predict_with
from pipeline.present.plotting import plot_bias, plot_trusted
from pipeline.present.result import Result
from pipeline.settings import Settings
from pipeline.tables.generator import truth_of
from pipeline.tables.unseen import unseen_rows
from pipeline.text import count
from pipeline.tracking.registry import check_name
from pipeline.tracking.store import open_store


def correct(uri: str, data: Path | str, settings: Settings, context: Context) -> Result:
    if settings.name is not None:
        check_name(settings.name)
    with context.timing("read"):
        old = open_model(uri)
        plan = old.model.network_plan
        whole = old.read(data, settings)
        trusted = unseen_rows(whole, old.seen and old.seen.without_correction())
        exact = truth_table(truth_of(data, whole.target), old.model)
    with context.timing("correct"):
        corrected = correct_on_reference(old.model, trusted.table, settings)
        model, estimate = corrected.model, corrected.estimate
        assert estimate
        seen = old.seen and old.seen.corrected_on(trusted.table, plan)
        truth = score_on_truth_table(model, exact) if exact else None

    found = correction(estimate, model, "new") + on_trusted_rows(estimate, trusted, "new")
    if truth:
        found += against_truth(truth, count(len(truth.exact), "fresh row"), model, leads=True)
    tags = {"corrected_from": old.location.uri}
    params = {"correction": "reference", "form": settings.form, "by": settings.by}
    found += Result(model=model, params=params, tags=tags)
    shown = plot_trusted(estimate, truth)
    plots = Plots(target=plan["target"], predictions=shown, bias=plot_bias(estimate))

    store = open_store()
    with open_recording(store, old.heading("correct", settings), context) as recording:
        result = log_rows(recording, uri, trusted, data) + found
        with keeping(model, seen, settings.name):
            drawn = recording.draw(plots)
            recording.log(result := result + publish(result, seen, recording))
            if settings.name is not None:
                evidence = Evidence(None, trusted.table, exact)
                result += add_version(
                    result, judging(Contender(model, seen), evidence, settings), settings, recording
                )
        recording.report(result, plots, drawn)
    following = predict_with(result.best_uri, data, settings)
    return result + recording.closing + following + open_ui(store)

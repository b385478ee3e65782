"""evaluate: error, bias, coverage and drift on new rows, and what to do about them."""

from dataclasses import replace
from pathlib import Path

from pipeline.commands.context import Context
from pipeline.commands.recording import open_recording
from pipeline.commands.stored import log_rows, open_model
from pipeline.evaluation.gate import overrules
from pipeline.evaluation.monitoring import evaluate_model
from pipeline.present.figures.plots import Plots
from pipeline.present.findings.of_evaluation import describe_evaluation, limits
from pipeline.present.next_commands import correct_with
from pipeline.present.plotting import plot_predictions
from pipeline.present.result import Result
from pipeline.settings import Settings
from pipeline.tables.generator import truth_of
from pipeline.tables.unseen import unseen_rows
from pipeline.tracking.store import open_store


def evaluate(
    uri: str,
    data: Path | str,
    max_rmse: float | None,
    min_coverage: float | None,
    settings: Settings,
    context: Context,
) -> Result:
    with context.timing("read"):
        stored = open_model(uri)
        model = stored.model
        rows = unseen_rows(stored.read(data, settings), stored.seen, relabelled=True)
    with context.timing("evaluate"):
        overruled = overrules(stored.contender, rows.whole, settings, trained_on=False)
        found = evaluate_model(model, rows, overruled, truth_of(data, rows.whole.target))

    shown = plot_predictions("new rows", model, found.matrix, rows.labels, found.uncorrected)
    shown = replace(shown, uncorrected=shown.corrected)  # the model is judged whole, as it serves
    described = describe_evaluation(found, settings.by) + limits(found, max_rmse, min_coverage)
    with open_recording(open_store(), stored.heading("evaluate", settings), context) as recording:
        result = log_rows(recording, uri, rows, data) + Result(model_uri=stored.location.uri)
        recording.log(result := result + described)
        recording.report(result, Plots(target=rows.whole.target, predictions=shown))
    advised = correct_with(uri, data, settings) if found.recommendation == "correct" else Result()
    return result + recording.closing + advised

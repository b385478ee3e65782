"""Gathers what a run's figures and report show."""

import numpy as np

from pipeline.commands.record import Record
from pipeline.commands.task import Task
from pipeline.engine.curves import average
from pipeline.engine.job import Outcome
from pipeline.evaluation.correcting import measure_bias
from pipeline.evaluation.explaining import models_by_epoch
from pipeline.evaluation.scores import Score
from pipeline.fitting.training import Trained
from pipeline.present.content import Content, ScoreRow, Scores
from pipeline.present.figures.plots import Curves, LineFit, Predictions
from pipeline.present.page import write_figures, write_report
from pipeline.serving.encoding import encode
from pipeline.serving.model import Model
from pipeline.tables.generator import input_names, true_values
from pipeline.tables.split import sample

MOST_POINTS = 1500
GRID_POINTS = 120


class Reporter:
    """Starts on the figures at once, so that they are drawn while the run does other things."""

    def __init__(self, record: Record, target: str) -> None:
        self._record, self._target = record, target
        with record.context.timing("report"):
            self._drawn = record.context.errand(write_figures, self._content(), record.artifacts)

    def write(self) -> None:
        with self._record.context.timing("report"):
            self._drawn()
            write_report(self._content(), self._record.artifacts)

    def _content(self) -> Content:
        record, summary = self._record, self._record.summary
        in_sections = ("Correction", "Intervals", "Equation")
        return Content(
            title=summary.title,
            target=self._target,
            verdict=summary.verdict,
            facts={key: fact for key, fact in summary.facts.items() if key not in in_sections},
            notes=summary.notes,
            settings=record.result.params,
            load_code=_load_code(record),
            **record.report,
        )


def _load_code(record: Record) -> str:
    result = record.result
    if result.model_uri is None:
        return ""
    return (
        "import mlflow\nimport pandas as pd\n\n"
        f"mlflow.set_tracking_uri({result.tracking_uri!r})\n"
        f"model = mlflow.pyfunc.load_model({result.best_uri!r})\n"
        'rows = pd.read_csv("new.csv")\n'
        "model.predict(rows)\n"
        'model.predict(rows, params={"coverage": 0.9})  # prediction, lower, upper'
    )


def score_table(rows: str, scores: dict[str, Score]) -> Scores:
    return Scores(
        rows, [ScoreRow(label.capitalize(), **vars(each)) for label, each in scores.items()]
    )


def curves(label: str, outcomes: list[Outcome], validated: list[Outcome]) -> Curves:
    return Curves(
        label,
        average([outcome.train_losses for outcome in outcomes]),
        average([outcome.val_rmses for outcome in validated]),
        diverged=any(outcome.ending == "diverged" for outcome in outcomes),
    )


def predictions(
    rows: str, model: Model, actual: np.ndarray, prediction: np.ndarray, matrix: np.ndarray | None
) -> Predictions:
    """With the rows' `matrix`, intervals are shown too."""
    few = sample(np.arange(len(actual)), MOST_POINTS)
    lower = upper = None
    if matrix is not None and model.intervals.supports(0.9):
        lower, upper = model.bounds(matrix[few], prediction[few], 0.9)
    prediction = prediction[few]
    return Predictions(rows, actual[few], model.uncorrected(prediction), prediction, lower, upper)


def line_fit(task: Task, trained: Trained, model: Model) -> LineFit | None:
    """The fit by epoch, for a table with one numeric input."""
    prepared, (feature, *others) = task.prepared, task.prepared.features
    if others or not feature.numeric:
        return None
    rows = sample(prepared.split.rows, MOST_POINTS)
    matrix, labels = prepared.matrix[rows], prepared.target[rows]
    grid = np.linspace(matrix.min(0), matrix.max(0), GRID_POINTS, dtype=np.float32)

    def raw(encoded: np.ndarray) -> np.ndarray:
        return encoded[:, 0].astype(float) + feature.centre

    trusted, judges = None, (matrix, labels)
    if (reference := task.reference) is not None:
        some = reference.frame.iloc[sample(np.arange(len(reference.frame)), MOST_POINTS)]
        judges = encode(model.plan, some), some[reference.target].to_numpy()
        trusted = raw(judges[0]), judges[1]
    models = models_by_epoch(prepared, trained)
    fits = np.array([each.predict_encoded(grid) for each in models.values()])
    corrected = None
    if model.facts["correction"] != "none":
        corrected = np.array([
            measure_bias(model, judges[1], np.interp(judges[0][:, 0], grid[:, 0], fit))
            .correction.apply(fit)
            for fit in fits
        ])  # fmt: skip
        corrected[-1] = model.predict_encoded(grid)
    truth = None
    if task.truth and input_names(task.truth) == [feature.column]:
        truth = true_values(task.truth, raw(grid)[:, None])
    return LineFit(
        feature.name, raw(matrix), labels, raw(grid), list(models), fits, corrected, truth, trusted
    )

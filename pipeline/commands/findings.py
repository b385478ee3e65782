"""Each kind of finding, told once: as metrics, in the summary and in the report."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.commands import report, wording
from pipeline.commands.record import HEADLINE, SCORED_ROWS, Record
from pipeline.engine.job import Curve
from pipeline.evaluation.correcting import Estimate
from pipeline.evaluation.scores import Score, score
from pipeline.evaluation.scoring import Coverage
from pipeline.present.text import number
from pipeline.serving.encoding import encode
from pipeline.serving.model import Model
from pipeline.tables.identity import digest, hash_rows
from pipeline.tables.table import Table


@dataclass
class Findings:
    """Gathered first, and logged in one batch."""

    record: Record
    target: str
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)

    def log(self) -> None:
        tags = {**self.tags, "mlflow.note.content": self.record.summary.verdict}
        self.record.log(self.params, self.metrics, self.curves, tags)

    def lead_with(self, metric: str, row_hashes: np.ndarray) -> None:
        rows = f"{digest(np.sort(row_hashes))} {self.target}"
        self.tags |= {HEADLINE: metric, SCORED_ROWS: rows}

    def add_score(self, prefix: str, found: Score) -> None:
        self.metrics |= {f"{prefix}_{name}": value for name, value in vars(found).items()}

    def add_scores(self, rows: str, scores: dict[str, Score]) -> None:
        self.record.report["scores"] = report.score_table(rows, scores)
        table = [
            {"": label, "RMSE": each.rmse, "MAE": each.mae, "R²": round(each.r2, 4)}
            | {"mean residual": each.mean_residual}
            for label, each in scores.items()
        ]
        self.record.summary.tables.append((f"On {rows}", table))

    def add_intervals(self, prefix: str, model: Model, found: Coverage | None, rows: str) -> None:
        if found:
            self.metrics[f"{prefix}_coverage"] = found.share
            self.metrics[f"{prefix}_interval_width"] = found.width
        said = self.record.summary.facts["Intervals"] = wording.intervals(
            model.intervals, found, rows
        )
        self.record.report["intervals"] = [_sentence(said)]

    def add_correction(self, estimate: Estimate, loss: str = "mse") -> None:
        bias, summary = estimate.bias, self.record.summary
        kind = "factor" if estimate.by_factor else "offset"
        self.metrics |= {
            f"correction_{kind}": getattr(bias.correction, kind),
            "correction_standard_error": bias.standard_error,
            "correction_rmse_before": estimate.rmse_before,
            "correction_rmse_after": estimate.rmse_after,
        }
        self.tags["correction_applied"] = str(estimate.applied).lower()
        said = summary.facts["Correction"] = wording.correction(estimate, loss)
        self.record.report["correction"] = [_sentence(said), wording.correction_meaning(estimate)]
        if estimate.applied:
            summary.notes.extend(wording.trend(bias.slope, estimate.by_factor))

    def add_trusted(self, table: Table, model: Model, estimate: Estimate) -> None:
        """Labels that were declared biased cannot judge the corrected model, so these lead."""
        rows, before = wording.count(estimate.rows, "trusted row"), number(estimate.rmse_before)
        self.metrics["trusted_rmse"] = estimate.rmse_after
        self.lead_with("trusted_rmse", hash_rows(table.frame, table.frame.columns))
        self.record.summary.verdict = (
            f"Corrected on {rows}, where the error was {before}. Measuring it now takes two."
            if math.isnan(estimate.rmse_after)
            else f"RMSE {number(estimate.rmse_after)} on {rows} (leave-one-out), "
            f"against {before} before the correction."
        )
        actual = table.frame[table.target].to_numpy()
        prediction = model.predict_encoded(encode(model.plan, table.frame))
        shown = report.predictions("trusted rows", model, actual, prediction, None)
        self.record.report["predictions"] = shown

    def add_truth(
        self,
        rows: str,
        row_hashes: np.ndarray,
        model: Model,
        matrix: np.ndarray,
        truth: np.ndarray,
        leads: bool,
    ) -> None:
        prediction = model.predict_encoded(matrix)
        after, before = score(truth, prediction), score(truth, model.uncorrected(prediction))
        self.add_score("truth", after)
        self.metrics |= {"truth_rmse_uncorrected": before.rmse, "truth_mae_uncorrected": before.mae}
        error = f"{number(after.mae, 3)} (RMSE {number(after.rmse, 3)})"
        if not leads:
            self.record.summary.facts["Truth"] = f"mean absolute error {error}, on {rows}"
            return
        self.lead_with("truth_rmse", row_hashes)
        self.record.summary.verdict = (
            f"Against the truth, on {rows}, the correction brings the mean absolute error "
            f"from {number(before.mae, 3)} to {error}."
        )
        shown = report.predictions("rows, against the truth", model, truth, prediction, None)
        self.record.report["predictions"] = shown


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."

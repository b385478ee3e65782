"""The bias that was found, and what correcting it does."""

import math

from pipeline.evaluation.correcting import Estimate
from pipeline.present.findings.accuracy import headline
from pipeline.present.result import Result
from pipeline.present.text import count, number, sentence
from pipeline.tables.unseen import UnseenRows

OF_TRUSTED_ROWS = (
    "Trusted rows overrule the training labels, so the correction removes a bias in those labels, "
    "or a drift since. It is only as right as the trusted rows are."
)
OF_OWN_LABELS = (
    "This is the model's own bias against these labels. A bias in the labels themselves cannot be "
    "seen from them: that takes trusted rows."
)


def correction(estimate: Estimate, loss: str = "mse") -> Result:
    bias, form = estimate.bias, "factor" if estimate.by_factor else "offset"
    said = _in_words(estimate, loss)
    meaning = OF_TRUSTED_ROWS if estimate.source == "reference" else OF_OWN_LABELS
    return Result(
        metrics={
            f"correction_{form}": getattr(bias.correction, form),
            "correction_standard_error": bias.standard_error,
            "correction_rmse_before": estimate.rmse_before,
            "correction_rmse_after": estimate.rmse_after,
        },
        tags={"correction_applied": str(estimate.applied).lower()},
        facts={"Correction": said},
        sections={"Correction": [sentence(said), meaning]},
        notes=residual_trend(bias.slope, estimate.by_factor) if estimate.applied else [],
    )


def on_trusted_rows(estimate: Estimate, trusted: UnseenRows) -> Result:
    """Labels that were declared biased cannot judge the corrected model, so these lead."""
    rows, before = count(estimate.rows, "trusted row"), number(estimate.rmse_before)
    verdict = (
        f"Corrected on {rows}, where the error was {before}. Measuring it now takes two."
        if math.isnan(estimate.rmse_after)
        else f"RMSE {number(estimate.rmse_after)} on {rows} (leave-one-out), "
        f"against {before} before the correction."
    )
    found = Result(verdict=verdict, metrics={"trusted_rmse": estimate.rmse_after})
    return headline("trusted_rmse", trusted.hashes, trusted.table.target) + found


def residual_trend(slope: float, by_factor: bool) -> list[str]:
    if not slope:
        return []
    return [
        f"The residuals trend with the prediction (slope {number(slope, 2)}), and "
        f"{'a factor' if by_factor else 'an offset'} cannot fix that. Retrain, on fresh rows "
        "or for longer."
    ]


def _in_words(estimate: Estimate, loss: str) -> str:
    bias = estimate.bias
    size = (
        f"a factor of {number(bias.correction.factor)}"
        if estimate.by_factor
        else f"an offset of {number(bias.correction.offset)}"
    )
    if math.isfinite(bias.standard_error):
        size += f" ± {number(bias.standard_error, 2)}"
    kind = {"train": "training", "reference": "trusted"}.get(estimate.source, estimate.source)
    rows = count(estimate.rows, f"{kind} row")
    if not estimate.applied:
        why = "--correction is none" if loss == "mse" else "it would bring the outliers back"
        return f"{size} on {rows}, not applied: {why}"
    if math.isnan(estimate.rmse_after):
        return f"{size}, from {rows}, which cannot also measure it"
    before, after = number(estimate.rmse_before), number(estimate.rmse_after)
    return f"{size}, from {rows}; their RMSE goes from {before} to {after} (leave-one-out)"

"""Which of a result's parameters and metrics go to MLflow. --json and the report have them all."""

import re

from pipeline.present.result import Result
from pipeline.settings import Settings

# The gate's scores are partly the champion's, and stand in the version's tags. What the correction
# did to the model's own error stands in `correction_rmse_before` and `correction_rmse_after`.
ELSEWHERE = re.compile(r"gate_\w+|(test|val|train)_rmse_uncorrected")
ROUND_OFF = 1e-6  # of the RMSE, since networks compute in float32


def parameters(result: Result) -> dict[str, object]:
    """Without the settings that stand at their default and have no effect on this run."""
    params = result.params
    sgd = params.get("optimizer") == "sgd"
    has_effect = {
        "momentum": sgd,
        "dampening": sgd and params.get("momentum"),
        "nesterov": sgd and params.get("momentum"),
        "validation_fraction": params.get("folds") == 1 or "time" in params,
        "form": params.get("correction") == "reference",
        "repeats": False,
        "storage": "study" in params,
    }
    return {
        name: value
        for name, value in params.items()
        if has_effect.get(name, True) or value != getattr(Settings, name)
    }


def metrics(result: Result) -> dict[str, float]:
    """A mean residual that is only round-off becomes 0: the UI shows 5.9e-16 as "5.9…"."""
    kept = {name: value for name, value in result.metrics.items() if not ELSEWHERE.fullmatch(name)}
    for name, value in kept.items():
        rmse = name.replace("mean_residual", "rmse").replace("offset", "rmse_before")
        if rmse != name and abs(value) < ROUND_OFF * kept.get(rmse, 0):
            kept[name] = 0.0
    return kept

"""Why training diverged or stalled, and the cure."""

import numpy as np

from pipeline.engine.scalers import RECIPE_SCALER
from pipeline.fitting.prepared import Prepared
from pipeline.serving.model import Model
from pipeline.settings import Resolved, Settings
from pipeline.text import number

LOPSIDED = 30  # a ratio of sizes past which no one rate suits every weight


def cure(prepared: Prepared, resolved: Resolved, diverged: bool) -> str:
    """One sentence."""
    settings = resolved.given
    scaler, sample = prepared.scaler(resolved.scaler), prepared.matrix[prepared.sample]
    numeric = [at for at, each in enumerate(prepared.features) if each.numeric]
    if numeric and resolved.scaler not in ("standard", RECIPE_SCALER):
        x = (sample[:, numeric] - scaler.shift[numeric]) / scaler.scale[numeric]
        if cause := _lopsided(x, [prepared.features[at].name for at in numeric]):
            return f"{cause}: try --scaler standard."
    size = float(np.abs(prepared.dataset.target[prepared.sample]).mean())
    if not settings.scale_target and size > LOPSIDED:
        return f'"{prepared.table.target}" is near {_round(size)}: leave out --no-scale-target.'
    if not diverged and not (settings.wants_search or settings.lr):
        return "Try more --epochs, or give `pipeline run` --trials to search for the learning rate."
    if not diverged:
        return "Try more --epochs, or leave out --lr and let `pipeline run` search for it."
    if ":" in settings.loss:
        return f"Check that {settings.loss} is finite for any prediction, or try a lower --lr."
    if resolved.optimizer == "sgd" and settings.reduction == "sum":
        return "Summing the losses multiplies the rate by the batch size: try --reduction mean."
    stable = prepared.conditioning(resolved.scaler, settings.bias).stable_rate
    if resolved.optimizer == "sgd" and resolved.lr > stable:
        return f"Here sgd is stable only up to a rate of {_round(stable)}: try a lower --lr."
    return f"The learning rate of {number(resolved.lr, 3)} is too high: try a lower --lr."


def has_stalled(prepared: Prepared, settings: Settings, model: Model) -> bool:
    """Whether the model fits its own rows clearly worse than a line would fit new ones."""
    rows, inputs = len(prepared.split.rows), len(prepared.features)
    same_aim = settings.loss == "mse" and settings.target_transform == "none" and settings.bias
    if not same_aim or settings.tolerance is not None or rows <= inputs + 1:
        return False
    sample = prepared.sample
    actual = prepared.target[sample]
    predictions = (
        model.predict_encoded(prepared.matrix[sample]),
        prepared.least_squares.predict(prepared.matrix, sample),
    )
    own, line = (
        np.average((actual - p) ** 2, weights=prepared.weights[sample]) for p in predictions
    )
    expected = line * (rows + inputs + 1) / (rows - inputs - 1)
    return bool(own >= max(1.2 * expected, expected + 0.02 * actual.var()))


def _lopsided(x: np.ndarray, names: list[str]) -> str | None:
    size = np.sqrt(np.mean(x**2, 0)) + 1e-30
    distance = size / (x.std(0) + 1e-30)
    large, small, far = names[size.argmax()], names[size.argmin()], names[distance.argmax()]
    if (ratio := size.max() / size.min()) > LOPSIDED:
        return f'"{large}" is {_round(ratio)} times larger than "{small}"'
    if not 1 / LOPSIDED < size.max() < LOPSIDED:
        return f'"{large}" has values near {_round(size.max())}'
    if distance.max() > LOPSIDED:
        return f'"{far}" lies {_round(distance.max())} standard deviations from zero'
    return None


def _round(value: float) -> str:
    return number(float(f"{value:.2g}"))

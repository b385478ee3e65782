"""What each model does where the user gave no value."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from pipeline.engine.halving import Halving
from pipeline.engine.scalers import RECIPE_SCALER, conditioning
from pipeline.fitting.prepared import Prepared
from pipeline.search.space import Range
from pipeline.settings import Settings


class Length(NamedTuple):
    """So many epochs, but within these numbers of steps."""

    epochs: int
    fewest_steps: int
    most_steps: int


LONG_TABLE = 4000  # rows that a member trains on
MOST_SEARCH_ROWS = 100_000
SEARCH_VALIDATION_ROWS = 600
MOST_SEARCH_FOLDS = 3
# Of the final steps, for tabular. On a long table, fine detail pays only late in training.
SEARCH_SHARE, LONG_SEARCH_SHARE = 0.25, 0.4
FEWEST_SAMPLE_EPOCHS = 12
LONG_TRIAL = 2400  # steps, of which a twelfth already shows a rate's worth
PLAIN_LENGTH = Length(120, 1200, 6000)
TABULAR_LENGTH = Length(120, 1200, 12_000)
# Under SOAP, tabular needs far fewer steps.
SOAP_LENGTH = Length(20, 400, 3000)
SOAP_LONG_LENGTH = Length(19, 550, 3000)


def resolve(settings: Settings, prepared: Prepared) -> Settings:
    """Fill in every default but those that a search would set."""
    rows = len(prepared.split.search.rows)
    if settings.model == "tabular":
        own: dict[str, Any] = {"scaler": RECIPE_SCALER, "schedule": "cosine", "hidden": (64,) * 3}
    else:
        hidden = (64, 64) if settings.model == "mlp" else None
        own = {"scaler": "standard", "schedule": "constant", "hidden": hidden}
    own |= {
        "optimizer": "soap" if settings.model == "tabular" else "adam",
        "weight_decay": 0.0,
        "batch_size": _batch_size(settings, rows, len(prepared.features)),
    }
    settings = _filled(settings, own)
    settings = _filled(settings, {"epochs": _epochs(settings, rows)})
    assert settings.epochs
    if settings.schedule == "step":
        return _filled(settings, {"decay": 0.1, "decay_every": math.ceil(settings.epochs / 3)})
    if settings.schedule == "exponential":
        return _filled(settings, {"decay": 0.01 ** (1 / settings.epochs)})
    return settings


def unsearched(settings: Settings, prepared: Prepared) -> Settings:
    """Resolved settings, with a safe value for whatever neither the user nor a search has set."""
    middle: dict[str, Any] = {"lr": rates(settings, prepared).at(0.6)}
    if settings.model == "tabular":
        middle["frequency_scale"] = frequency_scales(prepared).at(0.4)
    return _filled(settings, middle)


def rates(settings: Settings, prepared: Prepared) -> Range:
    """The learning rates to search, for resolved settings."""
    assert settings.scaler
    if settings.optimizer == "sgd":
        scaler = prepared.scaler(settings.scaler)
        stable = conditioning(prepared.matrix[prepared.sample], scaler, settings.bias).stable_rate
        if settings.reduction == "sum":
            rows = len(prepared.split.search.rows)
            stable /= min(settings.batch_size or rows, rows)
        return Range(float(f"{stable / 300:.2g}"), float(f"{stable:.2g}"), extends=True)
    if settings.optimizer == "adagrad":
        return Range(3e-3, 1.0, extends=True)
    if settings.model == "tabular" and settings.optimizer == "soap":
        return Range(0.028, 0.05, extends=True)
    if settings.model == "tabular":
        return Range(0.006, 0.02, extends=True)
    if settings.model == "linear":
        return Range(1e-3, 0.3, extends=True)
    return Range(2e-4, 0.05, extends=True)


def frequency_scales(prepared: Prepared) -> Range:
    """Fine detail takes many rows to learn."""
    low, high = (0.7, 20.0) if _is_long(prepared) else (0.05, 5.0)
    return Range(low, high, extends=True)


def searched(settings: Settings, prepared: Prepared) -> dict[str, Range]:
    """What a model searches besides the learning rate."""
    return {"frequency_scale": frequency_scales(prepared)} if settings.model == "tabular" else {}


def trials(settings: Settings, prepared: Prepared) -> int:
    if settings.model == "tabular":
        return 6 if _is_long(prepared) else 8
    return 8 if ":" in settings.model else 16


def search_folds(settings: Settings, prepared: Prepared) -> int:
    """One fold of a short table is too few rows to tell trials apart."""
    validating = len(prepared.split.search.validation)
    if settings.model != "tabular" or validating == 0:
        return 1
    return min(math.ceil(SEARCH_VALIDATION_ROWS / validating), MOST_SEARCH_FOLDS)


def search_epochs(settings: Settings, prepared: Prepared, rows: int) -> int:
    """For a search on so many rows, where the user gave no --epochs."""
    assert settings.epochs
    whole = settings.epochs * len(prepared.split.search.rows) / rows
    if settings.model != "tabular":
        return math.ceil(whole)
    share = LONG_SEARCH_SHARE if _is_long(prepared) else SEARCH_SHARE
    # On a sample of the rows, many more passes than the final training makes would only memorise.
    return math.ceil(share * min(whole, max(settings.epochs, FEWEST_SAMPLE_EPOCHS)))


def halving(settings: Settings, epochs: int, steps: int) -> Halving:
    shares, keep = [1 / 8, 1 / 4, 1 / 2], 1 / 2
    if settings.schedule != "constant":  # under a falling rate, an early score says little
        shares = [1 / 2]
    elif steps >= LONG_TRIAL:
        shares[0], keep = 1 / 12, 1 / 4
    return Halving(tuple(sorted({round(share * epochs) - 1 for share in shares} - {-1})), keep)


def _is_long(prepared: Prepared) -> bool:
    return len(prepared.split.search.rows) >= LONG_TABLE


def _batch_size(settings: Settings, rows: int, inputs: int) -> int:
    if settings.model == "linear":
        size = rows if rows * inputs <= 100_000 else 1024
    elif settings.optimizer in (None, "soap") and settings.model == "tabular":
        size = 128 if rows < LONG_TABLE else 256 if rows < 10_000 else 512 if rows < 10**5 else 1024
    else:
        size = 64 if rows < 1500 else 128 if rows < 10_000 else 256 if rows < 500_000 else 1024
    # Even batches, so that no step rests on a few rows.
    return 0 if size >= rows else math.ceil(rows / math.ceil(rows / size))


def _epochs(settings: Settings, rows: int) -> int:
    length = PLAIN_LENGTH
    if settings.model == "tabular":
        soap = SOAP_LENGTH if rows < LONG_TABLE else SOAP_LONG_LENGTH
        length = soap if settings.optimizer == "soap" else TABULAR_LENGTH
    steps_per_epoch = math.ceil(rows / (settings.batch_size or rows))
    steps = min(max(length.epochs * steps_per_epoch, length.fewest_steps), length.most_steps)
    return math.ceil(steps / steps_per_epoch)


def _filled(settings: Settings, values: dict[str, Any]) -> Settings:
    missing = {name: value for name, value in values.items() if getattr(settings, name) is None}
    return replace(settings, **missing)

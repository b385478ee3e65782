"""Fills in the settings that the user left open."""

import math
from dataclasses import replace

from pipeline import keywords
from pipeline.efforts import Effort
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Range, Values
from pipeline.settings import Resolved, Settings

# Where in its range a value lies that was neither given nor searched: 0 is the low end.
SAFE_RATE, SAFE_OTHER = 0.6, 0.4
ADAMW_DECAY = 0.01  # as in torch.optim; without any, it is Adam


def resolve(kind: Kind, settings: Settings, prepared: Prepared, values: Values) -> Resolved:
    """Each setting is the search's value, else the user's, else the default of this kind."""
    chosen = _with_values(kind, settings, values)
    optimizer = chosen.optimizer or kind.optimizer
    schedule = chosen.schedule or kind.schedule
    batch_size = _batch_size(kind, chosen, prepared)
    epochs = chosen.epochs or _epochs(kind, optimizer, batch_size, len(prepared.split.search.rows))
    decay = {"step": 0.1, "exponential": 0.01 ** (1 / epochs)}.get(schedule)
    safe = {name: span.at(SAFE_OTHER) for name, span in kind.ranges(prepared).items()}
    usual_decay = ADAMW_DECAY if optimizer == "adamw" else 0.0
    return Resolved(
        given=settings,
        folds=_member_count(settings, prepared),
        scaler=chosen.scaler or kind.scaler,
        hidden=kind.hidden and (chosen.hidden or _reduced(kind.hidden, settings.work)),
        frequency_scale=chosen.frequency_scale or safe.get("frequency_scale"),
        model_arg=chosen.model_arg,
        optimizer=optimizer,
        lr=chosen.lr or learning_rates(kind, settings, prepared, values).at(SAFE_RATE),
        momentum=chosen.momentum,
        weight_decay=usual_decay if chosen.weight_decay is None else chosen.weight_decay,
        schedule=schedule,
        decay=chosen.decay or decay,
        decay_every=chosen.decay_every or (math.ceil(epochs / 3) if schedule == "step" else None),
        epochs=epochs,
        batch_size=batch_size,
        metric=metric_of(settings),
    )


def metric_of(settings: Settings) -> str:
    """RMSE would favour the model that follows the outliers, which a robust loss ignores."""
    return settings.metric or ("mae" if settings.loss in ("mae", "huber") else "rmse")


def learning_rates(kind: Kind, settings: Settings, prepared: Prepared, values: Values) -> Range:
    """The range to search, which depends on the optimizer and the scaler among `values`."""
    chosen = _with_values(kind, settings, values)
    optimizer = chosen.optimizer or kind.optimizer
    if optimizer == "adagrad":
        return Range(3e-3, 1.0, extends=True)
    if optimizer != "sgd":
        return kind.rates(optimizer)
    stable = prepared.conditioning(chosen.scaler or kind.scaler, chosen.bias).stable_rate
    if chosen.reduction == "sum":
        rows = len(prepared.split.search.rows)
        stable /= min(_batch_size(kind, chosen, prepared) or rows, rows)
    return Range(float(f"{stable / 300:.2g}"), float(f"{stable:.2g}"), extends=True)


def _with_values(kind: Kind, settings: Settings, values: Values) -> Settings:
    """A searched `width` is that of every hidden layer."""
    model_arg = keywords.spell(keywords.read(settings.model_arg) | keywords.searched(values))
    values = {name: value for name, value in values.items() if keywords.PREFIX not in name}
    if (width := values.pop("width", None)) and kind.hidden:
        values["hidden"] = (width,) * len(settings.hidden or _reduced(kind.hidden, settings.work))
    return replace(settings, **values, model_arg=model_arg)


def _member_count(settings: Settings, prepared: Prepared) -> int:
    """One a fold. Under --time there is only one fold, and the members then train on all rows."""
    if settings.folds or (settings.time and len(prepared.split.search.validation)):
        return settings.work.members
    return len(prepared.split.folds)


def _reduced(hidden: tuple[int, ...], work: Effort) -> tuple[int, ...]:
    return tuple(math.ceil(work.size * width) for width in hidden[: work.most_layers])


def _batch_size(kind: Kind, settings: Settings, prepared: Prepared) -> int:
    if settings.batch_size is not None:
        return settings.batch_size
    rows = len(prepared.split.search.rows)
    size = kind.batch_size(settings.optimizer or kind.optimizer, rows, len(prepared.features))
    # Even batches, so that no step rests on a few rows.
    return 0 if size >= rows else math.ceil(rows / math.ceil(rows / size))


def _epochs(kind: Kind, optimizer: str, batch_size: int, rows: int) -> int:
    length = kind.length(optimizer, rows)
    steps_per_epoch = math.ceil(rows / (batch_size or rows))
    steps = min(max(length.epochs * steps_per_epoch, length.fewest_steps), length.most_steps)
    return math.ceil(steps / steps_per_epoch)

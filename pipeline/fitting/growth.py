"""How long a table of millions of rows is trained: on few passes, unless more would pay."""

import math
from dataclasses import replace

from pipeline.engine.loop import MOST_VALIDATION_ROWS
from pipeline.engine.workers import Workers
from pipeline.errors import DivergedError
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Values
from pipeline.fitting.resolving import resolve
from pipeline.fitting.training import train_model
from pipeline.settings import Settings
from pipeline.tables.split import Fold, sample

AMPLE_EPOCHS = 5
PILOT_SHARES = (1 / 6, 1 / 2)  # of a member's rows, and so of its steps
STILL_FALLING = 0.99  # the longer pilot's score over the shorter one's


def with_ample_epochs(
    kind: Kind, settings: Settings, prepared: Prepared, values: Values, workers: Workers
) -> Values:
    """The limit on steps leaves a very long table few passes. Two pilots show if it needs more."""
    if not settings.work.pilots or settings.epochs or "epochs" in values:
        return values
    resolved, (rows, validation) = resolve(kind, settings, prepared, values), prepared.split.search
    if resolved.epochs >= AMPLE_EPOCHS or len(validation) == 0:
        return values
    plain = replace(settings, time=None, epochs=resolved.epochs, batch_size=resolved.batch_size)
    judged = sample(validation, MOST_VALIDATION_ROWS)

    def pilot(share: float) -> float:
        fold = Fold(sample(rows, math.ceil(share * len(rows))), judged)
        trained = train_model(kind, plain, prepared.on_folds([fold]), values, workers)
        return trained.validated[0].score

    try:
        shorter, longer = map(pilot, PILOT_SHARES)
    except DivergedError:  # the real training will say so
        return values
    return values | {"epochs": AMPLE_EPOCHS} if longer < STILL_FALLING * shorter else values

"""Turns resolved settings into what the cohort engine takes."""

import numpy as np

from pipeline.engine.job import Member, Recipe
from pipeline.engine.levels import Decoded
from pipeline.engine.losses import Loss
from pipeline.engine.optimizers import Adagrad, Adam, AdamW, Optimizer, Schedule, Sgd
from pipeline.engine.soap import Soap
from pipeline.errors import PipelineError
from pipeline.fitting.kind import Kind
from pipeline.fitting.least_squares import noise_deviation
from pipeline.fitting.own_loss import own_loss
from pipeline.fitting.prefitting import Prefitted
from pipeline.fitting.prepared import Prepared
from pipeline.settings import Resolved, Settings
from pipeline.tables.limits import require_memory
from pipeline.tables.split import Fold

MOST_WEIGHTS = 100_000_000
HUBER_DEVIATIONS = 1.345  # keeps 95% of least squares' efficiency on normal noise


def build_recipe(kind: Kind, resolved: Resolved, prepared: Prepared) -> Recipe:
    given, network = resolved.given, kind.network(resolved, prepared)
    if not kind.reads_codes and (prepared.coded or prepared.has_rare_inputs):
        network = Decoded(network, len(prepared.features), prepared.coded)
    return Recipe(
        network=network,
        scaler=prepared.scaler(resolved.scaler),
        optimizer=_optimizer(kind, resolved),
        schedule=Schedule(
            resolved.schedule, resolved.decay or 1.0, resolved.decay_every or 1, kind.warm_up
        ),
        loss=_loss(kind, given, prepared),
        metric=validation_metric(given, prepared),
        epochs=resolved.epochs,
        batch_size=resolved.batch_size,
        shuffle=given.shuffle,
        averaging=kind.averaging,
        tolerance=given.tolerance,
        patience=given.patience,
    )


def validation_metric(settings: Settings, prepared: Prepared) -> str | None:
    """What ranks trials and checkpoints. None is the loss itself, which plain MSE shows as RMSE."""
    plain = settings.loss == "mse" and settings.target_transform == "none"
    # Where the log link was chosen, a few large rows would decide the RMSE.
    plain &= not prepared.dataset.target_scale.log_link
    return settings.metric or ("rmse" if plain else None)


def build_member(resolved: Resolved, fold: Fold, prefitted: Prefitted, number: int) -> Member:
    """Members of the same `number` start from the same weights."""
    seeds = np.random.SeedSequence([resolved.given.seed_of_training, number])
    return Member(
        rows=fold.rows,
        validation=fold.validation,
        seed=int(seeds.generate_state(1)[0]),
        lr=resolved.lr,
        momentum=resolved.momentum if resolved.optimizer == "sgd" else 0.0,
        weight_decay=resolved.weight_decay,
        frequency_scale=resolved.frequency_scale or 1.0,
        prefitted=prefitted.weights,
        own_pull=prefitted.own_pull,
    )


def check_size(kind: Kind, resolved: Resolved, prepared: Prepared) -> None:
    """Refuse a network that is past the limit, or past the memory, before it is built."""
    widths = [len(prepared.features), *(resolved.hidden or ())]
    if (weights := int(np.dot(widths[:-1], widths[1:]))) > MOST_WEIGHTS:
        raise PipelineError(
            f"the network would have {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. "
            "Give fewer or narrower layers in --hidden."
        )
    advice = "Lower --hidden, --batch-size or --folds."
    members = resolved.folds * resolved.given.work.finalists
    kept = 4 * 4 * weights * members  # each member's weights, stacked and exported
    require_memory(kept, "keeping this network", advice)
    floats = build_recipe(kind, resolved, prepared).floats_per_member(len(prepared.split.rows))
    require_memory(kept + 2 * 4 * floats, "training this network", advice)


def _optimizer(kind: Kind, resolved: Resolved) -> Optimizer:
    return {
        "sgd": Sgd(resolved.given.dampening, resolved.given.nesterov),
        "adam": Adam(kind.adam_betas),
        "adamw": AdamW(kind.adam_betas),
        "adagrad": Adagrad(),
        "soap": Soap(),
    }[resolved.optimizer]


def _loss(kind: Kind, settings: Settings, prepared: Prepared) -> Loss:
    if ":" in settings.loss:
        return own_loss(settings, kind.folder, prepared)
    # A log link that the user did not ask for is trained for amounts, rather than for counts.
    is_chosen = prepared.dataset.target_scale.log_link and settings.loss != "poisson"
    name = "tweedie" if is_chosen else settings.loss
    return Loss(name, _huber_delta(settings, prepared), settings.reduction == "sum")


def _huber_delta(settings: Settings, prepared: Prepared) -> float:
    """In the units that the network trains in."""
    if settings.loss != "huber":
        return 1.0
    dataset, rows = prepared.dataset, prepared.sample
    if settings.huber_delta:
        return settings.huber_delta / dataset.target_scale.scale
    return HUBER_DEVIATIONS * noise_deviation(prepared.uncoded_sample, dataset.target[rows])

"""Turns resolved settings into what the cohort engine takes."""

import numpy as np

from pipeline.engine.job import Member, Recipe
from pipeline.engine.losses import Loss
from pipeline.engine.minibatches import place
from pipeline.engine.networks import Network, Perceptron, Weights
from pipeline.engine.optimizers import Adagrad, Adam, Optimizer, Schedule, Sgd
from pipeline.engine.scalers import RECIPE_SCALER
from pipeline.engine.soap import Soap
from pipeline.engine.tabular_network import Tabular
from pipeline.errors import PipelineError
from pipeline.fitting.factories import own_network
from pipeline.fitting.least_squares import noise_deviation
from pipeline.fitting.prepared import Prepared
from pipeline.settings import Settings
from pipeline.tables.limits import require_memory
from pipeline.tables.split import Fold, sample

MOST_WEIGHTS = 100_000_000
AVERAGING = 0.1
TREND_FLOATS = 2**20
HUBER_DEVIATIONS = 1.345  # keeps 95% of least squares' efficiency on normal noise


def build_recipe(settings: Settings, prepared: Prepared) -> Recipe:
    assert settings.scaler and settings.schedule and settings.epochs
    return Recipe(
        network=_network(settings, prepared),
        scaler=prepared.scaler(settings.scaler),
        optimizer=_optimizer(settings),
        schedule=Schedule(
            settings.schedule,
            decay=settings.decay or 1.0,
            decay_every=settings.decay_every or 1,
            warm_up=0.05 if settings.model == "tabular" else 0.0,
        ),
        loss=Loss(settings.loss, _huber_delta(settings, prepared), settings.reduction == "sum"),
        epochs=settings.epochs,
        batch_size=settings.batch_size or 0,
        shuffle=settings.shuffle,
        averaging=AVERAGING if settings.model == "tabular" else 0.0,
        tolerance=settings.tolerance,
        patience=settings.patience,
    )


def given_weights(recipe: Recipe, prepared: Prepared, fold: Fold) -> Weights:
    """What a member of that fold has fitted before it trains."""
    if not isinstance(recipe.network, Tabular):
        return {}
    rows = sample(fold.rows, max(TREND_FLOATS // (len(prepared.features) + 20), 4000))
    x, y = place(prepared.dataset, recipe.scaler, "cpu").gather(rows)
    return recipe.network.prefitted(x, y, recipe.loss)


def build_member(settings: Settings, fold: Fold, given: Weights, number: int = 0) -> Member:
    assert settings.lr
    return Member(
        rows=fold.rows,
        validation=fold.validation,
        seed=int(np.random.SeedSequence([settings.seed, number]).generate_state(1)[0]),
        lr=settings.lr,
        momentum=settings.momentum if settings.optimizer == "sgd" else 0.0,
        weight_decay=settings.weight_decay or 0.0,
        frequency_scale=settings.frequency_scale or 1.0,
        prefitted=given,
    )


def check_size(settings: Settings, prepared: Prepared) -> None:
    """Refuse a network that is past the limit, or past the memory, before it is built."""
    widths = [len(prepared.features), *(settings.hidden or ())]
    if (weights := int(np.dot(widths[:-1], widths[1:]))) > MOST_WEIGHTS:
        raise PipelineError(
            f"the network would have {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. "
            "Give fewer or narrower layers in --hidden."
        )
    advice = "Lower --hidden, --batch-size or --folds."
    kept = 4 * 4 * weights * settings.folds  # each member's best weights, stacked and exported
    require_memory(kept, "keeping this network", advice)
    floats = build_recipe(settings, prepared).floats_per_member(len(prepared.split.rows))
    require_memory(kept + 2 * 4 * floats, "training this network", advice)


def _network(settings: Settings, prepared: Prepared) -> Network:
    inputs, hidden = len(prepared.features), settings.hidden or ()
    if settings.model == "tabular":
        clips = settings.scaler == RECIPE_SCALER
        numeric = tuple(number for number, each in enumerate(prepared.features) if each.numeric)
        return Tabular(inputs, numeric, hidden, settings.bias, clips)
    if ":" in settings.model:
        return own_network(settings.model, inputs)
    start = settings.initial_weights
    if start is not None and len(start) not in (1, inputs):
        raise PipelineError(
            f"--initial-weights has {len(start)} values for {inputs} inputs. "
            "Give one for all, or one each."
        )
    return Perceptron(inputs, hidden, settings.bias, start, settings.initial_bias)


def _optimizer(settings: Settings) -> Optimizer:
    if settings.optimizer == "sgd":
        return Sgd(settings.dampening, settings.nesterov)
    if settings.optimizer == "adagrad":
        return Adagrad()
    if settings.optimizer == "soap":
        return Soap()
    return Adam((0.9, 0.95)) if settings.model == "tabular" else Adam()


def _huber_delta(settings: Settings, prepared: Prepared) -> float:
    """In the units that the network trains in."""
    if settings.loss != "huber":
        return 1.0
    dataset, rows = prepared.dataset, prepared.sample
    if settings.huber_delta:
        return settings.huber_delta / dataset.target_scale.scale
    return HUBER_DEVIATIONS * noise_deviation(dataset.matrix[rows], dataset.target[rows])

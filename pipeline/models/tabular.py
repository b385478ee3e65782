"""`--model tabular`, the default: an additive trend, and layers that learn what it leaves over."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from pipeline.engine.job import Outcome, Recipe
from pipeline.engine.minibatches import place
from pipeline.engine.networks import Weights, alone
from pipeline.engine.scalers import RECIPE_SCALER
from pipeline.engine.skew import fit_logarithms
from pipeline.engine.tabular_network import Tabular
from pipeline.fitting import ensembling
from pipeline.fitting.hedging import hedged
from pipeline.fitting.kind import Finished, Kind, Length, once_a_fold
from pipeline.fitting.prefitting import Prefitted, by_position, fit_effects, regression_sample
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Range
from pipeline.settings import Resolved
from pipeline.tables.split import Fold

LONG_TABLE = 4000  # rows that a member trains on
# A learned gain switches an input off for good if it shows no early effect, as in a product of
# three. That guards few rows against noise. From so many rows, there is more to lose than to gain.
FIXED_GAINS = 50_000
SEARCH_VALIDATION_ROWS = 600
MOST_FOLDS_PER_TRIAL = 3
# A trial's share of the final steps. On a long table, fine detail pays only late in training.
SEARCH_SHARE, LONG_SEARCH_SHARE = 0.25, 0.4
FEWEST_SAMPLE_EPOCHS = 12


class TrendAndLayers(Kind):
    takes = ("hidden", "width", "bias", "frequency_scale")
    reads_codes = chooses_link = True
    scaler = RECIPE_SCALER
    optimizer = "soap"
    schedule = "cosine"
    hidden = (64, 64, 64)
    warm_up = 0.05
    averaging = 0.1
    adam_betas = (0.9, 0.95)

    def batch_size(self, optimizer: str, rows: int, inputs: int) -> int:
        if optimizer != "soap":
            return super().batch_size(optimizer, rows, inputs)
        return 128 if rows < LONG_TABLE else 256 if rows < 10_000 else 512 if rows < 10**5 else 1024

    def length(self, optimizer: str, rows: int) -> Length:
        if optimizer != "soap":  # which needs far fewer steps
            return Length(120, 1200, 12_000)
        return Length(20, 400, 3000) if rows < LONG_TABLE else Length(19, 550, 3000)

    def rates(self, optimizer: str) -> Range:
        low, high = (0.028, 0.05) if optimizer == "soap" else (0.006, 0.02)
        return Range(low, high, extends=True)

    def ranges(self, prepared: Prepared) -> dict[str, Range]:
        """Fine detail takes many rows to learn."""
        low, high = (0.7, 20.0) if _is_long(prepared) else (0.05, 5.0)
        return {"frequency_scale": Range(low, high, extends=True)}

    def trials(self, prepared: Prepared) -> int:
        return 6 if _is_long(prepared) else 8

    def folds_per_trial(self, prepared: Prepared) -> int:
        """One fold of a short table is too few rows to tell trials apart."""
        if (validating := len(prepared.split.search.validation)) == 0:
            return 1
        return min(math.ceil(SEARCH_VALIDATION_ROWS / validating), MOST_FOLDS_PER_TRIAL)

    def trial_epochs(self, prepared: Prepared, epochs: int, rows: int) -> float:
        share = LONG_SEARCH_SHARE if _is_long(prepared) else SEARCH_SHARE
        # On a sample of the rows, many more passes than the final training makes would memorise.
        most = max(epochs, FEWEST_SAMPLE_EPOCHS)
        return share * min(super().trial_epochs(prepared, epochs, rows), most)

    def network(self, resolved: Resolved, prepared: Prepared) -> Tabular:
        clips, size = resolved.scaler == RECIPE_SCALER, resolved.given.work.size
        return Tabular(
            inputs=len(prepared.features),
            numeric=tuple(number for number, each in enumerate(prepared.features) if each.numeric),
            hidden=resolved.hidden or (),
            bias=resolved.given.bias,
            clips=clips,
            coded=prepared.coded,
            logarithms=_logarithms(prepared) if clips else {},
            log_link=prepared.dataset.target_scale.log_link,
            learns_gains=len(prepared.split.rows) < FIXED_GAINS,
            waves=round(size * Tabular.waves),
            most_embedded=round(size * Tabular.most_embedded),
        )

    def prefit(self, recipe: Recipe, prepared: Prepared, fold: Fold) -> Prefitted:
        """The layers' widths and the training do not matter to it, so it is fitted once a fold."""
        assert isinstance(recipe.network, Tabular)
        inputs = repr(replace(recipe.network, hidden=(), logarithms={}))
        compute = partial(_prefit, recipe, prepared, fold.rows)
        return once_a_fold(prepared, recipe, fold.rows, inputs, compute)

    def member_folds(self, prepared: Prepared, folds: list[Fold]) -> list[Fold]:
        return ensembling.without_paired(folds, ensembling.paired_rows(folds, prepared.split.units))

    def finish(
        self, prepared: Prepared, recipe: Recipe, folds: list[Fold], trained: Finished
    ) -> Finished:
        assert isinstance(recipe.network, Tabular)
        if len(folds[0].validation) == 0:
            return trained
        paired = ensembling.paired_rows(folds, prepared.split.units)
        settled = ensembling.settle(prepared, recipe, folds, paired, trained.validated)
        refitted = ensembling.damped(recipe.network, trained.refitted, settled.share)
        finished = Finished(
            [
                _with_remainders(prepared, recipe, fold.rows, each)
                for fold, each in zip(folds, settled.outcomes, strict=True)
            ],
            [_with_remainders(prepared, recipe, prepared.split.rows, each) for each in refitted],
            settled.error_ratio,
        )
        return hedged(prepared, recipe, folds, finished)


def _logarithms(prepared: Prepared) -> Weights:
    scaler = prepared.scaler(RECIPE_SCALER)
    zeros = -(prepared.centres + scaler.shift) / scaler.scale

    def fit() -> Weights:
        return fit_logarithms((prepared.uncoded_sample - scaler.shift) / scaler.scale, zeros)

    return prepared.once(scaler, "logarithms", fit)


def _prefit(recipe: Recipe, prepared: Prepared, rows: np.ndarray) -> Prefitted:
    network, data = recipe.network, place(prepared.dataset, recipe.scaler, "cpu")
    assert isinstance(network, Tabular)
    weights = network.prefitted(*regression_sample(data, rows, network.coded), recipe.loss)
    weights = {name: each.to(data.matrix) for name, each in weights.items()}
    if not network.coded:
        return Prefitted(weights)
    trend = alone(weights | network.logarithms)

    def slopes_alone(x: Tensor) -> Tensor:
        return network.slopes_alone(trend, x[None]).flatten()

    effects = fit_effects(data, rows, network.coded, recipe.loss, slopes_alone)
    levels, own_pull = network.levels.prefitted(*effects)
    weights |= {name: each.to(data.matrix) for name, each in levels.items()}
    return Prefitted(weights, by_position(data, rows, own_pull))


def _with_remainders(
    prepared: Prepared, recipe: Recipe, rows: np.ndarray, outcome: Outcome
) -> Outcome:
    """Level effects on what the whole member leaves over. Curves may have hidden them before."""
    if not prepared.coded:
        return outcome
    data, weights = place(prepared.dataset, recipe.scaler, "cpu"), alone(outcome.weights)
    _, fit = fit_effects(
        data, rows, prepared.coded, recipe.loss, lambda x: recipe.network(weights, x[None])[0]
    )
    remainders = fit.effects.to(data.matrix)
    return replace(outcome, weights=outcome.weights | {"level_remainders": remainders})


def _is_long(prepared: Prepared) -> bool:
    return len(prepared.split.search.rows) >= LONG_TABLE


KIND = TrendAndLayers

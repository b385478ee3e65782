"""Training the members of the final model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.engine.dispatch import Progress
from pipeline.engine.ensemble import Ensemble
from pipeline.engine.job import Job, Member, Outcome, Recipe
from pipeline.engine.networks import Weights
from pipeline.engine.tabular_network import Tabular
from pipeline.engine.workers import Workers
from pipeline.errors import DivergedError
from pipeline.evaluation.drift import profile_inputs
from pipeline.fitting import defaults
from pipeline.fitting.diagnosis import cure
from pipeline.fitting.ensembling import damped, paired_rows, settle, without_paired
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.recipes import build_member, build_recipe, given_weights
from pipeline.search.space import Values
from pipeline.search.tuning import with_values
from pipeline.serving.intervals import Intervals
from pipeline.serving.model import Model
from pipeline.serving.runtimes import TorchNetwork
from pipeline.settings import Settings
from pipeline.tables.split import NO_ROWS, Fold

RETRIES = 3  # each at half the rate
VALIDATING_MEMBERS = 2  # under --time
ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Trained:
    settings: Settings  # resolved
    recipe: Recipe
    members: list[Member]
    outcomes: list[Outcome]
    validated: list[Outcome]  # the same, but under --time those that had validation rows
    model: Model  # uncorrected, and without intervals
    held_out: np.ndarray  # rows that some member was not fitted to, ascending
    held_out_prediction: np.ndarray  # by those members
    error_ratio: float = 1.0  # the whole ensemble's error over theirs, where that was measured


class TrainingDiverged(DivergedError):
    def __init__(self, message: str, settings: Settings, outcome: Outcome) -> None:
        super().__init__(message)
        self.settings, self.outcome = settings, outcome


def train_model(
    prepared: Prepared,
    settings: Settings,
    values: Values,
    workers: Workers,
    progress: Progress = lambda done: None,
) -> Trained:
    """`values` are a search's. A rate that the user did not give is lowered if it diverges."""
    resolved = defaults.unsearched(with_values(settings, values, prepared), prepared)
    for _ in range(RETRIES if settings.lr is None else 0):
        try:
            return _train(prepared, resolved, workers, progress)
        except TrainingDiverged:
            assert resolved.lr
            resolved = replace(resolved, lr=resolved.lr / 2)
    return _train(prepared, resolved, workers, progress)


def assemble(prepared: Prepared, recipe: Recipe, members: list[tuple[int, Weights]]) -> Model:
    scale = prepared.dataset.target_scale
    facts = {"target_transform": "log" if scale.log else "none", "correction": "none"}
    no_intervals = Intervals(0.0, [], [], [], [])
    network = TorchNetwork(Ensemble(recipe, scale, members))
    return Model(prepared.columns.plan, network, no_intervals, facts)


def predict_rows(model: Model, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A block at a time, so that the rows are never all copied."""
    blocks = np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
    return np.concatenate([model.predict_encoded(matrix[block]) for block in blocks])


def _train(prepared: Prepared, settings: Settings, workers: Workers, progress: Progress) -> Trained:
    split, recipe = prepared.split, build_recipe(settings, prepared)

    def run(members: list[Member], start: float, share: float) -> list[Outcome]:
        job = Job(recipe, members, snapshots=len(prepared.features) == 1)
        outcomes = _run(job, workers, lambda done: progress(start + share * done))
        for outcome in outcomes:
            if outcome.ending == "diverged":
                advice = cure(prepared, settings, diverged=True)
                raise TrainingDiverged(f"training diverged. {advice}", settings, outcome)
        return outcomes

    refits = bool(settings.time and len(split.search.validation))
    folds = split.folds * (min(settings.folds, VALIDATING_MEMBERS) if refits else 1)
    network, paired = recipe.network, [NO_ROWS] * len(folds)
    if isinstance(network, Tabular) and not refits:
        paired = paired_rows(folds, split.units)
        folds = without_paired(folds, paired)
    members = validating = [
        build_member(settings, fold, given_weights(recipe, prepared, fold), number)
        for number, fold in enumerate(folds)
    ]
    first_share = len(folds) / (len(folds) + refits * settings.folds)
    outcomes = validated = run(members, 0, first_share)
    if refits:
        last_epoch = max(outcome.epoch for outcome in validated)
        whole = Fold(split.rows, NO_ROWS)
        given = given_weights(recipe, prepared, whole)
        members = [
            replace(build_member(settings, whole, given, number), last_epoch=last_epoch)
            for number in range(settings.folds)
        ]
        outcomes = run(members, first_share, 1 - first_share)

    error_ratio = 1.0
    if isinstance(network, Tabular) and len(folds[0].validation):
        settled = settle(prepared, recipe, folds, paired, validated)
        validated, error_ratio = settled.outcomes, settled.error_ratio
        outcomes = damped(network, outcomes, settled.share) if refits else validated

    total, count = np.zeros(len(prepared.target)), np.zeros(len(prepared.target), dtype=np.uint8)
    for member, outcome in zip(validating, validated, strict=True):
        alone = assemble(prepared, recipe, [(member.seed, outcome.weights)])
        total[member.validation] += predict_rows(alone, prepared.matrix, member.validation)
        count[member.validation] += 1
    held_out = np.flatnonzero(count)
    kept = [(member.seed, each.weights) for member, each in zip(members, outcomes, strict=True)]
    model = assemble(prepared, recipe, kept)
    model.facts["profile"] = profile_inputs(prepared.matrix, split.rows, prepared.features)
    prediction = total[held_out] / count[held_out]
    return Trained(
        settings, recipe, members, outcomes, validated, model, held_out, prediction, error_ratio
    )


def _run(job: Job, workers: Workers, progress: Progress) -> list[Outcome]:
    """Deal the members among the workers."""
    count = len(job.members)
    shares = np.array_split(range(count), min(workers.slots, count))
    waiting = [workers.submit(replace(job, members=[job.members[n] for n in s])) for s in shares]
    outcomes: list[Outcome] = []

    def report(share: np.ndarray, done: float) -> None:
        progress((share[0] + done * len(share)) / count)

    for share, pending in zip(shares, waiting, strict=True):
        outcomes += pending(partial(report, share))
    return outcomes

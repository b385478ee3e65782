"""Training the members of the final model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.engine.dispatch import Progress
from pipeline.engine.ensemble import Ensemble
from pipeline.engine.job import Job, Member, Outcome, Recipe
from pipeline.engine.networks import Weights
from pipeline.engine.workers import Workers
from pipeline.errors import DivergedError
from pipeline.fitting.diagnosis import cure
from pipeline.fitting.kind import Finished, Kind
from pipeline.fitting.predicting import predict_rows
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Values
from pipeline.fitting.recipes import build_member, build_recipe
from pipeline.fitting.resolving import resolve
from pipeline.serving.intervals import Intervals
from pipeline.serving.model import Model
from pipeline.serving.runtimes import TorchNetwork
from pipeline.settings import Resolved, Settings
from pipeline.tables.split import NO_ROWS, Fold

RETRIES = 3  # each at half the rate
VALIDATING_MEMBERS = 2  # under --time


@dataclass(frozen=True)
class Trained:
    resolved: Resolved
    device: str
    recipe: Recipe
    members: list[Member]
    outcomes: list[Outcome]
    validated: list[Outcome]  # the same, but under --time those that had validation rows
    model: Model  # uncorrected, and without intervals
    held_out: np.ndarray  # rows that some member was not fitted to, ascending
    held_out_prediction: np.ndarray  # by those members
    error_ratio: float  # the whole ensemble's error over theirs; 1 where that was not measured
    blend: tuple[tuple[Values, float], ...] = ()  # each part's values and share, the largest first
    finalists: int = 1  # that were trained, of which the blend may hold fewer


class TrainingDiverged(DivergedError):
    def __init__(self, message: str, resolved: Resolved, outcome: Outcome) -> None:
        super().__init__(message)
        self.resolved, self.outcome = resolved, outcome


def train_model(
    kind: Kind,
    settings: Settings,
    prepared: Prepared,
    values: Values,
    workers: Workers,
    progress: Progress = lambda done: None,
    turn: int = 0,
) -> Trained:
    """`values` are a search's. A rate that the user did not give is lowered if it diverges.

    Models that are to be blended each take a `turn`, which gives their members other seeds.
    """
    resolved = resolve(kind, settings, prepared, values)
    for _ in range(RETRIES if settings.lr is None else 0):
        try:
            return _train(kind, resolved, prepared, workers, progress, turn)
        except TrainingDiverged:
            resolved = replace(resolved, lr=resolved.lr / 2)
    return _train(kind, resolved, prepared, workers, progress, turn)


def assemble(prepared: Prepared, recipe: Recipe, members: list[tuple[int, Weights]]) -> Model:
    """An uncorrected model, from each member's seed and weights."""
    scale = prepared.dataset.target_scale
    facts = {
        "target_transform": "log" if scale.log else "none",
        "link": "log" if scale.log_link else "identity",
        "non_negative": scale.non_negative,
        "correction": "none",
    }
    no_intervals = Intervals(0.0, [], [], [], [])
    network = TorchNetwork(Ensemble(recipe, scale, members))
    return Model(prepared.columns.plan, network, no_intervals, facts)


def untrained_model(kind: Kind, settings: Settings, prepared: Prepared, values: Values) -> Model:
    recipe = build_recipe(kind, resolve(kind, settings, prepared, values), prepared)
    return assemble(prepared, recipe, [(0, recipe.network.initial(0, 1.0))])


def _train(
    kind: Kind,
    resolved: Resolved,
    prepared: Prepared,
    workers: Workers,
    progress: Progress,
    turn: int,
) -> Trained:
    """One member a fold. Under --time these only validate, and others are fitted to all rows."""
    settings, split = resolved.given, prepared.split
    recipe = build_recipe(kind, resolved, prepared)

    def run(members: list[Member], start: float, share: float) -> list[Outcome]:
        job = Job(recipe, members, snapshots=len(prepared.features) == 1)
        outcomes = _deal(job, workers, lambda done: progress(start + share * done))
        for outcome in outcomes:
            if outcome.ending == "diverged":
                advice = cure(prepared, resolved, diverged=True)
                raise TrainingDiverged(f"training diverged. {advice}", resolved, outcome)
        return outcomes

    first = turn * resolved.folds
    refits = bool(settings.time and len(split.search.validation))
    copies = min(resolved.folds, VALIDATING_MEMBERS) if refits else 1
    folds = kind.member_folds(prepared, split.folds * copies)
    members = validating = [
        build_member(resolved, fold, kind.prefit(recipe, prepared, fold), number)
        for number, fold in enumerate(folds, first)
    ]
    first_share = len(folds) / (len(folds) + refits * resolved.folds)
    validated, refitted = run(validating, 0, first_share), []
    if refits:
        whole, last_epoch = Fold(split.rows, NO_ROWS), max(each.epoch for each in validated)
        prefitted = kind.prefit(recipe, prepared, whole)
        members = [
            replace(build_member(resolved, whole, prefitted, number), last_epoch=last_epoch)
            for number in range(first, first + resolved.folds)
        ]
        refitted = run(members, first_share, 1 - first_share)
    finished = kind.finish(prepared, recipe, folds, Finished(validated, refitted))
    outcomes = finished.refitted or finished.validated
    kept = [(member.seed, each.weights) for member, each in zip(members, outcomes, strict=True)]
    return Trained(
        resolved,
        workers.device,
        recipe,
        members,
        outcomes,
        finished.validated,
        assemble(prepared, recipe, kept),
        *_out_of_fold(prepared, recipe, validating, finished.validated),
        finished.error_ratio,
    )


def _out_of_fold(
    prepared: Prepared, recipe: Recipe, members: list[Member], outcomes: list[Outcome]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that some member validated on, and the mean of those members' predictions."""
    total, count = np.zeros(len(prepared.target)), np.zeros(len(prepared.target), dtype=np.uint8)
    for member, outcome in zip(members, outcomes, strict=True):
        alone = assemble(prepared, recipe, [(member.seed, outcome.weights)])
        total[member.validation] += predict_rows(alone, prepared.matrix, member.validation)
        count[member.validation] += 1
    rows = np.flatnonzero(count)
    return rows, total[rows] / count[rows]


def _deal(job: Job, workers: Workers, progress: Progress) -> list[Outcome]:
    """Share the members out among the workers."""
    count = len(job.members)
    shares = np.array_split(range(count), min(workers.slots, count))
    waiting = [workers.submit(replace(job, members=[job.members[n] for n in s])) for s in shares]
    outcomes: list[Outcome] = []

    def report(share: np.ndarray, done: float) -> None:
        progress((share[0] + done * len(share)) / count)

    for share, pending in zip(shares, waiting, strict=True):
        outcomes += pending(partial(report, share))
    return outcomes

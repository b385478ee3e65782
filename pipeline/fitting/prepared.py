"""A table made ready to learn from: split, planned and encoded."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from pipeline.engine.job import Dataset
from pipeline.engine.levels import Coded
from pipeline.engine.scalers import (
    Conditioning,
    Scaler,
    TargetScale,
    conditioning,
    fit_scaler,
    fit_target_scale,
)
from pipeline.engine.skew import kurtosis
from pipeline.errors import PipelineError
from pipeline.fitting.least_squares import Line, fit_least_squares
from pipeline.fitting.level_shifts import with_level_shifts
from pipeline.serving.codes import VALUE
from pipeline.serving.encoding import Feature, encode, features
from pipeline.settings import Settings
from pipeline.tables.columns import Columns, plan_columns
from pipeline.tables.limits import require_memory
from pipeline.tables.split import Fold, Split, sample, split_table
from pipeline.tables.table import Table
from pipeline.tables.weights import weighted_by
from pipeline.tables.wild_labels import without_wild_labels
from pipeline.text import number

SAMPLE_FLOATS = 200_000
BYTES_PER_ROW = 48  # hashes, targets and predictions
LONG_TAIL = 10.0  # as a kurtosis; an exponential distribution has 9

T = TypeVar("T")


@dataclass(frozen=True)
class Prepared:
    """Whatever is fitted here looks at `split.rows` alone."""

    table: Table
    split: Split
    columns: Columns
    features: list[Feature]
    matrix: np.ndarray  # (row, feature), encoded
    target: np.ndarray  # (row,), in its own units
    dataset: Dataset
    scalers: dict[str, Scaler] = field(default_factory=dict)  # by name, as they are fitted
    _remembered: dict[Hashable, Any] = field(default_factory=dict)  # shared with its copies

    @property
    def weights(self) -> np.ndarray:
        return self.table.weights

    @property
    def centres(self) -> np.ndarray:
        return np.array([feature.centre for feature in self.features])

    @cached_property
    def in_table_order(self) -> list[int]:
        """The features' numbers as a user counts them. The matrix has its columns by name."""
        place = {name: at for at, name in enumerate(self.table.frame.columns)}
        return sorted(range(len(self.features)), key=lambda n: place[self.features[n].column])

    @cached_property
    def sample(self) -> np.ndarray:
        """Rows enough for a statistic, however long the table."""
        return sample(self.split.rows, max(SAMPLE_FLOATS // len(self.features), 2000))

    @cached_property
    def coded(self) -> tuple[Coded, ...]:
        """Days of the calendar and words get an effect, but no embedding."""
        return tuple(
            Coded(place, feature.codes, embedded=feature.part == VALUE)
            for place, feature in enumerate(self.features)
            if feature.codes
        )

    @property
    def uncoded_sample(self) -> np.ndarray:
        """The encoded rows of `sample`, with zeros for the codes, which are no quantities."""
        matrix = self.matrix[self.sample]
        matrix[:, [each.place for each in self.coded]] = 0
        return matrix

    @cached_property
    def has_rare_inputs(self) -> bool:
        """Whether some member might never see one of the inputs vary."""
        folds = [self.split.search, *self.split.folds]
        samples = (self.matrix[sample(fold.rows, len(self.sample))] for fold in folds)
        return any((each == each[0]).all(0).any() for each in samples)

    @cached_property
    def has_long_tail(self) -> bool:
        """Whether the labels are amounts, of which the largest few decide the squared error."""
        labels = self.target[self.split.rows]
        are_amounts = self.dataset.target_scale.non_negative
        return are_amounts and kurtosis(labels - labels.mean()) > LONG_TAIL

    @cached_property
    def least_squares(self) -> Line:
        return self.least_squares_on(self.split.rows)

    def least_squares_on(self, rows: np.ndarray) -> Line:
        return fit_least_squares(self.matrix, self.target, self.weights, rows, self.coded)

    def on_folds(self, folds: list[Fold]) -> "Prepared":
        """For a pilot, which trains on only these."""
        return replace(self, split=replace(self.split, folds=folds, search=folds[0]))

    def with_log_link(self) -> "Prepared":
        """For a network whose output is the logarithm of the target's mean."""
        rows = self.split.rows
        mean = float(np.average(self.target[rows], weights=self.weights[rows]))
        scale = TargetScale(scale=mean, log_link=True, non_negative=True)
        scaled = scale.apply(self.target).astype(np.float32)
        return replace(self, dataset=replace(self.dataset, target=scaled, target_scale=scale))

    def scaler(self, name: str) -> Scaler:
        if name not in self.scalers:
            numeric = np.array([feature.numeric for feature in self.features])
            fitted = fit_scaler(name, self.matrix, self.split.rows, self.centres, numeric)
            self.scalers[name] = fitted
        return self.scalers[name]

    def conditioning(self, scaler: str, bias: bool) -> Conditioning:
        own, key = self.scaler(scaler), ("conditioning", bias)
        return self.once(own, key, lambda: conditioning(self.uncoded_sample, own, bias))

    def once(self, scaler: Scaler, key: Hashable, compute: Callable[[], T]) -> T:
        """What pilots, trials and members all need. `key` names whatever else it depends on."""
        key = scaler.name, scaler.shift.tobytes(), scaler.scale.tobytes(), key
        if key not in self._remembered:
            self._remembered[key] = compute()
        return cast(T, self._remembered[key])


def prepare(table: Table, settings: Settings) -> Prepared:
    table = without_wild_labels(weighted_by(table, settings.weight), settings.wild_labels)
    target = table.labels
    _check_target(table, target, settings)
    split = split_table(table, settings)
    if np.ptp(target[split.rows]) == 0:
        raise PipelineError(
            f'"{table.target}" is {number(target[split.rows[0]])} in every row to learn from, so '
            "there is nothing to learn. Check --target, or add rows."
        )
    columns = plan_columns(table, split.rows, settings, split.units)
    if settings.time and not settings.initial_weights:  # which are one an input of the table
        columns = replace(
            columns, plan=with_level_shifts(columns.plan, table, settings.time, split.rows)
        )
    inputs = features(columns.plan)
    require_memory(
        len(target) * (4 * len(inputs) + BYTES_PER_ROW + 8 * settings.work.members),
        f"encoding {len(target):,} rows as {len(inputs):,} inputs",
        "Use fewer rows, or --drop columns.",
    )
    try:
        matrix = encode(columns.plan, table.frame)
    except ValueError as error:
        raise PipelineError(str(error)) from None
    # Outliers would set the mean and the deviation that a robust loss is there to ignore.
    statistics = "standard" if settings.loss == "mse" else "robust"
    scale = fit_target_scale(
        target[split.rows],
        statistics if settings.scale_target else "none",
        log=settings.target_transform == "log",
    )
    relative = table.weights / table.weights[split.rows].mean() if table.weight else None
    dataset = Dataset(matrix, scale.apply(target).astype(np.float32), scale, relative)
    prepared = Prepared(table, split, columns, inputs, matrix, target, dataset)
    return prepared.with_log_link() if settings.loss == "poisson" else prepared


def _check_target(table: Table, target: np.ndarray, settings: Settings) -> None:
    if len(target) < 2:
        raise PipelineError(f"{table.name} has 1 sample, and learning needs two rows. Add more.")
    if settings.loss == "poisson" and settings.target_transform == "log":
        raise PipelineError(
            "--loss poisson already models the logarithm of the mean. Leave out --target-transform."
        )
    if settings.loss == "poisson" and (count := int((target < 0).sum())):
        raise PipelineError(
            f'--loss poisson needs "{table.target}" to be 0 or more, and it is not in {count:,} '
            f"of its rows (the lowest is {number(target.min())}). Choose another loss, or fix them."
        )
    if settings.target_transform == "log" and (count := int((target <= 0).sum())):
        raise PipelineError(
            f'--target-transform log needs "{table.target}" above 0, and it is not in {count:,} '
            f"of its rows (the lowest is {number(target.min())}). Fix them, or leave the option "
            "out."
        )

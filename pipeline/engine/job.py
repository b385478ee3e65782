"""What a cohort is asked to do and what comes back, as plain values that can travel to a worker."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from torch import Tensor

from pipeline.engine.curves import Curve
from pipeline.engine.halving import Halving
from pipeline.engine.losses import Loss
from pipeline.engine.networks import Network, Weights
from pipeline.engine.optimizers import Optimizer, Schedule
from pipeline.engine.scalers import Scaler, TargetScale

Ending = Literal["complete", "pruned", "diverged"]


@dataclass(frozen=True)
class Dataset:
    """Shared by all members, which pick their rows from it by position."""

    matrix: np.ndarray  # (row, feature), encoded; its dtype is the one trained in
    target: np.ndarray  # (row,), already scaled
    target_scale: TargetScale
    row_weights: np.ndarray | None = None  # (row,), with a mean of about 1


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What the members of a cohort have in common."""

    network: Network
    scaler: Scaler
    optimizer: Optimizer
    schedule: Schedule = field(default_factory=Schedule)
    loss: Loss = field(default_factory=Loss)
    metric: str | None = None  # "rmse" or "mae", to validate by; else the loss
    epochs: int
    batch_size: int  # 0 is all the rows
    shuffle: bool = True
    averaging: float = 0.0  # the weights kept are a mean over about this share of the steps so far
    tolerance: float | None = None
    patience: int | None = None

    def steps_per_epoch(self, rows: int) -> int:
        return math.ceil(rows / self.batch_size) if self.batch_size else 1

    def batch_rows(self, rows: int) -> int:
        return min(self.batch_size or rows, rows)

    def floats_per_member(self, rows: int) -> int:
        """How many a step touches."""
        weights = sum(tensor.numel() for tensor in self.network.initial(0, 1.0).values())
        activations = self.batch_rows(rows) * self.network.floats_per_row
        return (2 + self.optimizer.moments) * weights + activations


@dataclass(frozen=True, kw_only=True)
class Member:
    rows: np.ndarray
    validation: np.ndarray  # may be empty: then the last weights are kept, not the best
    seed: int
    lr: float
    momentum: float = 0.0
    weight_decay: float = 0.0
    frequency_scale: float = 1.0
    prefitted: Weights = field(default_factory=dict)  # fitted beforehand, and not trained
    own_pull: Tensor | None = None  # (row, coded column): see `levels`
    last_epoch: int | None = None  # stop here, part of the way through the schedule


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    members: list[Member]
    device: str = "cpu"
    halving: Halving | None = None
    snapshots: bool = False
    may_round: bool = False  # large products to bfloat16, where the processor has it
    folds_per_trial: int = 1  # so many consecutive members are one trial, and give one outcome


@dataclass
class Outcome:
    """One member's record, filled in as it trains."""

    ending: Ending = "complete"
    weights: Weights = field(default_factory=dict)  # those kept
    epoch: int = 0  # after which they were kept
    score: float = math.inf  # theirs: the recipe's metric on the validation rows, else the loss
    val_rmse: float = math.nan  # theirs, in target units
    train_losses: Curve = field(default_factory=list)
    val_rmses: Curve = field(default_factory=list)
    rung_scores: dict[int, float] = field(default_factory=dict)
    last_weights: Weights = field(default_factory=dict)  # of a member that completed
    snapshots: dict[int, Weights] = field(default_factory=dict)  # by epochs done

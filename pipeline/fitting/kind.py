"""What a kind of model must say about itself. Each file in `models/` is one such kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from pipeline.engine.job import Outcome, Recipe
from pipeline.engine.levels import Decoded
from pipeline.engine.minibatches import place
from pipeline.engine.networks import Network, Weights
from pipeline.fitting.prefitting import Prefitted, prefit_decoded
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Range
from pipeline.serving.correction import Correction
from pipeline.settings import Resolved
from pipeline.tables.identity import digest
from pipeline.tables.split import Fold

T = TypeVar("T")


class Length(NamedTuple):
    """So many epochs, but within these numbers of steps."""

    epochs: int
    fewest_steps: int
    most_steps: int


@dataclass(frozen=True)
class Finished:
    """The members' outcomes, with the weights that the model keeps."""

    validated: list[Outcome]  # one a fold
    refitted: list[Outcome]  # under --time: those trained on all the rows
    error_ratio: float = 1.0  # the ensemble's error over a single member's


@dataclass(frozen=True)
class Coefficients:
    """In raw units; of the logarithm, for a log target or a log link."""

    weights: dict[str, float]
    intercept: float  # with the correction


def once_a_fold(
    prepared: Prepared, recipe: Recipe, rows: np.ndarray, network: str, compute: Callable[[], T]
) -> T:
    """For every cohort that trains on these rows. `network` names what of the network matters."""
    key = network, prepared.dataset.target_scale, repr(recipe.loss), digest(rows)
    return prepared.once(recipe.scaler, key, compute)


@dataclass(frozen=True)
class Kind(ABC):
    """Only `network` must be written. The rest suits a plain network under Adam."""

    name: str  # as given to --model
    folder: Path = Path()  # of the experiment file

    # Of the settings that only some kinds give a meaning, those that this one takes.
    takes: ClassVar[tuple[str, ...]] = ()
    is_users_code: ClassVar[bool] = False
    reads_codes: ClassVar[bool] = False  # else its network gets a level's effect for its code
    chooses_link: ClassVar[bool] = False  # between an additive and a multiplicative model
    blends: ClassVar[bool] = True  # whether a mean of several trials can beat the best of them

    # Defaults of the settings of these names.
    scaler: ClassVar[str] = "standard"
    optimizer: ClassVar[str] = "adam"
    schedule: ClassVar[str] = "constant"
    hidden: ClassVar[tuple[int, ...] | None] = None

    warm_up: ClassVar[float] = 0.0  # share of the steps
    averaging: ClassVar[float] = 0.0  # share of the steps that the kept weights are a mean over
    adam_betas: ClassVar[tuple[float, float]] = (0.9, 0.999)

    def check(self) -> None:
        """Refuse, before the table is read, a model that cannot be built."""
        return

    def batch_size(self, optimizer: str, rows: int, inputs: int) -> int:
        return 64 if rows < 1500 else 128 if rows < 10_000 else 256 if rows < 500_000 else 1024

    def length(self, optimizer: str, rows: int) -> Length:
        return Length(120, 1200, 6000)

    # The search

    def rates(self, optimizer: str) -> Range:
        """The learning rates to search, under adam or soap."""
        return Range(2e-4, 0.05, extends=True)

    def ranges(self, prepared: Prepared) -> dict[str, Range]:
        """What is searched besides the learning rate."""
        return {}

    def trials(self, prepared: Prepared) -> int:
        return 16

    def folds_per_trial(self, prepared: Prepared) -> int:
        return 1

    def trial_epochs(self, prepared: Prepared, epochs: int, rows: int) -> float:
        """For a trial on so many rows. By default, as many steps as the final `epochs` take."""
        return epochs * len(prepared.split.search.rows) / rows

    # Training

    @abstractmethod
    def network(self, resolved: Resolved, prepared: Prepared) -> Network: ...

    def prefit(self, recipe: Recipe, prepared: Prepared, fold: Fold) -> Prefitted:
        """Weights that a member fits to its own rows before it trains, and then leaves alone."""
        if not isinstance(recipe.network, Decoded):
            return Prefitted({})
        data = place(prepared.dataset, recipe.scaler, "cpu")
        compute = partial(prefit_decoded, recipe.network, data, fold.rows, recipe.loss)
        return once_a_fold(prepared, recipe, fold.rows, "decoded", compute)

    def member_folds(self, prepared: Prepared, folds: list[Fold]) -> list[Fold]:
        """The rows of the final model's members."""
        return folds

    def finish(
        self, prepared: Prepared, recipe: Recipe, folds: list[Fold], trained: Finished
    ) -> Finished:
        """Choices that are made once the members of these folds have trained."""
        return trained

    def coefficients(
        self, prepared: Prepared, recipe: Recipe, members: list[Weights], correction: Correction
    ) -> Coefficients | None:
        """The model as an equation, if it is one."""
        return None

"""All that `workflow.fit` found, as numbers. `present/` makes text and figures of it."""

from dataclasses import dataclass
from functools import cached_property

from pipeline.evaluation import explaining
from pipeline.evaluation.comparison import Comparison
from pipeline.evaluation.correcting import Corrected, Estimate
from pipeline.evaluation.dependence import Dependence, dependence
from pipeline.evaluation.importance import importance, leading_columns
from pipeline.evaluation.scoring import MOST_SCORED_ROWS, Scored, yardsticks
from pipeline.evaluation.truth import TruthScore, score_against_truth
from pipeline.fitting.diagnosis import has_stalled
from pipeline.fitting.kind import Coefficients
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained
from pipeline.search.tuning import Tuned, handed_on
from pipeline.serving.model import Model
from pipeline.tables.generator import input_names, true_values
from pipeline.tables.seen import Seen
from pipeline.tables.split import sample
from pipeline.task import Handoff, Task


@dataclass(frozen=True)
class Shipped:
    """The model that was scored or, under --time, its refit through the last row."""

    prepared: Prepared
    trained: Trained
    model: Model  # corrected on the table's own labels
    estimate: Estimate | None  # of that correction


@dataclass(frozen=True)
class Fit:
    """What only a report needs is computed when it is first asked for."""

    task: Task
    tuned: Tuned | None
    trained: Trained
    scored: Scored
    shipped: Shipped
    trusted: Corrected | None  # on trusted rows, whose correction replaces the shipped model's

    @property
    def model(self) -> Model:
        return (self.trusted or self.shipped).model

    @property
    def estimate(self) -> Estimate | None:
        return (self.trusted or self.shipped).estimate

    @cached_property
    def seen(self) -> Seen:
        seen, reference = self.task.seen, self.task.reference
        if reference is None:
            return seen
        return seen.corrected_on(reference.table, self.model.network_plan)

    @property
    def handoff(self) -> Handoff:
        return handed_on(self.task, self.tuned)

    @cached_property
    def yardsticks(self) -> dict[str, Comparison]:
        return yardsticks(self.task.prepared, self.scored, self.task.settings)

    @cached_property
    def has_stalled(self) -> bool:
        return has_stalled(self.task.prepared, self.task.settings, self.trained.model)

    @cached_property
    def importance(self) -> dict[str, float]:
        return importance(self.task.prepared, self.scored.model, self.scored.rows)

    def dependence(self) -> list[Dependence]:
        frame = self.shipped.prepared.table.frame
        return dependence(self.model, frame, leading_columns(self.importance))

    @cached_property
    def coefficients(self) -> Coefficients | None:
        prepared, trained = self.shipped.prepared, self.shipped.trained
        correction = self.model.correction
        if correction.by or (self.model.is_multiplicative and correction.offset):
            return None  # the model is no longer one line
        members = [outcome.weights for outcome in trained.outcomes]
        return self.task.kind.coefficients(prepared, trained.recipe, members, correction)

    def models_by_epoch(self) -> dict[int, Model]:
        return explaining.models_by_epoch(self.shipped.prepared, self.shipped.trained)

    @cached_property
    def truth(self) -> TruthScore | None:
        """For generated data, the score against the exact labels of the scored rows."""
        prepared, generator = self.task.prepared, self.task.truth
        if generator is None:
            return None
        rows = sample(self.scored.rows, MOST_SCORED_ROWS)
        inputs = prepared.table.frame[input_names(generator)].iloc[rows].to_numpy()
        exact, hashes = true_values(generator, inputs), prepared.split.hashes[rows]
        model = self.model if self.trusted else self.scored.model
        matrix = model.encode(model.with_inputs(prepared.table.frame.iloc[rows]))
        return score_against_truth(model, matrix, exact, hashes)

"""What a model had learned after each epoch."""

from collections.abc import Iterator

from pipeline.engine.networks import Weights
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained, assemble
from pipeline.serving.model import Model


def models_by_epoch(prepared: Prepared, trained: Trained) -> dict[int, Model]:
    """The uncorrected model after so many epochs. A member that has stopped stays as it was."""
    longest = max((outcome.snapshots for outcome in trained.outcomes), key=len)

    def members_at(epoch: int) -> Iterator[tuple[int, Weights]]:
        for member, outcome in zip(trained.members, trained.outcomes, strict=True):
            weights = outcome.snapshots.get(epoch, outcome.weights)
            # Without the weights that are added after training, which the others still lack.
            yield member.seed, {name: weights[name] for name in longest[epoch]}

    models = {epoch: assemble(prepared, trained.recipe, [*members_at(epoch)]) for epoch in longest}
    last = max(outcome.train_losses[-1][0] for outcome in trained.outcomes) + 1
    return models | {last: trained.model}

"""What a model had learned after each epoch."""

from pipeline.fitting.prepared import Prepared
from pipeline.fitting.training import Trained, assemble
from pipeline.serving.model import Model


def models_by_epoch(prepared: Prepared, trained: Trained) -> dict[int, Model]:
    """The uncorrected model after so many epochs. A member that has stopped stays as it was."""
    members = list(zip(trained.members, trained.outcomes, strict=True))
    models = {
        epoch: assemble(
            prepared,
            trained.recipe,
            [(member.seed, each.snapshots.get(epoch, each.weights)) for member, each in members],
        )
        for epoch in max((outcome.snapshots for outcome in trained.outcomes), key=len)
    }
    last = max(outcome.train_losses[-1][0] for outcome in trained.outcomes) + 1
    return models | {last: trained.model}

"""The one training loop. A single model is a cohort of one."""

import math
from collections.abc import Iterator
from itertools import islice

import torch

from pipeline.engine.cohort import Cohort
from pipeline.engine.curves import stride, thin
from pipeline.engine.job import Dataset, Ending, Job, Outcome
from pipeline.engine.minibatches import DeviceData, Epochs, Minibatch, batches
from pipeline.engine.shard import Step
from pipeline.engine.threads import Threads
from pipeline.engine.trial_folds import pooled

MOST_VALIDATION_ROWS = 20_000  # at a checkpoint; the final residuals use them all
VALIDATION_FLOATS = 2**21
STEPS_BETWEEN_JOINS = 16  # that a thread takes before it waits for the others; all are in memory
# A member has diverged when its loss is this many times its first: at any point, or at the end.
BLOWN_UP, ENDED_WORSE = 1e8, 10.0


class Loop:
    """Trains a job's members as one cohort. A member that is done leaves, and the rest go on."""

    def __init__(self, dataset: Dataset, data: DeviceData, job: Job, threads: Threads) -> None:
        self._job, self._recipe, self._data = job, job.recipe, data
        self._target_scale = dataset.target_scale
        self._cohort = Cohort(job.recipe, job.members, data.matrix, threads)
        self._steps_at_once = STEPS_BETWEEN_JOINS if threads.pool else 1
        self._epochs = Epochs(data, job.recipe, job.members)
        self._steps_per_epoch = job.recipe.steps_per_epoch(len(job.members[0].rows))
        self._active = list(range(len(job.members)))  # the cohort's members, by number in the job
        self._validation = self._validation_batches()
        self._first_losses: list[float] = []
        self._lowest = [(math.inf, 0)] * len(job.members)  # each member's best (score, epoch)
        self.outcomes = [Outcome() for _ in job.members]

    def epochs(self) -> Iterator[float]:
        """Train, yielding the share done after each checkpoint."""
        job, recipe = self._job, self._recipe
        every = stride(recipe.epochs)
        checkpoints = {*range(0, recipe.epochs, every), recipe.epochs - 1}
        checkpoints |= {member.last_epoch or 0 for member in job.members}
        checkpoints |= {*(job.halving.rungs if job.halving else ())}
        watchful = recipe.tolerance is not None or recipe.patience is not None
        for epoch in range(recipe.epochs):
            if job.snapshots and epoch % every == 0:
                for place, number in enumerate(self._active):
                    self.outcomes[number].snapshots[epoch] = self._cohort.weights(place)
            measured = watchful or epoch in checkpoints
            # A loss may overflow before the second checkpoint. Epochs 1, 2, 4, … show it rising.
            is_early = epoch < every and epoch.bit_count() == 1
            losses = self._train_epoch(epoch, measured or is_early)
            for number, loss in zip(self._active, losses, strict=False):
                if math.isfinite(loss):
                    self.outcomes[number].train_losses.append((epoch, loss))
            if measured:
                self._leave(self._checkpoint(epoch, losses))
                yield (epoch + 1) / recipe.epochs
            if not self._active:
                return

    def _train_epoch(self, epoch: int, measured: bool) -> list[float]:
        """Each member's mean loss over the epoch's batches, taken before their updates."""
        recipe, count = self._recipe, self._steps_per_epoch
        steps = (
            Step(number, recipe.schedule.factor(number, count, recipe.epochs), batch)
            for number, batch in enumerate(self._epochs.next(), start=epoch * count)
        )
        total: torch.Tensor | float = 0.0
        if epoch == 0:
            total = self._cohort.train([first := next(steps)], measured=True)
            # One lucky batch is no yardstick, so the target's own size is added.
            target = self._data.target[self._job.members[0].rows]
            size = recipe.loss.value(torch.zeros_like(target), target).mean()
            self._first_losses = (total + size * first.batch.share.sum(1) + 1e-12).tolist()
        while next_steps := list(islice(steps, self._steps_at_once)):
            total = total + self._cohort.train(next_steps, measured)
        return torch.as_tensor(total / count).tolist() if measured else []

    def _checkpoint(self, epoch: int, losses: list[float]) -> list[Ending | None]:
        scores, rmses = self._validate() if self._validation else (losses, None)
        endings: list[Ending | None] = []
        for place, (number, finite) in enumerate(
            zip(self._active, self._cohort.finite(), strict=True)
        ):
            outcome, loss, score = self.outcomes[number], losses[place], scores[place]
            if not (finite and score < math.inf and loss < BLOWN_UP * self._first_losses[number]):
                endings.append("diverged")
                continue
            self._lowest[number] = min(self._lowest[number], (score, epoch))
            ending = self._ending(number, epoch, loss)
            if rmses:
                outcome.val_rmses.append((epoch, rmses[place]))
            if score < outcome.score or not rmses:
                outcome.score, outcome.epoch = score, epoch
                outcome.val_rmse = rmses[place] if rmses else math.nan
                outcome.weights = self._cohort.weights(place)
            if ending == "complete":
                is_kept = outcome.epoch == epoch
                outcome.last_weights = outcome.weights if is_kept else self._cohort.weights(place)
            endings.append(ending)
        return self._halve(epoch, endings)

    def _ending(self, number: int, epoch: int, loss: float) -> Ending | None:
        recipe = self._recipe
        done = (
            epoch in (recipe.epochs - 1, self._job.members[number].last_epoch)
            or (recipe.tolerance is not None and loss <= recipe.tolerance)
            or (recipe.patience is not None and epoch - self._lowest[number][1] >= recipe.patience)
        )
        if not done:
            return None
        return "diverged" if loss > ENDED_WORSE * self._first_losses[number] else "complete"

    def _halve(self, epoch: int, endings: list[Ending | None]) -> list[Ending | None]:
        halving = self._job.halving
        if halving is None or epoch not in halving.rungs:
            return endings
        size = self._job.folds_per_trial
        going = {place: self._active[place] for place, end in enumerate(endings) if end is None}
        trials = sorted({number // size for number in going.values()})
        scores = [pooled(self.outcomes[trial * size :][:size]).score for trial in trials]
        survives = dict(zip(trials, halving.survivors(epoch, scores), strict=True))
        for place, number in going.items():
            self.outcomes[number].rung_scores[epoch] = self.outcomes[number].score
            endings[place] = None if survives[number // size] else "pruned"
        return endings

    def _leave(self, endings: list[Ending | None]) -> None:
        for number, ending in zip(self._active, endings, strict=True):
            if ending is not None:
                outcome = self.outcomes[number]
                outcome.ending = ending
                outcome.train_losses = thin(outcome.train_losses)
                outcome.val_rmses = thin(outcome.val_rmses)
        staying = [place for place, ending in enumerate(endings) if ending is None]
        if len(staying) == len(self._active):
            return
        self._active = [self._active[place] for place in staying]
        if staying:
            self._cohort.keep(staying)
            self._epochs.keep(staying)
            self._validation = self._validation_batches()

    def _validation_batches(self) -> list[Minibatch]:
        row_sets = [self._job.members[number].validation for number in self._active]
        if len(row_sets[0]) == 0:
            return []
        if all(rows is row_sets[0] for rows in row_sets):
            row_sets = row_sets[:1]
        row_sets = [rows[:: math.ceil(len(rows) / MOST_VALIDATION_ROWS)] for rows in row_sets]
        size = VALIDATION_FLOATS // (len(self._active) * self._recipe.network.floats_per_row)
        return list(batches(self._data, row_sets, max(size, 16), summed=True))

    def _validate(self) -> tuple[list[float], list[float]]:
        """Each member's score, and its RMSE in target units."""
        loss, scale = self._recipe.loss, self._target_scale
        output = self._cohort.predict([batch.x for batch in self._validation])
        y = torch.cat([batch.y for batch in self._validation], 1)
        share = torch.cat([batch.share for batch in self._validation], 1)
        share = share / share.sum(1, keepdim=True)
        error = scale.undo(output[None]) - scale.labels(y)
        rmse = (error.square() * share).sum(1).sqrt().tolist()
        if self._recipe.metric == "rmse":
            return rmse, rmse
        each = error.abs() if self._recipe.metric == "mae" else loss.value(output, y)
        return (each * share).sum(1).tolist(), rmse

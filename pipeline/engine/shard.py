"""Some of a cohort's members, which one thread trains, as views of the cohort's buffers."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.engine.cuda_graphs import Replay
from pipeline.engine.job import Recipe
from pipeline.engine.minibatches import Minibatch
from pipeline.engine.networks import Weights
from pipeline.engine.optimizers import State, StepCoefficients


class Step(NamedTuple):
    number: int
    rate_factor: float
    batch: Minibatch  # of the whole cohort


@dataclass
class Shard:
    recipe: Recipe
    span: slice  # of the cohort's members
    flat: Tensor  # (member, weight)
    kept: Tensor  # the running mean of the weights, or else the same tensor
    weights: Weights  # views of `flat`; those to be trained require a gradient
    kept_weights: Weights
    state: State

    def __post_init__(self) -> None:
        self._trained = [name for name, each in self.weights.items() if each.requires_grad]
        self._replay: Replay | None = None
        # A user's code may read a tensor's values, which a CUDA graph cannot replay.
        if self.flat.is_cuda and self.recipe.network.stacks and self.recipe.loss.kind != "custom":
            covariances = [side.covariance for each in self.state.matrices for side in each.sides]
            self._replay = Replay([self.flat, *self.state.moments, *covariances])

    def train(self, steps: list[Step], measured: bool) -> Tensor:
        """Gives each member's losses from before the updates, summed; zeros unless `measured`."""
        recipe, total = self.recipe, self.flat.new_zeros(len(self.flat))
        for step in steps:
            batch = Minibatch(*map(self._own, step.batch))
            output = self._step(batch, recipe.optimizer.coefficients(step.number, step.rate_factor))
            recipe.optimizer.between_steps(self.state, step.number + 1)
            if recipe.averaging:
                trained = self.state.weights
                self.kept[:, : trained.shape[1]].lerp_(
                    trained, 1 / (1 + recipe.averaging * step.number)
                )
            if measured:
                total += torch.linalg.vecdot(recipe.loss.value(output, batch.y), batch.share)
        return total

    def predict(self, inputs: list[Tensor]) -> Tensor:
        """(member, row), over the rows of all the batches."""
        network, shape = self.recipe.network, (len(self.flat), -1, -1)
        with torch.no_grad():
            outputs = [network(self.kept_weights, self._own(x).expand(shape)) for x in inputs]
        return torch.cat(outputs, 1)

    def _own(self, tensor: Tensor) -> Tensor:
        return tensor if tensor.shape[0] <= self.flat.shape[0] else tensor[self.span]

    def _step(self, batch: Minibatch, coefficients: StepCoefficients) -> Tensor:
        """One update. Gives the (member, row) outputs from before it."""
        if self._replay is None:
            return self._eager_step(batch, coefficients)
        return self._replay(self._eager_step, batch, coefficients)

    def _eager_step(self, batch: Minibatch, coefficients: StepCoefficients) -> Tensor:
        members, recipe = self.flat.shape[0], self.recipe

        def slope(output: Tensor) -> Tensor:
            return recipe.loss.slope(output, batch.y).mul_(batch.share)

        x = batch.x.expand(members, -1, -1)
        output, gradients = recipe.network.backpropagate(self.weights, x, slope)
        pieces = [gradients[name].reshape(members, -1) for name in self._trained]
        torch.cat(pieces, 1, out=self.state.gradient)
        recipe.optimizer.update(self.state, coefficients)
        return output

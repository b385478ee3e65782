"""K members as one stacked model: one flat buffer of weights, and one update for all."""

from collections.abc import Callable

import torch
from torch import Tensor

from pipeline.learning.batches import Batch
from pipeline.learning.graphs import Replay
from pipeline.learning.job import Member, Recipe
from pipeline.learning.networks import Weights
from pipeline.learning.optimizers import Coefficients, Matrix, Side, State


class Cohort:
    def __init__(self, recipe: Recipe, members: list[Member], like: Tensor) -> None:
        self._recipe, self._members = recipe, members
        initial = [recipe.network.initial(m.seed, m.frequency_scale) | m.given for m in members]
        # Trained weights come first, so that the optimizer sees one unbroken slice.
        ordered = sorted(initial[0].items(), key=lambda item: not item[1].requires_grad)
        self._shapes = {name: tensor.shape for name, tensor in ordered}
        self._trained = [name for name, tensor in ordered if tensor.requires_grad]
        pieces = [own[name].detach().flatten().to(like) for own in initial for name in self._shapes]
        self._flat = torch.cat(pieces).view(len(members), -1)
        self._kept = self._flat.clone() if recipe.averaging else self._flat
        size = sum(self._shapes[name].numel() for name in self._trained)
        moments = [like.new_zeros(len(members), size) for _ in range(recipe.optimizer.moments)]
        self._bind(moments, self._matrices())

    def __len__(self) -> int:
        return len(self._members)

    def step(self, batch: Batch, step: int, rate_factor: float) -> Tensor:
        """Update every member. Gives the (member, row) errors from before the update."""
        optimizer = self._recipe.optimizer
        error = self._step(batch, optimizer.coefficients(step, rate_factor))
        optimizer.between_steps(self._state, step + 1)
        if averaging := self._recipe.averaging:
            self._kept.lerp_(self._flat, 1 / (1 + averaging * step))
        return error

    def predict(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            return self._recipe.network(self._views(self._kept), x.expand(len(self), -1, -1))

    def finite(self) -> list[bool]:
        return self._flat.isfinite().all(1).tolist()

    def weights(self, place: int) -> Weights:
        """A copy, on the CPU, of one member's."""
        return self._views(self._kept[place].to("cpu", copy=True))

    def keep(self, places: list[int]) -> None:
        self._members = [self._members[place] for place in places]
        self._flat = self._flat[places]
        self._kept = self._kept[places] if self._recipe.averaging else self._flat
        matrices = [
            Matrix(span, shape, [Side(s.dim, s.covariance[places], s.axes[places]) for s in sides])
            for span, shape, sides in self._state.matrices
        ]
        self._bind([moment[places] for moment in self._state.moments], matrices)

    def _matrices(self) -> list[Matrix]:
        def side(dim: int, length: int) -> Side:
            axes = torch.eye(length).to(self._flat).repeat(len(self), 1, 1)
            return Side(dim, torch.zeros_like(axes), axes)

        matrices, start, longest = [], 0, self._recipe.optimizer.longest_side
        for name in self._trained:
            shape = self._shapes[name]
            if len(shape) == 2 and min(shape) > 1:
                sides = [side(dim, size) for dim, size in enumerate(shape, 1) if size <= longest]
                matrices.append(Matrix(slice(start, start + shape.numel()), shape, sides))
            start += shape.numel()
        return matrices

    def _views(self, flat: Tensor) -> Weights:
        pieces = flat.split([shape.numel() for shape in self._shapes.values()], dim=-1)
        return {
            name: piece.view(flat.shape[:-1] + shape)
            for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)
        }

    def _bind(self, moments: list[Tensor], matrices: list[Matrix]) -> None:
        def column(values: list[float]) -> Tensor:
            return self._flat.new_tensor(values)[:, None]

        # `.data` makes each view a leaf of its own, which still sees every update to the buffer.
        self._weights = {name: view.data for name, view in self._views(self._flat).items()}
        self._leaves = [self._weights[name].requires_grad_() for name in self._trained]
        momenta = [member.momentum for member in self._members]
        decays = [member.weight_decay for member in self._members]
        self._state = State(
            weights=self._flat[:, : moments[0].shape[1]],
            gradient=torch.empty_like(moments[0]),
            moments=moments,
            lr=column([member.lr for member in self._members]),
            momentum=column(momenta) if any(momenta) else None,
            weight_decay=column(decays) if any(decays) else None,
            matrices=matrices,
        )
        self._step: Callable[[Batch, Coefficients], Tensor] = self._eager_step
        if self._flat.is_cuda and self._recipe.network.stacks:
            covariances = [side.covariance for matrix in matrices for side in matrix.sides]
            self._step = Replay(self._eager_step, [self._flat, *moments, *covariances])

    def _eager_step(self, batch: Batch, coefficients: Coefficients) -> Tensor:
        members, recipe = len(self), self._recipe
        output = recipe.network(self._weights, batch.x.expand(members, -1, -1), training=True)
        error = output.detach() - batch.y
        slope = recipe.loss.slope(error).mul_(batch.share)
        gradients = torch.autograd.grad(output, self._leaves, slope, materialize_grads=True)
        torch.cat([each.reshape(members, -1) for each in gradients], 1, out=self._state.gradient)
        recipe.optimizer.update(self._state, coefficients)
        return error

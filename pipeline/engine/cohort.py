"""K members as one stacked model: one flat buffer of weights, and one update for all."""

import math
from itertools import pairwise

import torch
from torch import Tensor

from pipeline.engine.job import Member, Recipe
from pipeline.engine.networks import Weights
from pipeline.engine.optimizers import Matrix, Side, State
from pipeline.engine.shard import Shard, Step
from pipeline.engine.threads import Threads

FLOATS_PER_THREAD = 150_000  # in a step. With less, threads mostly wait for Python's lock.
ROUNDED_PACE = 3  # a thread needs this many times the floats, if its products are in bfloat16


class Cohort:
    def __init__(
        self, recipe: Recipe, members: list[Member], like: Tensor, threads: Threads
    ) -> None:
        self._recipe, self._members, self._threads = recipe, members, threads
        floats = recipe.floats_per_member(len(members[0].rows))
        pace = ROUNDED_PACE if recipe.network.rounded_layers else 1
        self._fewest_per_thread = math.ceil(pace * FLOATS_PER_THREAD / floats)
        initial = [recipe.network.initial(m.seed, m.frequency_scale) | m.prefitted for m in members]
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

    def train(self, steps: list[Step], measured: bool) -> Tensor:
        """Gives each member's losses from before the updates, summed; zeros unless `measured`."""
        return torch.cat(
            self._threads.map(lambda shard: shard.train(steps, measured), self._shards)
        )

    def predict(self, inputs: list[Tensor]) -> Tensor:
        """(member, row), over the rows of all the batches."""
        return torch.cat(self._threads.map(lambda shard: shard.predict(inputs), self._shards))

    def finite(self) -> list[bool]:
        return self._flat.isfinite().all(1).tolist()

    def weights(self, place: int) -> Weights:
        """A copy, on the CPU, of one member's."""
        return self._views(self._kept[place].to("cpu", copy=True))

    def keep(self, places: list[int]) -> None:
        self._members = [self._members[place] for place in places]
        self._flat = self._flat[places]
        self._kept = self._kept[places] if self._recipe.averaging else self._flat
        matrices = [matrix.of(places) for matrix in self._all_matrices]
        self._bind([moment[places] for moment in self._moments], matrices)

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
        """Deal the members evenly among as many threads as have enough to do."""
        self._moments, self._all_matrices = moments, matrices
        count = max(1, min(self._threads.size, len(self) // self._fewest_per_thread))
        ends = [len(self) * part // count for part in range(count + 1)]
        self._shards = [self._shard(slice(*span)) for span in pairwise(ends)]

    def _shard(self, span: slice) -> Shard:
        members, flat, kept = self._members[span], self._flat[span], self._kept[span]

        def column(values: list[float]) -> Tensor:
            return flat.new_tensor(values)[:, None]

        moments = [moment[span] for moment in self._moments]
        momenta = [member.momentum for member in members]
        decays = [member.weight_decay for member in members]
        state = State(
            weights=flat[:, : moments[0].shape[1]],
            gradient=torch.empty_like(moments[0]),
            moments=moments,
            lr=column([member.lr for member in members]),
            momentum=column(momenta) if any(momenta) else None,
            weight_decay=column(decays) if any(decays) else None,
            matrices=[matrix.of(span) for matrix in self._all_matrices],
        )
        # `.data` makes each view a leaf of its own, which still sees every update to the buffer.
        weights = {
            name: view.data.requires_grad_(name in self._trained)
            for name, view in self._views(flat).items()
        }
        return Shard(self._recipe, span, flat, kept, weights, self._views(kept), state)

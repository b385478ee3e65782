"""The trained members and their scalers, as one ordinary module."""

import torch
from torch import Tensor, nn

from pipeline.engine.custom_network import Custom
from pipeline.engine.job import Recipe
from pipeline.engine.networks import Network, Weights
from pipeline.engine.scalers import TargetScale, scale_inputs


class Ensemble(nn.Module):
    """The encoded (row, feature) matrix in, uncorrected (row,) in target units out."""

    shift: Tensor
    scale: Tensor

    def __init__(
        self, recipe: Recipe, target_scale: TargetScale, members: list[tuple[int, Weights]]
    ) -> None:
        """`members` holds each one's seed and trained weights."""
        super().__init__()
        network = recipe.network
        self.members: nn.Module = (
            _Separate([network.module(seed, weights) for seed, weights in members])
            if isinstance(network, Custom)
            else _Stacked(network, [weights for _, weights in members])
        )
        self.target_scale = target_scale
        self.register_buffer("shift", torch.tensor(recipe.scaler.shift, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(recipe.scaler.scale, dtype=torch.float32))
        self.eval()

    def forward(self, matrix: Tensor) -> Tensor:
        x = scale_inputs(matrix, self.shift, self.scale)
        output = self.members(x).mean(0)
        return self.target_scale.undo(output)


class _Stacked(nn.Module):
    def __init__(self, network: Network, members: list[Weights]) -> None:
        super().__init__()
        self.network, self.count = network, len(members)
        for name in members[0]:
            stacked = torch.stack([weights[name] for weights in members])
            self.register_parameter(name, nn.Parameter(stacked, requires_grad=False))

    def forward(self, x: Tensor) -> Tensor:
        return self.network(dict(self.named_parameters()), x.expand(self.count, -1, -1))


class _Separate(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([module(x).flatten() for module in self])

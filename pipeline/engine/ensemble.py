"""The trained members and their scalers, as one ordinary module."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pipeline.engine.custom_network import Custom
from pipeline.engine.job import Recipe
from pipeline.engine.levels import Decoded
from pipeline.engine.networks import Weights
from pipeline.engine.scalers import TargetScale, scale_inputs

Trained = tuple[int, Weights]  # a member's seed, and its weights


class Ensemble(nn.Module):
    """The encoded (row, feature) matrix in, uncorrected (row,) in target units out."""

    shift: Tensor
    scale: Tensor

    def __init__(self, recipe: Recipe, target_scale: TargetScale, members: list[Trained]) -> None:
        super().__init__()
        decoded = recipe.network if isinstance(recipe.network, Decoded) else None
        inner = decoded.network if decoded else recipe.network
        self.members: nn.Module = (
            _Separate(inner, members, decoded)
            if isinstance(inner, Custom)
            else _Stacked(recipe.network, [weights for _, weights in members])
        )
        self.target_scale = target_scale
        self.register_buffer("shift", torch.tensor(recipe.scaler.shift, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(recipe.scaler.scale, dtype=torch.float32))
        self.eval()

    def forward(self, matrix: Tensor) -> Tensor:
        x = scale_inputs(matrix, self.shift, self.scale)
        return self.target_scale.undo(self.members(x))


class Blend(nn.Module):
    """A weighted mean of ensembles, which may differ in anything but their inputs."""

    def __init__(self, parts: list[nn.Module], shares: list[float]) -> None:
        super().__init__()
        self.parts, self.shares = nn.ModuleList(parts), shares
        self.eval()

    def forward(self, matrix: Tensor) -> Tensor:
        pairs = zip(self.parts, self.shares, strict=True)
        return torch.stack([share * part(matrix) for part, share in pairs]).sum(0)


class _Stacked(nn.Module):
    def __init__(
        self, network: Callable[[Weights, Tensor], Tensor], members: list[Weights]
    ) -> None:
        super().__init__()
        self.network, self.count = network, len(members)
        for name in members[0]:
            stacked = torch.stack([weights[name] for weights in members])
            self.register_parameter(name, nn.Parameter(stacked, requires_grad=False))

    def forward(self, x: Tensor) -> Tensor:
        return self.network(dict(self.named_parameters()), x.expand(self.count, -1, -1))


class _Separate(nn.Module):
    """A user's own modules, each with what decodes the inputs for it, if anything must."""

    def __init__(self, network: Custom, members: list[Trained], decoded: Decoded | None) -> None:
        super().__init__()
        self.each = nn.ModuleList(network.module(seed, weights) for seed, weights in members)
        self.decode = None
        if decoded:
            own = [{name: weights[name] for name in decoded.blank()} for _, weights in members]
            self.decode = _Stacked(decoded.decode, own)

    def forward(self, x: Tensor) -> Tensor:
        inputs = self.decode(x) if self.decode else [x] * len(self.each)
        return torch.stack([module(inputs[n]).flatten() for n, module in enumerate(self.each)])

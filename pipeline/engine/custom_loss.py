"""A user's own loss: a function of predictions and labels, both in the target's units."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.engine.losses import Loss
from pipeline.engine.scalers import TargetScale


@dataclass(frozen=True, kw_only=True)
class CustomLoss(Loss):
    kind: str = "custom"
    function: Callable[[Tensor, Tensor], Tensor]
    target_scale: TargetScale
    reduces: bool = False  # it gives one number for all rows, so each row is a call of its own
    unit: float = 1.0  # that the loss is divided by, so that the usual learning rates suit it

    def of_rows(self, output: Tensor, target: Tensor) -> Tensor:
        """As the function gives it. The arguments are scaled, and broadcast to one shape."""
        output, target = torch.broadcast_tensors(output, target)
        prediction, labels = (self.target_scale.labels(each).flatten() for each in (output, target))
        if self.reduces:
            losses = torch.vmap(self.function)(prediction[:, None], labels[:, None])
        else:
            losses = self.function(prediction, labels)
        return losses.reshape(output.shape)

    def value(self, output: Tensor, target: Tensor) -> Tensor:
        """Above that of a perfect prediction. A likelihood could otherwise be negative."""
        perfect = self.of_rows(target, target).nan_to_num(0, 0, 0)
        return ((self.of_rows(output, target) - perfect) / self.unit).to(output.dtype)

    def slope(self, output: Tensor, target: Tensor) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            output = output.detach().clone().requires_grad_()
            return torch.autograd.grad(self.of_rows(output, target).sum() / self.unit, output)[0]

    def as_squares(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Unlike the built-in losses, it may be steeper on one side than on the other."""
        error = output - target
        error = error.abs().clamp(min=0.1 * error.abs().median() + 1e-6).copysign(error)
        weight = (self.slope(target + error, target) / error).nan_to_num(0, 0, 0).clamp(min=0)
        return target, weight + 1e-3 * weight.mean() + 1e-12

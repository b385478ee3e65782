"""Update rules over a flat (member, weight) buffer, each as `torch.optim` has it.

A rule comes in two parts. `coefficients` gives the few numbers that change from step to step, and
`update` takes them as floats or as scalar tensors, so that a CUDA graph can replay it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

StepCoefficients = Sequence[float] | Tensor


class Side(NamedTuple):
    """What a rule knows of the rows (dim 1) or the columns (dim 2) of a matrix's gradients."""

    dim: int
    covariance: Tensor  # (member, length, length), starting at zero
    axes: Tensor  # the same shape, orthogonal, starting as the identity


class Matrix(NamedTuple):
    """Where one of the network's matrices lies in the flat buffers."""

    span: slice
    shape: torch.Size
    sides: list[Side]

    def view(self, flat: Tensor) -> Tensor:
        return flat[:, self.span].view(-1, *self.shape)

    def of(self, members: slice | list[int]) -> "Matrix":
        sides = [
            Side(side.dim, side.covariance[members], side.axes[members]) for side in self.sides
        ]
        return Matrix(self.span, self.shape, sides)


@dataclass(frozen=True)
class State:
    """All that an update reads and writes. Every tensor has the member axis first."""

    weights: Tensor  # (member, weight)
    gradient: Tensor
    moments: list[Tensor]  # each like the weights, starting at zero
    lr: Tensor  # (member, 1)
    momentum: Tensor | None  # (member, 1); None where no member has any
    weight_decay: Tensor | None
    matrices: list[Matrix]

    def penalised_gradient(self) -> Tensor:
        if self.weight_decay is None:
            return self.gradient
        return self.gradient.addcmul_(self.weights, self.weight_decay)


class Optimizer(Protocol):
    longest_side: int = 0  # that gets axes of its own

    @property
    def moments(self) -> int: ...

    def coefficients(self, step: int, rate_factor: float) -> Sequence[float]: ...

    def update(self, state: State, coefficients: StepCoefficients) -> None: ...

    def between_steps(self, state: State, done: int) -> None:
        """Work that only some steps need, and that a CUDA graph therefore cannot hold."""
        return


@dataclass(frozen=True)
class Sgd(Optimizer):
    dampening: float = 0.0
    nesterov: bool = False
    moments = 1

    def coefficients(self, step: int, rate_factor: float) -> Sequence[float]:
        return -rate_factor, 1 - self.dampening if step else 1.0

    def update(self, state: State, coefficients: StepCoefficients) -> None:
        rate_factor, intake = coefficients
        direction = state.penalised_gradient()
        if state.momentum is not None:
            velocity = state.moments[0].mul_(state.momentum).add_(direction * intake)
            direction = direction.addcmul_(velocity, state.momentum) if self.nesterov else velocity
        state.weights.addcmul_(direction, state.lr * rate_factor)


@dataclass(frozen=True)
class Adam(Optimizer):
    betas: tuple[float, float] = (0.9, 0.999)
    moments = 2

    def coefficients(self, step: int, rate_factor: float) -> Sequence[float]:
        # Both bias corrections fold into the rate and epsilon, which saves a pass over the weights.
        first, second = (1 - beta ** (step + 1) for beta in self.betas)
        return -rate_factor * math.sqrt(second) / first, 1e-8 * math.sqrt(second), rate_factor

    def update(self, state: State, coefficients: StepCoefficients) -> None:
        rate_factor, epsilon, _ = coefficients
        direction = self.direction(state.penalised_gradient(), state.moments, epsilon)
        state.weights.addcmul_(direction, state.lr * rate_factor)

    def direction(self, gradient: Tensor, moments: list[Tensor], epsilon: float | Tensor) -> Tensor:
        """Moves the moments on, and overwrites the gradient with the direction."""
        mean, square = moments
        mean.lerp_(gradient, 1 - self.betas[0])
        square.lerp_(gradient.mul_(gradient), 1 - self.betas[1])
        deviation = torch.sqrt(square, out=gradient).add_(epsilon)
        return torch.div(mean, deviation, out=gradient)


@dataclass(frozen=True)
class AdamW(Adam):
    """Weight decay shrinks the weights directly, and stays out of the moments."""

    def update(self, state: State, coefficients: StepCoefficients) -> None:
        rate_factor, epsilon, schedule_factor = coefficients
        if state.weight_decay is not None:
            state.weights.mul_(1 - state.lr * state.weight_decay * schedule_factor)
        direction = self.direction(state.gradient, state.moments, epsilon)
        state.weights.addcmul_(direction, state.lr * rate_factor)


@dataclass(frozen=True)
class Adagrad(Optimizer):
    moments = 1

    def coefficients(self, step: int, rate_factor: float) -> Sequence[float]:
        return (-rate_factor,)

    def update(self, state: State, coefficients: StepCoefficients) -> None:
        gradient = state.penalised_gradient()
        length = state.moments[0].addcmul_(gradient, gradient).sqrt().add_(1e-10)
        state.weights.addcmul_(gradient.div_(length), state.lr * coefficients[0])


@dataclass(frozen=True)
class Schedule:
    """The factor on the learning rate. Cosine moves every step, the others every epoch."""

    kind: str = "constant"
    decay: float = 1.0
    decay_every: int = 1
    warm_up: float = 0.0  # share of the steps

    def factor(self, step: int, steps_per_epoch: int, epochs: int) -> float:
        steps = steps_per_epoch * epochs
        ramp = min(1.0, (step + 1) / (self.warm_up * steps)) if self.warm_up else 1.0
        if self.kind == "cosine":
            return ramp * (1 + math.cos(math.pi * step / steps)) / 2
        return ramp * self.decay ** (step // steps_per_epoch // self.decay_every)

"""SOAP (Vyas and others, 2024): Adam, run along the principal axes of each matrix's gradients.

Adam scales each weight by itself, and crawls where inputs or units are correlated. Along the
principal axes they are not, so a small network needs far fewer steps.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.engine.optimizers import Adam, Side, State, StepCoefficients

MEMORY = 0.95  # of the covariances, per step
TURN_EVERY = 20  # steps
EARLY_TURNS = (1, 3, 6, 11)
# This trace of the identity holds still the axes along which no gradient has pointed yet.
INERTIA = 1e-5


@dataclass(frozen=True)
class Soap(Adam):
    """Both moments are kept along the axes. Weight decay is decoupled, and for matrices alone."""

    betas: tuple[float, float] = (0.9, 0.95)
    longest_side = 256  # axes cost the cube of a side's length

    def update(self, state: State, coefficients: StepCoefficients) -> None:
        rate_factor, epsilon, schedule_factor = coefficients
        for matrix in state.matrices:
            gradient = matrix.view(state.gradient)
            for side in matrix.sides:
                facing = gradient if side.dim == 1 else gradient.mT
                side.covariance.baddbmm_(facing, facing.mT, beta=MEMORY)
            gradient.copy_(_turned(gradient, matrix.sides))
        direction = self.direction(state.gradient, state.moments, epsilon)
        for matrix in state.matrices:
            turned = matrix.view(direction)
            turned.copy_(_turned(turned, matrix.sides, back=True))
        if state.weight_decay is not None:
            kept = 1 - state.lr * state.weight_decay * schedule_factor
            for matrix in state.matrices:
                matrix.view(state.weights).mul_(kept[:, :, None])
        state.weights.addcmul_(direction, state.lr * rate_factor)

    def between_steps(self, state: State, done: int) -> None:
        """Move the axes toward the covariances' eigenvectors, by one orthogonal iteration."""
        if done % TURN_EVERY and done not in EARLY_TURNS:
            return
        for matrix in state.matrices:
            mean = matrix.view(state.moments[0])
            unturned = _turned(mean, matrix.sides, back=True)
            for side in matrix.sides:
                size = side.covariance.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-30
                pulled = torch.baddbmm(side.axes, side.covariance / size, side.axes, beta=INERTIA)
                side.axes.copy_(torch.linalg.qr(pulled).Q)
            mean.copy_(_turned(unturned, matrix.sides))


def _turned(matrix: Tensor, sides: list[Side], back: bool = False) -> Tensor:
    for side in sides:
        axes = side.axes.mT if back else side.axes
        matrix = torch.bmm(axes.mT, matrix) if side.dim == 1 else torch.bmm(matrix, axes)
    return matrix

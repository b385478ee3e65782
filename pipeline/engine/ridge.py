"""Weighted ridge regression, with its penalty by leave-one-out error."""

import torch
from torch import Tensor

PENALTIES = torch.logspace(-6, 5, 23, dtype=torch.float64)  # in rows


class Ridge:
    """One decomposition of the (row, feature) inputs serves every target and every penalty."""

    def __init__(self, x: Tensor, weight: Tensor, bias: bool, freedom: Tensor | float = 1) -> None:
        """A slope with twice the `freedom` bears a quarter of the penalty."""
        self._share = weight / weight.sum() * bias  # of each row in the means
        self._mean, self._root = self._share @ x, weight.sqrt()
        design = (x - self._mean) * self._root[:, None]
        deviation = design.square().mean(0).sqrt()
        # An indicator keeps its size, so that a rare category is shrunk more than a common one.
        is_indicator = ((x == 0) | (x == 1)).all(0)
        self._unit = torch.where(is_indicator | (deviation < 1e-12), 0.5, deviation) / freedom
        design /= self._unit

        # design = components @ axes.T, decomposed on its shorter side.
        if len(design) < design.shape[1]:
            strengths, vectors = torch.linalg.eigh(design @ design.T)
            sizes = strengths.clamp(min=1e-13 * float(strengths[-1]) + 1e-30).sqrt()
            self._components, self._axes = vectors * sizes, design.T @ (vectors / sizes)
        else:
            strengths, self._axes = torch.linalg.eigh(design.T @ design)
            self._components = design @ self._axes
        self._strengths = strengths.clamp(min=0)

    def best_penalty(self, y: Tensor) -> float:
        if len(self._strengths) == 0:
            return 1.0
        target = (y - self._share @ y) * self._root
        shrinkage = 1 / (self._strengths[:, None] + PENALTIES)  # (component, penalty)
        fitted = self._components @ (shrinkage * (target @ self._components)[:, None])
        leverages = self._components.square() @ shrinkage + self._share[:, None]
        left_out = (target[:, None] - fitted) / (1 - leverages).clamp(min=1e-12)
        return float(PENALTIES[left_out.square().sum(0).argmin()])

    def leverages(self, penalty: float) -> Tensor:
        """How far each row's fitted value follows its own label, from 0 to 1."""
        return self._components.square() @ (1 / (self._strengths + penalty)) + self._share

    def residuals(self, y: Tensor, penalty: float) -> Tensor:
        fitted = self._components @ self._coordinates(y, penalty) / self._root
        return y - self._share @ y - fitted

    def line(self, y: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
        """The slopes and the intercept."""
        slopes = self._axes @ self._coordinates(y, penalty) / self._unit
        return slopes, self._share @ y - self._mean @ slopes

    def _coordinates(self, y: Tensor, penalty: float) -> Tensor:
        target = (y - self._share @ y) * self._root
        return target @ self._components / (self._strengths + penalty)

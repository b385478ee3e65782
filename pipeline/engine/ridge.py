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
        design = (x - self._mean).mul_(self._root[:, None]).T  # (feature, row)
        deviation = design.norm(dim=1) / len(x) ** 0.5
        # An indicator keeps its size, so that a rare category is shrunk more than a common one.
        is_indicator = torch.addcmul(x, x, x, value=-1).abs_().sum(0) == 0
        self._unit = torch.where(is_indicator | (deviation < 1e-12), 0.5, deviation) / freedom
        design /= self._unit[:, None]

        # design = axes @ components, decomposed on its shorter side.
        if len(x) < len(design):
            strengths, vectors = torch.linalg.eigh(design.T @ design)
            sizes = strengths.clamp(min=1e-13 * float(strengths[-1]) + 1e-30).sqrt()
            self._components, self._axes = (vectors * sizes).T, design @ (vectors / sizes)
        else:
            strengths, self._axes = torch.linalg.eigh(design @ design.T)
            self._components = self._axes.T @ design
        self._shrinkages = 1 / (PENALTIES[:, None] + strengths.clamp(min=0))  # (penalty, component)
        # (penalty, row): how far each row's fitted value follows its own label, from 0 to 1.
        self.leverages = torch.addmm(self._share, self._shrinkages, self._components.square())

    def best_penalty(self, y: Tensor) -> int:
        """Its place among `PENALTIES`, which is how the other methods take it."""
        if len(self._components) == 0:
            return 0
        target = self._centred(y)
        coordinates = self._shrinkages * (self._components @ target)
        errors = torch.addmm(target, coordinates, self._components, alpha=-1)
        return int(errors.div_((1 - self.leverages).clamp_(min=1e-12)).norm(dim=1).argmin())

    def residuals(self, y: Tensor, penalty: int) -> Tensor:
        target = self._centred(y)
        return (target - self._coordinates(target, penalty) @ self._components) / self._root

    def line(self, y: Tensor, penalty: int) -> tuple[Tensor, Tensor]:
        """The slopes and the intercept."""
        slopes = self._axes @ self._coordinates(self._centred(y), penalty) / self._unit
        return slopes, self._share @ y - self._mean @ slopes

    def _centred(self, y: Tensor) -> Tensor:
        return (y - self._share @ y) * self._root

    def _coordinates(self, target: Tensor, penalty: int) -> Tensor:
        return self._components @ target * self._shrinkages[penalty]

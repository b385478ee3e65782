"""The bias correction: the last step from a network's output to a prediction."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

# Exporting a model traces these same methods over tensors, so they use only what both types have.
Values = TypeVar("Values", np.ndarray, "Tensor")


@dataclass(frozen=True)
class Correction:
    """`prediction * factor + offset`. The default changes nothing."""

    factor: float = 1.0
    offset: float = 0.0

    def apply(self, prediction: Values) -> Values:
        return prediction * self.factor + self.offset

    def undo(self, corrected: Values) -> Values:
        return (corrected - self.offset) / self.factor

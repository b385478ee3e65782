"""What runs a network. Each is a function from the encoded matrix to uncorrected predictions.

A runtime is imported where it is used: a model that ONNX Runtime serves needs no torch.
"""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .correction import Correction

if TYPE_CHECKING:
    from torch import nn

Network = Callable[[np.ndarray], np.ndarray]  # float32 (row, feature) -> float64 (row,)


@dataclass(frozen=True)
class TorchNetwork:
    """A module in memory, as training leaves it."""

    module: "nn.Module"

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        import torch

        with torch.inference_mode():
            return self.module(torch.from_numpy(matrix)).numpy().reshape(-1)


@dataclass(frozen=True)
class StoredNetwork:
    """The files of a saved model. They give corrected predictions, so that they can stand alone."""

    pt2: bytes
    correction: Correction  # the one within the files

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return self.correction.undo(self._run(matrix))

    @cached_property
    def _run(self) -> Network:
        return TorchNetwork(load_pt2(self.pt2))

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredNetwork, (self.pt2, self.correction)  # a loaded runtime does not pickle


def load_pt2(archive: bytes) -> "nn.Module":
    import torch

    with warnings.catch_warnings(action="ignore"):  # that it reads from a read-only buffer
        return torch.export.load(io.BytesIO(archive)).module()

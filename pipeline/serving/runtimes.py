"""What runs a network: a function from the encoded matrix to one number a row.

A runtime is imported where it is used: a model that ONNX Runtime serves needs no torch.
"""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import nn

Predictor = Callable[[np.ndarray], np.ndarray]  # float32 (row, feature) -> float64 (row,)

INPUT, OUTPUT, UNCORRECTED = "matrix", "prediction", "uncorrected"  # names in an ONNX graph
WITHOUT_CORRECTION = {"corrects": 0, "factor": 1, "offset": 0}  # buffers; format 1 has the last two
ONLY_FATAL = 4  # a level of ONNX Runtime's log; its errors still arrive as exceptions


@dataclass(frozen=True)
class TorchNetwork:
    module: "nn.Module"

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        import torch

        with torch.inference_mode():
            return self.module(torch.from_numpy(matrix)).numpy().reshape(-1)


class OnnxNetwork:
    """Runs on its caller's thread. Several threads may call it at once."""

    def __init__(self, graph: bytes, output: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # its own threads would spin, and not survive a fork
        options.log_severity_level = ONLY_FATAL
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._output = output

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return self._session.run([self._output], {INPUT: matrix})[0].reshape(-1)


class StoredNetwork:
    """The files of a saved model, run by ONNX Runtime or, without an ONNX graph, by torch.

    The files hold a correction, so that they can be used alone. Here it is passed by, since a
    `Model` applies its own. It reads the last `spare_inputs` of the files' matrix.
    """

    def __init__(self, pt2: bytes, onnx: bytes | None, spare_inputs: int) -> None:
        self.pt2, self.onnx, self.spare_inputs = pt2, onnx, spare_inputs
        self._run: Predictor = (
            TorchNetwork(load_uncorrected(pt2)) if onnx is None else OnnxNetwork(onnx, UNCORRECTED)
        )

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        if self.spare_inputs:
            matrix = np.pad(matrix, [(0, 0), (0, self.spare_inputs)])
        return self._run(matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredNetwork, (self.pt2, self.onnx, self.spare_inputs)  # a runtime does not pickle


def load_uncorrected(archive: bytes) -> "nn.Module":
    module = load_pt2(archive)
    for name, buffer in module.named_buffers(recurse=False):
        if name in WITHOUT_CORRECTION:
            buffer.fill_(WITHOUT_CORRECTION[name])
    return module


def load_pt2(archive: bytes) -> "nn.Module":
    import torch

    with warnings.catch_warnings(action="ignore"):  # that it reads from a read-only buffer
        return torch.export.load(io.BytesIO(archive)).module()

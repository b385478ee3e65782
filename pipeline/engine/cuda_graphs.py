"""A training step as a CUDA graph: on a GPU, a small network's step is bound by kernel launches."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.engine.minibatches import Minibatch
from pipeline.engine.optimizers import StepCoefficients

EagerStep = Callable[[Minibatch, StepCoefficients], Tensor]


@dataclass(frozen=True)
class _Captured:
    graph: "torch.cuda.CUDAGraph"
    inputs: list[Tensor]  # the batch, then the coefficients
    output: Tensor


class Replay:
    """Captures a step once for each shape of batch. Its result is valid until the next call.

    The step comes with each call. Keeping it would make a reference cycle with its owner, and the
    garbage collector could then destroy these graphs during a later capture, which CUDA forbids.
    """

    def __init__(self, state: list[Tensor]) -> None:
        """`state` is every tensor that the step changes."""
        self._state = state
        self._graphs: dict[torch.Size, _Captured] = {}

    def __call__(self, step: EagerStep, batch: Minibatch, coefficients: StepCoefficients) -> Tensor:
        inputs = [*batch, torch.as_tensor(coefficients, dtype=batch.x.dtype)]
        if batch.x.shape not in self._graphs:
            self._graphs[batch.x.shape] = self._capture(step, inputs)
        captured = self._graphs[batch.x.shape]
        for static, given in zip(captured.inputs, inputs, strict=True):
            static.copy_(given, non_blocking=True)
        captured.graph.replay()
        return captured.output

    def _capture(self, step: EagerStep, given: list[Tensor]) -> _Captured:
        inputs = [tensor.to(given[0].device, copy=True) for tensor in given]
        batch, coefficients = Minibatch(*inputs[:-1]), inputs[-1]
        before = [tensor.clone() for tensor in self._state]
        # CUDA wants a few steps on a side stream first. They are then undone.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step(batch, coefficients)
        torch.cuda.current_stream().wait_stream(side)
        for tensor, saved in zip(self._state, before, strict=True):
            tensor.copy_(saved)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            output = step(batch, coefficients)
        return _Captured(graph, inputs, output)

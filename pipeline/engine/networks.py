"""Networks as functions of stacked weights, so that one call runs every member of a cohort."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

from pipeline.engine.precision import LARGE_PRODUCT, product

Weights = dict[str, Tensor]
Slope = Callable[[Tensor], Tensor]  # of the loss, at (member, row) outputs
DTYPE = torch.float32  # always stated, since a caller may have changed torch's default


class Network(Protocol):
    @property
    def floats_per_row(self) -> int:
        """Activations that one row leaves behind for the backward pass."""

    @property
    def stacks(self) -> bool:
        """Whether it can run more than one member at a time."""

    @property
    def rounded_layers(self) -> tuple[int, ...]:
        """Those whose products are in bfloat16 during training."""
        return ()

    def initial(self, seed: int, frequency_scale: float) -> Weights:
        """One member's weights, with no member axis. Those to be trained require a gradient."""

    def __call__(self, weights: Weights, x: Tensor, training: bool = False) -> Tensor:
        """(member, row, feature) -> (member, row)."""

    def rounded(self, rows: int) -> "Network":
        """The same function, trained in bfloat16 where that pays on batches of so many rows."""
        return self

    def backpropagate(self, weights: Weights, x: Tensor, slope: Slope) -> tuple[Tensor, Weights]:
        """The outputs in training, and the loss's gradient for each weight that requires one."""
        trained = {name: each for name, each in weights.items() if each.requires_grad}
        output = self(weights, x, training=True)
        # Passing the slope as `grad_outputs` would make torch import SymPy, for half a second.
        tangent = torch.dot(output.flatten(), slope(output.detach()).flatten())
        gradients = torch.autograd.grad(tangent, [*trained.values()], materialize_grads=True)
        return output.detach(), dict(zip(trained, gradients, strict=True))


@dataclass(frozen=True)
class Perceptron(Network):
    """ReLU layers, initialised as `torch.nn.Linear` is. With none hidden, a linear model."""

    inputs: int
    hidden: tuple[int, ...] = ()
    bias: bool = True
    initial_weights: tuple[float, ...] | None = None
    initial_bias: float | None = None
    rounded_layers: tuple[int, ...] = ()
    stacks = True

    @property
    def floats_per_row(self) -> int:
        return self.inputs + 2 * sum(self.hidden) + 1

    def initial(self, seed: int, frequency_scale: float) -> Weights:
        generator = torch.Generator().manual_seed(seed)
        weights = initial_layers([self.inputs, *self.hidden, 1], self.bias, generator)
        if self.initial_weights is not None:
            weights["weight0"][:, 0] = torch.tensor(self.initial_weights, dtype=DTYPE)
        if self.initial_bias is not None:
            weights["bias0"][:] = self.initial_bias
        return {name: tensor.requires_grad_() for name, tensor in weights.items()}

    def __call__(self, weights: Weights, x: Tensor, training: bool = False) -> Tensor:
        return self._forward(weights, x)[0]

    def rounded(self, rows: int) -> "Perceptron":
        """Only between hidden layers: inputs and labels may differ in their later digits alone."""
        sizes = [rows * fan_in * fan_out for fan_in, fan_out in pairwise(self.hidden)]
        large = [layer for layer, size in enumerate(sizes, 1) if size >= LARGE_PRODUCT]
        return replace(self, rounded_layers=tuple(large))

    @torch.inference_mode()
    def backpropagate(self, weights: Weights, x: Tensor, slope: Slope) -> tuple[Tensor, Weights]:
        """By the chain rule: for a few small members, autograd's bookkeeping is half of a step."""
        output, inputs = self._forward(weights, x, self.rounded_layers)
        delta = slope(output).unsqueeze(2)  # (member, row, out): the slope at a layer's outputs
        gradients = {}
        for layer, x in reversed([*enumerate(inputs)]):
            # With a single output, the other form of each product takes five times as long.
            is_last = layer == len(self.hidden)
            name, rounds = f"weight{layer}", layer in self.rounded_layers
            gradients[name] = delta.mT.bmm(x).mT if is_last else product(x.mT, delta, rounds)
            if self.bias:
                gradients[f"bias{layer}"] = delta.sum(1, keepdim=True)
            if layer:
                back = weights[name].mT
                delta = delta * back if is_last else product(delta, back, rounds)
                delta.mul_(x.sign_())  # ReLU's slope, from its output
        return output, gradients

    def _forward(
        self, weights: Weights, x: Tensor, rounded: tuple[int, ...] = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and each layer's inputs."""
        inputs = [x]
        for layer in range(len(self.hidden)):
            inputs.append(dense(weights, layer, inputs[-1], layer in rounded).relu_())
        return dense(weights, len(self.hidden), inputs[-1]).squeeze(2), inputs


def alone(weights: Weights) -> Weights:
    """One member's weights, as those of a cohort of one."""
    return {name: each[None] for name, each in weights.items()}


def initial_layers(widths: list[int], bias: bool, generator: torch.Generator) -> Weights:
    weights = {}
    for layer, (fan_in, fan_out) in enumerate(pairwise(widths)):
        weights[f"weight{layer}"] = uniform((fan_in, fan_out), fan_in**-0.5, generator)
        if bias:
            weights[f"bias{layer}"] = uniform((1, fan_out), fan_in**-0.5, generator)
    return weights


def uniform(shape: tuple[int, ...], bound: float, generator: torch.Generator) -> Tensor:
    return torch.empty(shape, dtype=DTYPE).uniform_(-bound, bound, generator=generator)


def dense(weights: Weights, layer: int, x: Tensor, rounds: bool = False) -> Tensor:
    weight = weights[f"weight{layer}"]  # (member, in, out)
    if (bias := weights.get(f"bias{layer}")) is None:
        return product(x, weight, rounds)
    return product(x, weight, rounds).add_(bias) if rounds else torch.baddbmm(bias, x, weight)


@contextmanager
def float32_by_default() -> Iterator[None]:
    """For code that cannot be told a dtype: a user's factory, and torch's exporters."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(DTYPE)
    try:
        yield
    finally:
        torch.set_default_dtype(before)

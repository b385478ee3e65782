"""A user's own `torch.nn.Module`, as a network that trains in cohorts of one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.engine.networks import Network, Weights, float32_by_default


@dataclass(frozen=True)
class Custom(Network):
    inputs: int
    factory: Callable[..., nn.Module]
    keywords: dict[str, Any] = field(default_factory=dict)
    stacks = False

    def build(self, seed: int) -> nn.Module:
        with torch.random.fork_rng(devices=[]), float32_by_default():
            torch.default_generator.manual_seed(seed)
            module = self.factory(self.inputs, **self.keywords)
            if any(map(nn.parameter.is_lazy, module.parameters())):  # sized by their first rows
                module.eval()(torch.zeros(2, self.inputs))
                module.train()
            return module

    @cached_property
    def _template(self) -> nn.Module:
        return self.build(0)

    @cached_property
    def _batch_norms(self) -> list[nn.Module]:
        return [each for each in self._template.modules() if isinstance(each, nn.BatchNorm1d)]

    @property
    def floats_per_row(self) -> int:
        # A guess, for the memory check: each layer's output is as wide as its weight is long.
        return self.inputs + sum(len(p) for p in self._template.parameters() if p.ndim)

    def initial(self, seed: int, frequency_scale: float) -> Weights:
        module = self.build(seed)
        # Buffers, such as batch norm's running means, are checkpointed with the weights.
        named = [*module.named_parameters(), *module.named_buffers()]
        return {name: tensor for name, tensor in named if tensor.is_floating_point()}

    def __call__(self, weights: Weights, x: Tensor, training: bool = False) -> Tensor:
        module = self._template
        if next(module.parameters()).device != x.device:
            module.to(x.device)
        if module.training != training:
            module.train(training)
        for norm in self._batch_norms:  # one row has no variance, so it takes the running one
            norm.training = training and x.shape[1] > 1
        own = {name: tensor[0] for name, tensor in weights.items()}
        return torch.func.functional_call(module, own, x[0]).reshape(1, -1)

    def module(self, seed: int, weights: Weights) -> nn.Module:
        """An ordinary module with one member's trained weights."""
        module = self.build(seed).eval().requires_grad_(False)
        for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
            tensor.copy_(weights.get(name, tensor))
        return module

"""`--model linear`: one weight an input, and a bias."""

import numpy as np
import torch

from pipeline.engine.job import Recipe
from pipeline.engine.networks import Perceptron, Weights
from pipeline.errors import PipelineError
from pipeline.fitting.kind import Coefficients, Kind
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Range
from pipeline.serving.correction import Correction
from pipeline.settings import Resolved


class Linear(Kind):
    takes = ("bias", "initial_weights", "initial_bias")

    def batch_size(self, optimizer: str, rows: int, inputs: int) -> int:
        return rows if rows * inputs <= 100_000 else 1024

    def rates(self, optimizer: str) -> Range:
        return Range(1e-3, 0.3, extends=True)

    def network(self, resolved: Resolved, prepared: Prepared) -> Perceptron:
        given, inputs = resolved.given, len(prepared.features)
        if given.initial_weights is not None and len(given.initial_weights) not in (1, inputs):
            raise PipelineError(
                f"--initial-weights has {len(given.initial_weights)} values for {inputs} inputs. "
                "Give one for all, or one each."
            )
        return Perceptron(inputs, (), given.bias, given.initial_weights, given.initial_bias)

    def coefficients(
        self, prepared: Prepared, recipe: Recipe, members: list[Weights], correction: Correction
    ) -> Coefficients:
        """The mean of the members is linear too. Here the scaling of both sides is undone."""
        scaler, target = recipe.scaler, prepared.dataset.target_scale
        scaled = torch.stack([each["weight0"][:, 0] for each in members]).double().mean(0).numpy()
        bias = np.mean([float(each.get("bias0", 0)) for each in members])
        weights = scaled / scaler.scale * target.scale
        at_zero = bias * target.scale + target.centre - weights @ (scaler.shift + prepared.centres)
        return Coefficients(
            {prepared.features[n].name: float(weights[n]) for n in prepared.in_table_order},
            float(at_zero + correction.offset + np.log(correction.factor)),
        )


KIND = Linear

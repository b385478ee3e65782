"""`--model linear`: one weight an input, and a bias."""

import numpy as np

from pipeline.engine.job import Recipe
from pipeline.engine.networks import Perceptron, Weights
from pipeline.errors import PipelineError
from pipeline.fitting.kind import Coefficients, Kind
from pipeline.fitting.prepared import Prepared
from pipeline.fitting.ranges import Range
from pipeline.serving.codes import WORDS, describe_day, word_of
from pipeline.serving.correction import Correction
from pipeline.serving.encoding import categories
from pipeline.serving.spelling import array_of
from pipeline.settings import Resolved


class Linear(Kind):
    takes = ("bias", "initial_weights", "initial_bias")
    blends = False  # they all aim at the same line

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
        slopes, biases = map(np.array, zip(*map(_line, members), strict=True))
        weights = slopes.mean(0) / scaler.scale * target.scale
        weights[[each.place for each in prepared.coded]] = 0
        at_zero = biases.mean() * target.scale + target.centre
        at_zero -= weights @ (scaler.shift + prepared.centres)
        terms = [{each.name: float(w)} for each, w in zip(prepared.features, weights, strict=True)]
        start = 0
        for place, size, _ in prepared.coded:
            own = np.array(
                [each["level_effects"][start : start + size].numpy() for each in members]
            )
            effects = slopes[:, place] @ own / len(members) * target.scale
            names = _level_names(prepared, place)
            terms[place], start = {name: float(effects[c]) for name, c in names}, start + size
        if target.log_link:  # the scale then multiplies the mean, not the sum
            terms = [{name: w / target.scale for name, w in each.items()} for each in terms]
            at_zero = at_zero / target.scale + np.log(target.scale)
        if target.log or target.log_link:
            at_zero += np.log(correction.factor)
        else:
            terms = [{name: w * correction.factor for name, w in each.items()} for each in terms]
            at_zero = at_zero * correction.factor
        return Coefficients(
            {name: w for n in prepared.in_table_order for name, w in terms[n].items()},
            float(at_zero + correction.offset),
        )


def _line(member: Weights) -> tuple[np.ndarray, float]:
    """Its slopes and its bias. An input that it holds at one value is part of the bias."""
    slopes, bias = member["weight0"][:, 0].double().numpy(), float(member.get("bias0", 0))
    if "held_from" not in member:
        return slopes, bias
    value = member["held_from"][0].numpy()
    is_held = value == member["held_to"][0].numpy()
    return slopes * ~is_held, bias + slopes[is_held] @ value[is_held]


def _level_names(prepared: Prepared, place: int) -> list[tuple[str, int]]:
    """A name for each code, from a row that has it, since the plan holds only hashes."""
    feature, rows = prepared.features[place], prepared.split.rows
    codes, first = np.unique(prepared.matrix[rows, place].astype(int), return_index=True)
    codes, first = codes[codes > 0], first[codes > 0]
    cells = prepared.table.frame[feature.column].iloc[rows[first]]
    [column] = [each for each in prepared.columns.plan["columns"] if each["name"] == feature.column]
    if column["kind"] == "date":
        labels = [describe_day(cell, feature.part) for cell in cells]
    else:
        places, names = categories(array_of(cells), column["reading"])
        labels = [names[at] if at >= 0 else "missing" for at in places]
        if feature.part in WORDS:
            labels = [word_of(label, feature.part) for label in labels]
    names = [f"{feature.name} = {label}" for label in labels]
    return sorted(zip(names, codes.tolist(), strict=True))


KIND = Linear

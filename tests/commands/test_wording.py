import numpy as np
import pytest

from pipeline.evaluation.comparison import Comparison
from pipeline.evaluation.scores import Score
from pipeline.present.findings.accuracy import typical_error, verdict


@pytest.mark.parametrize(
    ("rmse", "standard_error", "standing"),
    [
        (7, 0.5, "30% smaller than"),
        (7, 2, "not clearly smaller than"),
        (9.9, 2, "about the same as"),
        (12, 2, "not clearly larger than"),
        (12, 0.5, "larger than"),
    ],
)
def test_the_verdict_tells_a_small_gap_from_an_uncertain_one(rmse, standard_error, standing):
    yardsticks = {
        name: Comparison(
            "rmse", Score(rmse, 0, 0, 0), Score(each, 0, 0, 0), each - rmse, standard_error, 0
        )
        for name, each in {"least_squares": 10, "mean": 100}.items()
    }
    said = verdict(yardsticks, "y", np.arange(50), "50 test rows")
    assert f") is {standing} a straight-line fit's (10)" in said


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (np.linspace(81_234, 312_345, 101), "between 100,000 and 290,000"),
        (np.linspace(1000, 1000.5, 101), "between 1,000.05 and 1,000.45"),
        (np.append(np.zeros(99), 500), "0"),
    ],
)
def test_the_typical_error_stands_beside_the_size_of_the_values(labels, values):
    assert typical_error("y", 12_493.2, labels) == (
        f'Predictions of "y" are typically off by 12,493, on values that are mostly {values}.'
    )

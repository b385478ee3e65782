import pytest

from pipeline.evaluation.comparison import Comparison
from pipeline.evaluation.scores import Score
from pipeline.present.findings.accuracy import verdict


@pytest.mark.parametrize(
    ("rmse", "standard_error", "standing"),
    [
        (7, 0.5, "30% below"),
        (7, 2, "not clearly below"),
        (9.9, 2, "about level with"),
        (12, 2, "not clearly above"),
        (12, 0.5, "worse than"),
    ],
)
def test_the_verdict_tells_a_small_gap_from_an_uncertain_one(rmse, standard_error, standing):
    yardsticks = {
        name: Comparison(
            "rmse", Score(rmse, 0, 0, 0), Score(each, 0, 0, 0), each - rmse, standard_error, 0, 0
        )
        for name, each in {"least_squares": 10, "mean": 100}.items()
    }
    said = verdict(yardsticks, 50, "50 test rows")
    assert f": {standing} least squares (10)" in said

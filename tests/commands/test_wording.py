import numpy as np
import pytest

from pipeline.commands.wording import verdict
from pipeline.evaluation.scores import Score
from pipeline.evaluation.scoring import Scored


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
    rivals = {"least squares": 10, "the mean": 100}
    yardsticks = {name: Score(each, 0, 0, 0) for name, each in rivals.items()}
    gains = {name: (each - rmse, standard_error) for name, each in rivals.items()}
    scored = Scored(
        "test", np.arange(50), np.zeros(50), Score(rmse, 0, 0, 0), yardsticks, gains, None
    )
    assert f": {standing} least squares (10)" in verdict(scored, "50 test rows")

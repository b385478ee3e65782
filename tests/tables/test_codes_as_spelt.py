"""Codes that look like numbers or durations keep their meaning from one file to the next."""

import numpy as np
import pandas as pd
import pytest

from pipeline.serving.encoding import encode
from pipeline.settings import Settings
from pipeline.tables.columns import plan_columns
from pipeline.tables.reading.reader import read_for_model, read_table
from tests.samples import save

HOURS = list(pd.to_timedelta([1, 2.5, 30, -1], unit="h"))


@pytest.mark.parametrize(
    ("codes", "categorical", "levels"),
    [
        (["1.1", "1.10", "1.2", "2.0b"], (), 4),
        (["1E3", "10E2", "2B7", "4C1"], (), 4),
        (["1.1", "1.10", "1.2", "1.20"], ("code",), 4),
        (["7", "7.0", "a", "b"], (), 3),
        (HOURS, ("code",), 4),
    ],
)
def test_each_code_has_a_level_of_its_own_in_a_frame_and_in_its_csv(codes, categorical, levels):
    frame = pd.DataFrame({"code": codes * 10, "y": np.arange(40.0)})
    settings = Settings(target="y", categorical=categorical)
    plan = plan_columns(read_table(frame, settings), np.arange(40), settings).plan
    direct = encode(plan, frame)
    assert direct.shape[1] == len(np.unique(direct, axis=0)) == levels and direct.any(1).all()
    from_file = encode(plan, read_for_model(save(frame), plan, settings).frame)
    np.testing.assert_array_equal(from_file, direct)

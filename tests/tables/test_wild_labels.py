import json

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PipelineError
from pipeline.tables.wild_labels import wild_labels, without_wild_labels

ROWS = 1000
RNG = np.random.default_rng(0)
X, OTHER, NOISE = RNG.normal(size=(3, ROWS))
PLAIN = pd.DataFrame({"x": X, "other": OTHER, "y": (40 + 5 * X + 2 * NOISE).round(2)})
SKEWED = PLAIN.assign(y=np.exp(8 + X + NOISE / 5).round())


def spoilt(frame, rows, column="y", to=999999.0):
    frame = frame.copy()
    frame.loc[rows, column] = to
    return frame


WILD = {
    "a code": (PLAIN, [5], 999999),
    "a negative code": (SKEWED, [5], -999999),
    "a code in many rows": (PLAIN, list(range(100, 200)), -999),
    "a code among few rows": (PLAIN[:8], [5], 9999),
    "times 100": (PLAIN, [5], 4123),
    "times 10": (PLAIN, [5], 412.3),
    "several sizes": (PLAIN, [5, 6, 7], [4123, 38_500, -2950]),
    "whole labels": (PLAIN.assign(y=(PLAIN.y / 10).round()), [5], 44),
    "times 100 in a long tail": (SKEWED, [5], 100 * SKEWED.y[5]),
    "beside a code for an input": (spoilt(PLAIN, [5], "x"), [5], 999999),
    "beside a slightly far input": (spoilt(PLAIN, [5], "other", 7), [5], 999999),
}


@pytest.mark.parametrize(("frame", "rows", "label"), WILD.values(), ids=WILD)
def test_a_wild_label_is_found(read, frame, rows, label):
    assert np.flatnonzero(wild_labels(read(spoilt(frame, rows, to=label)))).tolist() == rows


FAR_X = np.append([1500, 17_000], 25 + 10 * X[2:])
KIND = np.where(np.arange(ROWS) < 3, "palace", "flat")
RIGHT = {
    "far along a line": PLAIN.assign(x=FAR_X, y=3 * FAR_X + 7),
    "a rare category": PLAIN.assign(kind=KIND, y=PLAIN.y + 5000 * (KIND == "palace")),
    "a share of outliers": PLAIN.assign(y=PLAIN.y + 500 * (OTHER > 1.7)),
    "a cap": SKEWED.assign(y=SKEWED.y.clip(upper=9999)),
    "rare counts": PLAIN.assign(y=np.append(3, X[1:] > 1.5)),
    "one row": PLAIN[:1],
}


@pytest.mark.parametrize("frame", RIGHT.values(), ids=RIGHT)
def test_far_labels_with_a_reason_are_kept(read, frame):
    assert not wild_labels(read(frame)).any()


def test_long_tails_are_kept(read):
    rng = np.random.default_rng(1)
    tails = [
        labels
        for _ in range(10)
        for labels in (
            np.exp(X + 2 * rng.normal(size=ROWS)),
            rng.pareto(1, ROWS),
            3 * X + rng.standard_t(2, ROWS),
            (rng.random(ROWS) < 0.02) * rng.lognormal(7, 1.5, ROWS),
        )
    ]
    assert max(labels.max() / np.sort(labels)[-2] for labels in tails) > 5
    assert not any(wild_labels(read(PLAIN.assign(y=labels))).any() for labels in tails)


def test_the_error_names_the_cell_and_the_option_settles_it(read):
    table = read(spoilt(PLAIN, [5]))
    with pytest.raises(PipelineError, match=r'"y" is 999999 in row 6 .* --wild-labels drop'):
        without_wild_labels(table, None)
    assert len(without_wild_labels(table, "keep").frame) == ROWS
    dropped = without_wild_labels(table, "drop")
    assert dropped.wild == 1 and dropped.frame.y.tolist() == PLAIN.y.drop(5).tolist()


def test_no_public_table_has_a_wild_label(read, shared_data):
    index = json.loads((shared_data / "index.json").read_text())
    for entry in [*index["tables"].values(), *index["field"].values()]:
        assert not wild_labels(read(shared_data / entry["file"], target=entry["target"])).any()

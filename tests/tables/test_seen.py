import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.tables.identity import distinct, hash_rows, number_repeats
from pipeline.tables.seen import Seen, load_seen
from pipeline.tables.unseen import unseen_rows
from tests.tables.test_copies import INPUTS, coarse, fine, jittered

OLD, TRAINED = 400, 320  # of the table's 1,000 rows
CHANGES = {
    "nothing": lambda t: t,
    "labels rounded": lambda t: t.round({"y": 0}),
    "one input shifted": lambda t: t.assign(x2=t.x2 + 5),
    "one input lost": lambda t: t.drop(columns="x2"),
    "one input emptied": lambda t: t.assign(x2=np.nan),
}
MORE_CHANGES = {
    "a category lost": lambda t: t.drop(columns="town"),
    "two inputs shifted": lambda t: t.assign(x2=t.x2 + 5, x3=t.x3 * 2),
    "a jitter everywhere": lambda t: jittered(t, [*INPUTS, "y"], seed=0, size=0.003),
}


@pytest.fixture
def remembered(read):
    """Of the first rows, after a round trip through the file."""

    def remembered(frame, rows=TRAINED):
        plan = {"columns": [{"name": name} for name in frame.columns.drop("y")]}
        Seen().trained_on(read(frame), plan, np.arange(rows)).save(Path("seen.npz"))
        return load_seen(Path("seen.npz"))

    return remembered


def format_1(table, rows, replicates=False):
    hashes = hash_rows(table.frame, table.frame.columns)
    known = distinct((number_repeats(hashes) if replicates else hashes)[rows])
    header = {"format": 1, "parts": [["trained", sorted(table.frame), replicates, 0.0]]}
    np.savez("seen.npz", known, header=json.dumps(header))
    return load_seen(Path("seen.npz"))


@pytest.mark.parametrize("decimals", [3, 0], ids=["fine labels", "whole labels"])
@pytest.mark.parametrize("change", CHANGES | MORE_CHANGES)
def test_seen_rows_are_known_after_a_change(read, remembered, change, decimals):
    frame = fine(1000, decimals=decimals)
    mask = remembered(frame[:OLD]).mask(read((CHANGES | MORE_CHANGES)[change](frame)))
    assert mask[:TRAINED].all() and mask[TRAINED:].mean() < 0.06


@pytest.mark.parametrize("frame", [fine(3000), fine(3000, decimals=0), coarse(3000, [30] * 5)])
def test_new_rows_are_not_taken_for_seen_ones(read, remembered, frame):
    assert not remembered(frame[:OLD]).mask(read(frame), relabelled=True)[TRAINED:].any()


def test_a_model_of_few_rows_knows_them_in_a_long_table(read, remembered):
    frame = fine(5000)
    mask = remembered(frame[:40], rows=30).mask(read(frame.drop(columns="x5")))
    assert np.flatnonzero(mask).tolist() == list(range(30))


def test_copies_in_the_training_table_hide_no_seen_row(read, remembered):
    frame = fine(OLD)
    copied = pd.concat([jittered(frame, ["x5"], seed) for seed in range(3)]).sort_index()
    mask = remembered(copied, rows=3 * TRAINED).mask(read(frame))
    assert mask[:TRAINED].all() and not mask[TRAINED:].any()


def test_an_audit_of_the_labels_is_new_unless_relabelled_rows_count(read, remembered):
    frame = fine(OLD)
    seen, audit = remembered(frame), read(frame.assign(y=frame.y - 4))
    assert not seen.mask(audit).any()
    assert unseen_rows(audit, seen, relabelled=True).left_out == TRAINED
    assert unseen_rows(read(audit.frame[:50]), seen, relabelled=True).left_out == 0


def test_the_record_has_no_key_of_a_single_column(remembered):
    (part,) = remembered(fine(OLD)[["x0", "y"]]).parts
    assert {sum(len(block.names) for block in each.key) for each in part.likenesses} == {2}


@pytest.mark.parametrize("change", CHANGES)
def test_format_1_knows_its_rows_after_a_column_of_numbers_changed(read, change):
    frame = fine(1000)
    mask = format_1(read(frame), np.arange(TRAINED)).mask(read(CHANGES[change](frame)))
    assert np.flatnonzero(mask).tolist() == list(range(TRAINED))


def test_format_1_takes_an_audit_for_new_rows(read):
    frame = fine(OLD)
    seen, audit = format_1(read(frame), np.arange(TRAINED)), read(frame.assign(y=frame.y - 4))
    assert (seen.mask(audit).sum(), seen.mask(audit, relabelled=True).sum()) == (0, TRAINED)


@pytest.mark.parametrize("size", [0, 0.01], ids=["exact", "jittered"])
def test_format_1_has_seen_the_copies_that_it_took_for_test_rows(read, size):
    table = read(pd.concat([jittered(fine(OLD), ["x5"], seed, size) for seed in range(3)]))
    seen = format_1(table, OLD + np.arange(TRAINED), replicates=not size)
    np.testing.assert_array_equal(seen.mask(table), np.arange(3 * OLD) % OLD < TRAINED)

import numpy as np
import pandas as pd
import pytest

from pipeline.settings import Settings
from pipeline.tables.split import split_table
from pipeline.tables.weights import weighted_by

ROWS = 400


def fine(rows=ROWS, seed=0, decimals=3):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, 6)).round(4)).add_prefix("x")
    frame["town"] = rng.choice(["ayr", "rye", "ely"], rows)
    return frame.assign(y=(20 * frame.x0 + 5 * frame.x1 + rng.normal(0, 2, rows)).round(decimals))


def coarse(rows, levels, noise=2.0, decimals=0, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{n}": rng.integers(0, count, rows) for n, count in enumerate(levels)})
    return frame.assign(y=(frame.sum(axis=1) + rng.normal(0, noise, rows)).round(decimals))


def jittered(frame, names, seed, size=0.01):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, size, (len(frame), len(names))) * frame[names].std().to_numpy()
    return frame.assign(**dict((frame[names] + noise).items()))


@pytest.fixture
def split(read):
    def split(frame, **given):
        table = weighted_by(read(frame.reset_index(drop=True), **given), given.get("weight"))
        return split_table(table, Settings(target="y", **given))

    return split


def sides(made):
    """Each row's fold, or -1 for a test row."""
    side = np.full(len(made.units), -1)
    for number, fold in enumerate(made.folds):
        side[fold.validation] = number
    return side


INPUTS = [f"x{number}" for number in range(6)]
COPIES = {
    "appended": lambda t: [t, t, t],
    "in part": lambda t: [t, t[:40]],
    "with their ID": lambda t: [t.assign(order=[f"A{n}" for n in t.index])] * 3,
    "with a new ID": lambda t: [t.assign(order=[f"{k}-{n}x" for n in t.index]) for k in "AB"],
    "with a new number": lambda t: [t.assign(parcel=t.index + k * ROWS) for k in range(2)],
    "one jitter": lambda t: [jittered(t, ["x5"], seed) for seed in range(3)],
    "all inputs jittered": lambda t: [jittered(t, INPUTS, seed) for seed in range(12)],
    "labels jittered too": lambda t: [jittered(t, [*INPUTS, "y"], seed) for seed in range(3)],
    "labels rounded": lambda t: [t, t.round({"y": -1})],
    "inputs rounded": lambda t: [t, t.round(dict.fromkeys(INPUTS, 2))],
    "one input shifted": lambda t: [t, t.assign(x2=t.x2 + 5)],
    "another town": lambda t: [t, t.assign(town="bath")],
}


@pytest.mark.parametrize("decimals", [3, 0], ids=["fine labels", "whole labels"])
@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_copies_stay_on_one_side_of_every_split(split, copied, decimals):
    frame = pd.concat(copied(fine(decimals=decimals)))
    made = split(frame)
    assert pd.Series(sides(made)).groupby(frame.index).nunique().max() == 1
    assert len(set(made.units)) > 0.97 * ROWS


def test_days_that_were_exported_twice_are_copies(split):
    days = coarse(ROWS, [1]).assign(x0=pd.date_range("2024-01-01", periods=ROWS))
    assert split(pd.concat([days, days[-60:]])).copies == 60


def test_a_fine_label_marks_copies_whatever_their_inputs(split):
    frame = pd.concat([jittered(fine(decimals=6), INPUTS, seed, size=0.5) for seed in range(2)])
    assert split(frame).copies == ROWS


@pytest.mark.parametrize(
    "table", [coarse(ROWS, [10, 10, 10, 10]), coarse(ROWS, [5]), coarse(ROWS, [5], decimals=5)]
)
def test_a_coarse_table_that_was_appended_has_its_copies_together(split, table):
    frame = pd.concat([table] * 3)
    assert pd.Series(sides(split(frame))).groupby(frame.index).nunique().max() == 1


DESIGN = pd.MultiIndex.from_product([[0.125, 1.618, 2.718]] * 4, names=list("abcd")).to_frame(False)
NOISE = np.random.default_rng(0).normal(size=1200)
REPLICATES = {
    "five doses": coarse(300, [5], noise=1, decimals=1),
    "little noise": coarse(300, [5], noise=0.02, decimals=2),
    "no noise": coarse(300, [4], noise=0),
    "no noise, and idle inputs": coarse(600, [9, 9, 9]).assign(y=lambda t: 2 * t.x0),
    "faint noise on round labels": coarse(1200, [9, 9, 9], noise=0.05, decimals=1),
    "chance repeats": coarse(600, [8, 8, 8]),
    "mostly zeros": coarse(900, [6, 6, 6], decimals=2).assign(y=lambda t: t.y * (NOISE[:900] > 1)),
    "a design run thrice": pd.concat([DESIGN] * 3).assign(
        y=lambda t: (50 * t.sum(axis=1) + NOISE[:243] / 10).round(3)
    ),
    "forty fine settings": pd.concat([fine(40)] * 30).assign(y=lambda t: (t.y + NOISE).round(1)),
    "a price list": fine(1200).assign(x0=np.arange(1200) % 40, y=np.arange(1200) % 40 * 1.37),
}


@pytest.mark.parametrize("frame", REPLICATES.values(), ids=REPLICATES)
def test_replicates_and_chance_repeats_are_split_apart(split, frame):
    assert len(set(split(frame).units)) == len(frame)


def test_rows_keep_their_sides_as_chance_repeats_become_the_majority(split):
    frame = coarse(4000, [8, 8])
    np.testing.assert_array_equal(sides(split(frame))[:300] < 0, sides(split(frame[:300])) < 0)


def test_the_order_of_near_copies_moves_none(split):
    frame = pd.concat([jittered(fine(), INPUTS, seed) for seed in range(2)], ignore_index=True)
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    np.testing.assert_array_equal(sides(split(frame))[shuffled.index], sides(split(shuffled)))


@pytest.mark.parametrize(
    ("cells", "given"),
    [
        ([f"order {n} x" for n in range(ROWS)], {}),
        (np.arange(ROWS) + 7000, {}),
        ("export", {}),
        (2024, {}),
        (["damp", "to let", *[None] * (ROWS - 2)], {}),
        (NOISE[:ROWS], {"drop": ("extra",)}),
        (np.exp(NOISE[:ROWS]), {"weight": "extra"}),
    ],
)
def test_an_unused_column_moves_no_row(split, cells, given):
    with_it, without = split(fine().assign(extra=cells), **given), split(fine())
    np.testing.assert_array_equal(sides(with_it), sides(without))


def test_the_digest_changes_with_the_split_of_the_same_data(split):
    frame = fine().assign(extra=NOISE[:ROWS])
    assert split(frame).digest != split(frame, drop=("extra",)).digest


def test_a_group_that_was_copied_under_another_name_stays_beside_its_original(split):
    shops = fine().assign(shop=np.arange(ROWS) % 40)
    frame = pd.concat([shops, shops.assign(shop=shops.shop + 100)])
    made = split(frame, group="shop")
    assert pd.Series(sides(made)).groupby(frame.index).nunique().max() == 1
    assert len(set(made.units)) == 40

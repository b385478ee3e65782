import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PipelineError
from pipeline.settings import Settings
from pipeline.tables.reading.reader import read_table
from pipeline.tables.split import split_table
from tests.samples import houses, line


def split(frame, target="price", **given):
    settings = Settings(target=target, **given)
    return split_table(read_table(frame, settings), settings)


def held_back(frame, **given):
    return set(frame["price"].iloc[split(frame, **given).test])


def test_about_the_share_asked_is_held_back_and_the_seed_chooses_it():
    frame = houses(5000)
    assert len(held_back(frame, test_fraction=0.3)) == pytest.approx(1500, abs=100)
    assert len(held_back(frame) & held_back(frame, seed=1)) == pytest.approx(200, abs=50)


@pytest.mark.parametrize("given", [{}, {"group": "age"}])
def test_a_row_keeps_its_side_as_the_table_grows_and_is_reordered(given):
    grown = houses(600)
    first = grown.iloc[:300]
    shuffled = grown.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert held_back(shuffled, **given) & set(first["price"]) == held_back(first, **given) != set()


def test_a_saved_index_moves_no_row():
    frame = houses()
    assert held_back(frame.reset_index()) == held_back(frame)


def test_copies_stay_together_in_every_split():
    frame = pd.concat([houses(), houses().iloc[:100]])
    made, price = split(frame), frame["price"].to_numpy()
    for one, other in [(made.rows, made.test), made.search, *made.folds]:
        assert len(other) and not set(price[one]) & set(price[other])


def test_replicates_are_split_apart():
    frame = pd.DataFrame({"dose": [1, 2, 3, 4] * 250, "price": [2, 4, 6, 9] * 250})
    counts = frame["dose"].iloc[split(frame).test].value_counts()
    assert len(counts) == 4 and counts.between(30, 70).all()


def test_the_folds_validate_each_row_once():
    made = split(houses(), folds=7)
    validated = np.concatenate([fold.validation for fold in made.folds])
    assert len(made.folds) == 7 and sorted(validated) == list(made.rows)


def test_a_group_is_on_one_side_of_every_split():
    frame = houses().assign(street=np.arange(300) % 40)
    made, street = split(frame, group="street"), frame["street"].to_numpy()
    for one, other in [(made.rows, made.test), made.search, *made.folds]:
        assert len(other) and not set(street[one]) & set(street[other])


def test_time_orders_training_validation_and_test_and_keeps_equal_times_together():
    days = pd.date_range("2024-01-01", periods=100).repeat(3)
    frame = houses().assign(day=np.random.default_rng(0).permutation(days))
    made, day = split(frame, time="day"), frame["day"].to_numpy()
    assert day[made.search.rows].max() < day[made.search.validation].min()
    assert day[made.rows].max() < day[made.test].min()
    assert (len(made.test), made.last_time) == (60, "2024-03-20")
    assert split(frame, time="day", test_fraction=0).last_time == "2024-04-09"


def test_a_tiny_table_keeps_every_row_to_learn_from():
    assert len(split(line(12), "y").rows) == 12


@pytest.mark.parametrize(
    ("given", "message"), [({"time": "side"}, "holds text"), ({"time": "age"}, "has no time in")]
)
def test_an_unusable_time_is_refused(given, message):
    with pytest.raises(PipelineError, match=message):
        split(houses(), **given)


def test_the_digest_covers_the_last_row_of_a_long_table():
    frame = line(20_000)
    changed = frame.copy()
    changed.iloc[-1, 0] += 1e-6
    assert split(frame, "y").digest != split(changed, "y").digest

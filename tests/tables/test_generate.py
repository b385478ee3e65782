import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PipelineError
from pipeline.settings import Generator
from pipeline.tables.generator import (
    check_folder,
    generate,
    generator_of,
    site_biases,
    write_generated,
)


def noise(**given):
    made = generate(Generator(rows=200_000, **given))
    return made.data["x"], made.data["y"] - made.truth["y"]


def friedman(x):
    return 10 * np.sin(np.pi * x.x0 * x.x1) + 20 * (x.x2 - 0.5) ** 2 + 10 * x.x3 + 5 * x.x4


@pytest.mark.parametrize(
    ("given", "formula"),
    [
        (
            {"coefficients": (2, 0.01), "intercept": 5, "feature_scales": (4, 3000)},
            lambda x: 2 * x.x0 + 0.01 * x.x1 + 5,
        ),
        ({"function": "polynomial", "coefficients": (0, 3)}, lambda x: 3 * x.x**2 + 1),
        ({"function": "sine"}, lambda x: 2 * np.sin(2 * np.pi * x.x) + 1),
        ({"function": "friedman", "features": 8}, friedman),
    ],
)
def test_the_truth_and_the_trusted_rows_follow_the_formula(given, formula):
    made = generate(Generator(rows=50, **given))
    for table in (made.truth, made.reference):
        np.testing.assert_allclose(table["y"], formula(table), atol=1e-12)
    assert list(made.data) == list(made.truth)


def test_a_grid_has_even_steps_on_each_scale():
    data = generate(Generator(rows=5, sampling="grid", feature_scales=(1, 100))).data
    assert list(data["x0"]) == [0, 0.25, 0.5, 0.75, 1]
    assert sorted(data["x1"]) == [0, 25, 50, 75, 100]


@pytest.mark.parametrize(
    ("shape", "beyond_3"), [("normal", 0.0027), ("uniform", 0), ("heavy", 0.0138)]
)
def test_noise_has_its_mean_its_scale_and_its_tails(shape, beyond_3):
    _, drawn = noise(noise=shape, noise_mean=4, noise_scale=2)
    assert (drawn.mean(), drawn.std()) == pytest.approx((4, 2), rel=0.05)
    assert (abs(drawn - 4) > 6).mean() == pytest.approx(beyond_3, rel=0.15)


def test_noise_grows_with_x():
    x, drawn = noise(noise_scale=1, noise_growth=3)
    assert (drawn[x < 0.02].std(), drawn[x > 0.98].std()) == pytest.approx((1, 4), rel=0.08)


def test_outliers_lie_on_one_side():
    _, drawn = noise(outliers=0.1, outlier_size=10)
    assert (drawn > 5).mean() == pytest.approx(0.1, abs=0.005) and drawn.min() > -1


def test_an_edited_file_loses_its_truth_and_is_never_written_over():
    generator = Generator(rows=10)
    data, *_ = write_generated(generator, Path("noisy"))
    assert generator_of(data) == generator
    check_folder(generator, data.parent)
    data.write_text(data.read_text() + "0.5,7\n")
    assert generator_of(data) is None
    with pytest.raises(PipelineError, match="not as generate wrote it"):
        check_folder(generator, data.parent)


def test_each_bias_is_in_the_labels_and_in_neither_the_truth_nor_the_trusted_rows():
    biases = {"gain": 1.5, "sites": 4, "site_bias": 3, "days": 11, "drift": 5, "noise_mean": 2}
    generator = Generator(rows=200, noise_scale=0, **biases)
    made, by_site = generate(generator), site_biases(generator)
    assert np.std(list(by_site.values())) == pytest.approx(3)
    truth = 2 * made.data["x"] + 1
    drift = (made.data["date"].dt.day - 1) / 2
    np.testing.assert_allclose(
        made.data["y"], 1.5 * truth + 2 + made.data["site"].map(by_site) + drift
    )
    for frame in (made.truth, made.reference):
        np.testing.assert_allclose(frame["y"], 2 * frame["x"] + 1)
    with pytest.raises(PipelineError, match="--drift needs --days"):
        generate(Generator(drift=1))


@pytest.mark.parametrize(
    ("sampling", "released"),
    [
        ("random", [24687655.7366, 17911460.575, 4866530.5023]),
        ("grid", [26229212.1181, 19422985.9467, 4866530.5023]),
    ],
)
def test_a_seed_gives_the_released_rows_whatever_the_blocks(sampling, released, monkeypatch):
    generator = Generator(
        rows=3001, features=3, function="polynomial", sampling=sampling, noise="heavy",
        outliers=0.1, sites=3, site_bias=1, days=9, drift=1, reference_rows=1500, reference_noise=1,
    )  # fmt: skip
    whole = [path.read_bytes() for path in write_generated(generator, Path("whole"))]
    monkeypatch.setattr("pipeline.tables.generator.CELLS_AT_ONCE", 1)
    files = write_generated(generator, Path("blocks"))
    assert [path.read_bytes() for path in files] == whole
    for tables in (map(pd.read_csv, files), vars(generate(generator)).values()):
        assert [table["y"] @ table.index for table in tables] == pytest.approx(released, abs=1e-3)


def test_writing_holds_a_small_part_of_the_table(monkeypatch):
    monkeypatch.setattr("pipeline.tables.generator.CELLS_AT_ONCE", 1)
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 1)
    write_generated(Generator(rows=1), Path("imports"))
    tracemalloc.start()
    write_generated(Generator(rows=40_000, features=9), Path("noisy"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.5 * 40_000 * 10 * 8


def test_more_rows_than_the_disk_holds_are_refused(monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=10**9))
    check_folder(Generator(rows=10**6, features=20), Path("new/folder"))
    with pytest.raises(PipelineError, match=r"about 8\.0 GB of disk, and 1\.0 GB is free"):
        check_folder(Generator(rows=10**7, features=20), Path("new/folder"))

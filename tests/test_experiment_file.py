from pathlib import Path

import pytest

from pipeline.errors import PipelineError
from pipeline.experiment_file import build_request
from pipeline.request import check
from pipeline.settings import Generator

EXPERIMENTS = Path(__file__).parent.parent / "experiments"


def read(text, **options):
    path = Path("study/experiment.toml")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return build_request(None, path, options)


def test_an_option_beats_the_file_which_beats_the_default():
    settings = read("lr = 0.5\nseed = 3", lr="1e-1", folds=None).settings
    assert (settings.lr, settings.seed, settings.work.folds) == (0.1, 3, 5)


def test_an_option_beats_a_range_and_a_list():
    request = read('scaler = ["none", "max"]\n[search]\nlr = [0.1, 1]', scaler="robust", lr=0.3)
    assert (request.variants, request.ranges) == ({}, {})
    assert (request.settings.scaler, request.settings.lr) == ("robust", 0.3)


def test_an_option_leaves_no_false_name_on_a_variant():
    listed = read('scaler = ["none", "max"]\nlr = [0.1, 0.2]', scaler="robust")
    assert list(listed.variants) == ["scaler=robust lr=0.1", "scaler=robust lr=0.2"]
    named = read('[variants.raw]\nscaler = "none"\n[variants.slow]\nlr = 0.1', scaler="max")
    assert list(named.variants) == ["raw scaler=max", "slow scaler=max"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('reference = "a.csv"', {"correction": "none"}),
        ('model = "mlp"\nhidden = 8', {"model": "linear"}),
        ('optimizer = "sgd"\n[search]\nmomentum = [0, 0.9]', {"optimizer": "adam"}),
        ('time = "day"', {"group": "shop"}),
    ],
)
def test_an_option_displaces_what_it_contradicts(text, options):
    request = read(text, **options)
    check(request)
    assert (request.given, request.ranges) == (options, {})


def test_paths_are_relative_to_the_file():
    request = read('data = "a.csv"\nreference = "b.csv"')
    assert (request.data, request.settings.reference) == (Path("study/a.csv"), Path("study/b.csv"))


def test_a_file_as_notepad_saves_it_is_the_same():
    assert read("\ufefftest-fraction = 0.1\r\n").settings.test_fraction == 0.1


def test_lists_and_names_multiply():
    text = 'scaler = ["none", "max"]\nhidden = [8, 8]\n[variants.a]\nlr = 1\n[variants.b]\nlr = 2'
    variants = read(text).variants
    assert {name: (each.given["scaler"], each.given["lr"]) for name, each in variants.items()} == {
        "a scaler=none": ("none", 1),
        "a scaler=max": ("max", 1),
        "b scaler=none": ("none", 2),
        "b scaler=max": ("max", 2),
    }
    assert {each.settings.hidden for each in variants.values()} == {(8, 8)}


def test_a_variant_changes_only_part_of_the_generator():
    variants = read("[generate]\nrows = 7\n[variants.a.generate]\nseed = 1\n[variants.b]").variants
    assert [each.data for each in variants.values()] == [
        Generator(rows=7, seed=1),
        Generator(rows=7),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", 'Did you mean "epochs"'),
        ("[variants.a]\nscalar = 'max'", 'Did you mean "scaler"'),
        ("[generate]\nnoise_scal = 1", 'Did you mean "noise_scale"'),
        ("[search]\nlr = [1, 0.1]", r"must be \[low, high\]"),
        ("[search]\npatience = [1, 2]", "Move it above"),
        ("lr = 1\n[search]\nlr = [0.1, 1]", "both a value and a search range"),
        ("epochs = 2.5", "must be a whole number"),
        ("lr = nan", "must be a number"),
        ("test_fraction = 20", "at least 0 and below 1"),
        ("trials = 1_000_000", "at most 10,000"),
        ("format = 2", "Upgrade"),
        ("target = price", "not valid TOML"),
        ("[data]\ncolumns = ['a', 'b']\nrows = [[1]]", "row 1 has 1 values for 2 columns"),
        ("momentum = 0.9", "needs --optimizer sgd"),
        ("model = 'mine:build'\nbias = false", "^--no-bias needs .* leave out --no-bias"),
        ("group = 'a'\ntime = 'b'", "Give one"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(PipelineError, match=message):
        check(read(text))


@pytest.mark.parametrize("path", sorted(EXPERIMENTS.glob("*.toml")), ids=lambda path: path.stem)
def test_a_shipped_file_is_valid(path):
    request = build_request(None, path, {})
    check(request)
    assert request.data is not None

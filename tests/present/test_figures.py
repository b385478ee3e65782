"""What each figure plots, against values worked out by hand, and that awkward content draws."""

from dataclasses import replace
from pathlib import Path

import matplotlib
import matplotlib.style
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageSequence

from pipeline.present.figures.drawing import draw_figures, make_figures
from pipeline.present.figures.plots import Curves, LineFit, Plots, Predictions, SearchPlot, TrialRow
from pipeline.present.figures.style import RC_PARAMS, VERMILION

pytestmark = pytest.mark.filterwarnings("error")

CURVES = Curves("mlp", [(0, 900.0), (5, 30.0), (10, 2.0)], [(5, 7.0), (10, 6.5)])
SAMPLE = Predictions(
    "test rows",
    actual=np.array([30.0, 10, 26]),
    uncorrected=np.array([27.0, 9, 18]),
    corrected=np.array([29.0, 11, 20]),
    lower=np.array([25.0, 8, 17]),
    upper=np.array([33.0, 14, 23]),
)
TRIALS = [
    TrialRow(0, {"activation": "tanh", "lr": 0.001}, "complete", 5.0, False),
    TrialRow(1, {"activation": "relu", "lr": 0.01}, "complete", 4.0, True),
    TrialRow(2, {"activation": "tanh", "lr": 0.0001}, "pruned", 6.0, False),
    TrialRow(3, {"activation": "relu", "lr": 0.5}, "diverged", None, False),
    TrialRow(4, {"lr": 0.1}, "complete", 1e9, False),
]
X = np.array([0.0, 1, 2])
# The fit rises by 0.1 an epoch, from x to x + 10, and its correction is −8.
FITS = X + np.arange(0, 101, 2)[:, None] / 10
FIT = LineFit("dose", X, X + 9, X, list(range(0, 101, 2)), FITS, FITS - 8, X + 1, (X[:2], X[1:]))


@pytest.fixture
def styled():
    with matplotlib.style.context(["default", RC_PARAMS]):
        yield


def figures(**parts):
    return dict(make_figures(Plots(**{"target": "price"} | parts)))


def search(trials):
    return SearchPlot("study", "validation RMSE", trials)


def points(axes):
    """Each line's points by its label."""
    return {line.get_label(): line.get_xydata().tolist() for line in axes.lines}


def words(figure):
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text)]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_the_curves_are_the_losses_by_epoch():
    loss, error = figures(curves=[CURVES]).values()
    assert points(loss.axes[0]) == {"mlp": [[0, 900], [5, 30], [10, 2]]}
    assert points(error.axes[0]) == {"mlp": [[5, 7], [10, 6.5]]}
    assert (loss.axes[0].get_yscale(), error.axes[0].get_yscale()) == ("log", "linear")
    assert error.texts[1].get_text() == "mlp: 6.5 at the end"
    low, high = loss.axes[0].get_ylim()
    assert 1 < low < 2 and 900 < high < 1800


def test_a_diverged_curve_ends_in_a_cross_and_leaves_the_scale_to_the_others():
    wild = Curves("_wild", [(0, 50.0), (1, 1e8), (2, 1e300), (3, np.inf)], [], diverged=True)
    figure = figures(curves=[CURVES, wild])["loss_curves.png"]
    top = figure.axes[0].get_ylim()[1]
    _, line, cross = points(figure.axes[0]).values()
    assert 900 < top < 1800 and line == [[0, 50], [1, top]] and cross == [[1, top]]
    assert legend(figure) == ["mlp", "_wild (diverged)"]


def test_the_cross_is_in_view_when_the_only_curve_overflows():
    wild = Curves("wild", [(0, 1.0), (1, 1e20), (2, np.inf)], [], diverged=True)
    (axes,) = figures(curves=[wild])["loss_curves.png"].axes
    assert axes.lines[1].get_xydata().tolist() == [[2, axes.get_ylim()[1]]]
    assert axes.get_xlim()[1] > 2


def test_of_200_variants_all_are_drawn_and_the_best_are_named(styled):
    curves = [Curves(f"v{n}", [(0, 300.0), (9, 200.0 - n)], []) for n in range(200)]
    (figure,) = figures(curves=curves).values()
    assert [line[-1][1] for line in points(figure.axes[0]).values()] == list(range(200, 0, -1))
    assert legend(figure) == [*(f"v{n}" for n in range(179, 200)), "179 more"]
    figure.draw_without_rendering()
    assert figure.axes[0].bbox.height > 2 * figure.dpi


def test_the_search_has_a_figure_for_each_setting():
    drawn = figures(search=search(TRIALS))
    assert list(drawn) == ["search.png", "search_2.png"]
    (rates,), (choices,) = (figure.axes for figure in drawn.values())
    assert points(rates) == {
        "pruned (1)": [[0.0001, 6]],
        "complete (1)": [[0.001, 5]],
        "best": [[0.01, 4]],
        "off the scale (1)": [[0.1, 1.05]],  # just above the plot
        "diverged (1)": [[0.5, 1.05]],
    }
    assert rates.get_xscale() == "log" and rates.get_xlim()[1] > 0.5
    assert_allclose(rates.get_ylim(), [3.9, 6.1])
    assert drawn["search.png"].texts[1].get_text() == "Best: trial 1, scoring 4 at 0.01"
    assert [label.get_text() for label in choices.get_xticklabels()] == ["relu", "tanh"]
    placed = [(round(x), y) for ((x, y),) in points(choices).values()]
    assert placed == [(1, 6), (1, 5), (0, 1.05), (0, 4)]


def test_10_000_trials_are_all_drawn():
    trials = [TrialRow(n, {"lr": 1 / (n + 1)}, "complete", 1 + n % 7, False) for n in range(10_000)]
    (figure,) = figures(search=search(trials)).values()
    assert points(figure.axes[0]) == {
        "complete (10,000)": [[1 / (n + 1), 1 + n % 7] for n in range(10_000)]
    }


def test_predictions_are_plotted_against_the_actual_values():
    (axes,) = figures(predictions=SAMPLE)["predicted_actual.png"].axes
    assert points(axes) == {
        "a row": [[30, 29], [10, 11], [26, 20]],
        "a perfect prediction": [[10, 10], [30, 30]],
    }
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("actual price", "predicted price")


def test_residuals_are_plotted_before_and_after_the_correction_on_one_scale():
    drawn = figures(predictions=SAMPLE)
    (after,), (before,) = drawn["residuals.png"].axes, drawn["residuals_uncorrected.png"].axes
    assert after.lines[0].get_xydata().tolist() == [[29, 1], [11, -1], [20, 6]]
    assert before.lines[0].get_xydata().tolist() == [[27, 3], [9, 1], [18, 8]]
    assert points(after)["mean residual 2"] == [[0, 2], [1, 2]]
    assert points(before)["mean residual 4"] == [[0, 4], [1, 4]]
    assert_allclose([after.get_ylim(), before.get_ylim()], [[-1.45, 8.45]] * 2)
    assert "before" in drawn["residuals_uncorrected.png"].texts[0].get_text()


def test_without_a_correction_the_residuals_are_counted():
    actual = np.array([0.0, 10.5, 10.6, 30, np.nan])
    sample = Predictions("test rows", actual, np.zeros(5), np.zeros(5), None, None)
    drawn = figures(predictions=sample)
    assert list(drawn) == ["predicted_actual.png", "residuals.png", "residual_counts.png"]
    counts, edges, _ = drawn["residual_counts.png"].axes[0].patches[0].get_data()
    assert_allclose(edges, range(31))
    assert {at: count for at, count in enumerate(counts) if count} == {0: 1, 10: 2, 29: 1}


def test_residuals_too_small_to_tell_apart_share_a_bin():
    sample = Predictions("rows", np.array([0, 5e-324]), np.zeros(2), np.zeros(2), None, None)
    (axes,) = figures(predictions=sample)["residual_counts.png"].axes
    assert axes.patches[0].get_data().values.max() == 2


def test_intervals_are_in_the_order_of_the_predictions_and_misses_stand_out():
    (axes,) = figures(predictions=SAMPLE)["intervals.png"].axes
    bars = [[[0, 8], [0, 14]], [[1, 17], [1, 23]], [[2, 25], [2, 33]]]
    assert_array_equal(axes.collections[0].get_segments(), bars)
    assert points(axes) == {"actual, inside": [[0, 10], [2, 30]], "actual, outside": [[1, 26]]}


def test_the_fit_is_shown_as_it_ended_and_at_every_tenth_of_training(styled):
    drawn = figures(line_fit=FIT)
    (axes,) = drawn["fit.png"].axes
    assert points(axes) == {
        "data": [[0, 9], [1, 10], [2, 11]],
        "fit": [[0, 10], [1, 11], [2, 12]],
        "corrected fit": [[0, 2], [1, 3], [2, 4]],
        "true line": [[0, 1], [1, 2], [2, 3]],
        "trusted rows": [[0, 1], [1, 2]],
    }
    arrow, label = axes.texts
    assert (arrow.xyann, arrow.xy, label.get_text()) == ((1, 11), (1, 3), "correction −8")
    panels = drawn["epochs.png"].axes
    assert panels[0].get_gridspec().get_geometry() == (2, 5)
    assert [points(panel)["fit"][0] for panel in panels] == [[0, n] for n in range(1, 11)]
    assert panels[2].get_title("left") == "epoch 30"
    assert_allclose([panel.get_ylim() for panel in panels], [[-7.95, 12.95]] * 10)
    quarters = [points(panel)["fit"][0][1] for panel in drawn["epochs_narrow.png"].axes]
    assert_allclose(quarters, [2.5, 5, 7.5, 10], atol=0.11)


def test_every_file_is_written_and_the_animated_fit_rises():
    fit = replace(FIT, trusted=None)
    plots = Plots(target="y", curves=[CURVES], predictions=SAMPLE, line_fit=fit)
    draw_figures(replace(plots, search=search(TRIALS)), Path())
    assert {path.name for path in Path("figures").iterdir()} == {
        *("loss_curves.png", "validation_curves.png", "search.png", "search_2.png"),
        *("predicted_actual.png", "residuals.png", "residuals_uncorrected.png", "intervals.png"),
        *("fit.png", "fit.gif", "epochs.png", "epochs_narrow.png"),
    }
    with Image.open("figures/fit.gif") as animation:
        frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(animation)]
    is_fit = np.abs(np.array(frames)[:, :, 600] / 255 - to_rgb(VERMILION)).max(axis=2) < 0.1
    pixels_from_top = is_fit.argmax(axis=1)
    assert len(frames) == 17 and (np.diff(pixels_from_top) < 0).all()


def test_a_users_settings_neither_change_a_figure_nor_are_changed():
    plots = Plots(target="y", curves=[replace(CURVES, val_rmse=[])])
    draw_figures(plots, Path("plain"))
    own = {"text.usetex": True, "savefig.dpi": 20, "axes.facecolor": "black", "font.size": 30}
    with matplotlib.rc_context(own):
        before = {key: matplotlib.rcParams[key] for key in own | RC_PARAMS}
        draw_figures(plots, Path("own"))
        assert {key: matplotlib.rcParams[key] for key in before} == before
    first, second = (path.read_bytes() for path in Path().glob("*/figures/loss_curves.png"))
    assert first == second


@pytest.mark.parametrize(
    "name", ["$\\frac{ costs $", "房价", "ℊ ⌚ 𝒜", "a\x00\ud800", "W" * 500, ""]
)
def test_any_name_is_drawn_without_a_warning(name, caplog):
    curves = [Curves(name, [], CURVES.val_rmse)] * 2
    trials = [TrialRow(0, {name: name}, "complete", 1.0, True)]
    draw_figures(Plots(target=name, curves=curves, search=search(trials)), Path())
    assert len(list(Path("figures").iterdir())) == 2 and not caplog.records


@pytest.mark.parametrize(
    ("name", "shown"),
    [("$ per m²", "$ per m²"), ("𝒜", "𝒜"), ("\U0010fffd", "target")],  # 𝒜 needs another font
)
def test_a_name_is_replaced_only_if_no_font_has_its_letters(name, shown):
    (axes,) = figures(target=name, curves=[CURVES])["validation_curves.png"].axes
    assert axes.get_ylabel() == f"RMSE of {shown}"


@pytest.mark.parametrize(
    ("values", "ticks"),
    [([0, 500_000], {"0", "100k", "500k"}), ([1.7e9, 1.7e9 + 50], {"10", "50", "+1.7e9"})],
)
def test_large_numbers_have_short_ticks(styled, values, ticks):
    sample = Predictions("rows", *[np.array(values, float)] * 3, None, None)
    assert ticks <= set(words(figures(predictions=sample)["predicted_actual.png"]))


@pytest.mark.parametrize(
    "values",
    [
        [3.0],
        [np.nan, np.nan],
        [1e17, 1e17, 1e17],
        [1e-320, 1e-140, 1e140, 1.7e308, -np.inf],
    ],
    ids=["one row", "unknown", "constant", "wild"],
)
def test_awkward_values_are_drawn(values):
    column, curve = np.array(values), list(enumerate(values))
    trials = [TrialRow(n, {"lr": value}, "complete", value, not n) for n, value in curve]
    fits = column[None]
    plots = Plots(
        target="y",
        curves=[Curves("a", curve, [], diverged=True), Curves("b", curve, [])],
        search=search(trials),
        predictions=Predictions("rows", column, *[column[::-1]] * 2, column, column),
        line_fit=LineFit("x", column, column, column, [0], fits, -fits, column, (column, column)),
    )
    draw_figures(plots, Path())
    assert len(list(Path("figures").iterdir())) >= 9

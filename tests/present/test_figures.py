from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pipeline.present.figures.drawing import draw_figures
from pipeline.present.figures.plots import Curves, LineFit, Plots, Predictions

pytestmark = pytest.mark.filterwarnings("error")


def test_the_fit_is_animated():
    x, epochs = np.linspace(0, 1, 5), list(range(21))
    fit = LineFit("x", x, x, x, epochs, np.outer(epochs, x) / 20, None, None, None)
    draw_figures(Plots(target="y", line_fit=fit), Path())
    with Image.open("figures/fit.gif") as animation:
        assert animation.n_frames > 10


def test_a_diverged_curve_and_one_row_are_drawn():
    curves = [Curves("wild", [(0, 1.0), (1, 1e300)], [], diverged=True)]
    one = Predictions("test rows", *[np.array([3.0])] * 5)
    draw_figures(Plots(target="y", curves=curves, predictions=one), Path())
    assert len(list(Path("figures").iterdir())) == 4

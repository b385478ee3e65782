"""Effects agree with those of the shap package, whose exact explainer tries every coalition."""

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation.effects import Explainer
from tests.samples import fit

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore")  # shap's own imports
def test_a_network_with_interactions_is_explained_as_shap_explains_it():
    import shap

    rng = np.random.default_rng(0)
    x = rng.random((1500, 6))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * x[:, 2] * x[:, 3] * x[:, 4]
    frame = pd.DataFrame(x, columns=list("abcdef"))
    model = fit(frame.assign(y=y), model="mlp", lr=0.01, epochs=60, folds=1).model
    explainer, rows = Explainer(model), frame.head(20)
    ours = explainer.predict(rows)

    def errors(background):
        masker = shap.maskers.Independent(background, max_samples=len(background))
        exact = shap.ExactExplainer(lambda x: model.predict_encoded(np.float32(x)), masker)
        theirs = exact(model.encode(rows), silent=True)
        difference = ours.iloc[:, 2:].to_numpy() - theirs.values
        return difference.std() / theirs.values.std(), ours["baseline"] - theirs.base_values

    effects, baseline = errors(explainer.typical)
    assert effects < 0.05 and abs(baseline).max() < 1e-4
    effects, baseline = errors(model.encode(frame))  # the real rows, which the model does not hold
    assert effects < 0.06 and abs(baseline).max() < 0.05 * y.std()

import logging
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import pipeline
from tests.samples import QUICK, QUICK_OPTIONS, houses, save


@pytest.mark.slow
def test_run_gives_what_the_command_gives(cli, client):
    frame = houses().rename(columns={"area": "<script>"})
    result = pipeline.run(frame, target="price", name="houses", **QUICK)
    command = cli("run", save(frame), "--target", "price", *QUICK_OPTIONS, "--json").json
    assert result.metrics == pytest.approx(command["metrics"])
    loaded = mlflow.pyfunc.load_model("models:/houses@champion")
    np.testing.assert_allclose(result.predict(frame), loaded.predict(frame), atol=1e-4)
    page = result._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and result.model_uri in page


def test_run_nests_in_the_callers_run_and_leaves_the_process_as_it_was(client):
    def state():
        loggers = [logging.getLogger(name) for name in ("", "mlflow", "optuna")]
        return (
            mlflow.active_run().info.run_id,
            mlflow.tracking.fluent._active_experiment_id,
            mlflow.get_tracking_uri(),
            [(logger.level, list(logger.handlers)) for logger in loggers],
            logging.root.manager.disable,
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
            (torch.tensor(1e-39) * 1).item(),
            {name: value for name, value in os.environ.items() if name.startswith("MLFLOW")},
        )

    with mlflow.start_run(experiment_id=client.create_experiment("mine")) as outer:
        before = state()
        result = pipeline.run(houses(), target="price", epochs=2, trials=2)
        assert state() == before
    run = client.get_run(result.run_id)
    assert run.data.tags["mlflow.parentRunId"] == outer.info.run_id
    assert run.info.experiment_id == outer.info.experiment_id


def test_a_mistake_raises_with_the_nearest_match():
    with pytest.raises(pipeline.PipelineError, match='Did you mean "epochs"'):
        pipeline.run(houses(), target="price", epoch=3)


def test_the_regressor_learns_from_text_and_gaps_and_writes_nothing():
    frame = houses()
    x, y = frame.drop(columns="price"), frame["price"]
    regressor = pipeline.Regressor(epochs=20, trials=2, folds=2)
    assert cross_val_score(regressor, x, y, cv=2).min() > 0.97
    fitted = clone(regressor).fit(x, y)
    assert "lr" in fitted.best_params_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(x), fitted.predict(x))
    assert list(Path().iterdir()) == []


def test_the_regressor_takes_a_wide_frame_with_repeated_row_labels_without_a_warning():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({f"x{n}": rng.normal(size=300) for n in range(120)}, copy=False)
    x.index = np.arange(300) % 7
    fitted = pipeline.Regressor(**QUICK).fit(x, 3 * x["x5"].to_numpy(), np.ones(300))
    assert fitted.score(x, 3 * x["x5"]) > 0.9


def test_the_regressor_imports_no_mlflow():
    script = "import sys, pipeline; pipeline.Regressor; print('mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@parametrize_with_checks(
    [pipeline.Regressor(**QUICK), pipeline.Regressor(epochs=15, trials=1, folds=2)],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "repeating a row changes the folds"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)

"""Each contender with its own defaults, given the table in the form that suits it best."""

import contextlib
import io
import json
import logging
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pipeline import Regressor

Predict = Callable[[pd.DataFrame], np.ndarray]
Fit = Callable[[pd.DataFrame, np.ndarray, int, int], Predict]  # inputs, target, seed, threads


def ours(effort: str) -> Fit:
    def fit(inputs: pd.DataFrame, target: np.ndarray, seed: int, threads: int) -> Predict:
        return Regressor(effort=effort, seed=seed, device="cpu").fit(inputs, target).predict

    return fit


def catboost() -> Fit:
    from catboost import CatBoostRegressor

    def fit(inputs: pd.DataFrame, target: np.ndarray, seed: int, threads: int) -> Predict:
        model = CatBoostRegressor(
            cat_features=_text_columns(inputs),
            random_seed=seed,
            thread_count=threads,
            verbose=False,
            allow_writing_files=False,
        )
        model.fit(_text_filled(inputs), target)
        return lambda rows: model.predict(_text_filled(rows))

    return fit


def lightgbm() -> Fit:
    from lightgbm import LGBMRegressor

    def fit(inputs: pd.DataFrame, target: np.ndarray, seed: int, threads: int) -> Predict:
        model = LGBMRegressor(random_state=seed, n_jobs=threads, verbose=-1)
        model.fit(_as_categories(inputs), target)
        return lambda rows: model.predict(_as_categories(rows))

    return fit


def realmlp() -> Fit:
    import pytorch_lightning  # noqa: F401 (pytabkit would import it during the first timed fit)
    from pytabkit import RealMLP_TD_Regressor

    for name in ("pytorch_lightning", "lightning_fabric", "lightning"):
        logging.getLogger(name).setLevel(logging.ERROR)

    def fit(inputs: pd.DataFrame, target: np.ndarray, seed: int, threads: int) -> Predict:
        model = RealMLP_TD_Regressor(device="cpu", random_state=seed, n_threads=threads)
        filled = _gap_filler(inputs)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            model.fit(_as_categories(filled(inputs)), target)
        return lambda rows: model.predict(_as_categories(filled(rows)))

    return fit


def autogluon() -> Fit:
    """In the environment whose Python is AUTOGLUON_PYTHON. It reads text and dates by itself.

    Given a `time_limit`, it takes the preset best_quality.
    """
    if not (python := os.environ.get("AUTOGLUON_PYTHON")):
        sys.exit("Error: set AUTOGLUON_PYTHON to the Python of an environment that has AutoGluon.")
    command = [python, Path(__file__).with_name("autogluon_worker.py")]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def wait() -> None:
        assert worker.stdout
        if not worker.stdout.readline():
            sys.exit("Error: AutoGluon stopped. Its own message is above.")

    def ask(folder: str, rows: pd.DataFrame, threads: int, time_limit: float = 0) -> None:
        rows.reset_index(drop=True).to_parquet(path := f"{folder}/rows.parquet")
        request = {"folder": folder, "rows": path, "threads": threads, "time_limit": time_limit}
        print(json.dumps(request), file=worker.stdin, flush=True)
        wait()

    def fit(
        inputs: pd.DataFrame, target: np.ndarray, seed: int, threads: int, time_limit: float = 0
    ) -> Predict:
        folder = TemporaryDirectory()  # which lasts as long as `predict`
        ask(folder.name, inputs.assign(**{"(target)": target}), threads, time_limit)

        def predict(rows: pd.DataFrame) -> np.ndarray:
            ask(folder.name, rows, threads)
            return np.load(f"{folder.name}/prediction.npy")

        return predict

    wait()
    return fit


def least_squares() -> Fit:
    from sklearn.linear_model import LinearRegression

    def fit(inputs: pd.DataFrame, target: np.ndarray, seed: int, threads: int) -> Predict:
        filled = _gap_filler(inputs)
        matrix = pd.get_dummies(filled(inputs), dtype=float)
        mean, deviation = matrix.mean(), matrix.std().replace(0, 1)

        def encoded(rows: pd.DataFrame) -> np.ndarray:
            wide = pd.get_dummies(filled(rows), dtype=float).reindex(columns=mean.index)
            return ((wide.fillna(0) - mean) / deviation).to_numpy()

        model = LinearRegression().fit(encoded(inputs), target)
        return lambda rows: model.predict(encoded(rows))

    return fit


# Calling one does its imports, so that they are not timed.
PEERS: dict[str, Callable[[], Fit]] = {
    "normal": lambda: ours("normal"),
    "autogluon": autogluon,
    "autogluon-best": autogluon,
    "catboost": lambda: _with_dates_as_numbers(catboost()),
    "lightgbm": lambda: _with_dates_as_numbers(lightgbm()),
    "realmlp": lambda: _with_dates_as_numbers(realmlp()),
    "least-squares": lambda: _with_dates_as_numbers(least_squares()),
}


def _with_dates_as_numbers(fit: Fit) -> Fit:
    def numbers(frame: pd.DataFrame) -> pd.DataFrame:
        dates = frame.select_dtypes("datetime")
        parts = {name: (dates[name] - pd.Timestamp(0)).dt.days for name in dates}
        for part in ("day_of_week", "day_of_year", "day"):
            parts |= {f"{name}_{part}": getattr(dates[name].dt, part) for name in dates}
        return frame.assign(**parts)

    def converted(inputs: pd.DataFrame, target: np.ndarray, seed: int, threads: int) -> Predict:
        predict = fit(numbers(inputs), target, seed, threads)
        return lambda rows: predict(numbers(rows))

    return converted


def _text_columns(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(exclude="number"))


def _text_filled(frame: pd.DataFrame) -> pd.DataFrame:
    text = _text_columns(frame)
    return frame.assign(**{name: frame[name].astype(object).fillna("(gap)") for name in text})


def _as_categories(frame: pd.DataFrame) -> pd.DataFrame:
    return _text_filled(frame).astype(dict.fromkeys(_text_columns(frame), "category"))


def _gap_filler(inputs: pd.DataFrame) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """For peers that take no gaps: the median, and a column that says where the gaps were."""
    numbers = inputs.select_dtypes("number")
    medians, gappy = numbers.median(), numbers.columns[numbers.isna().any()]

    def filled(rows: pd.DataFrame) -> pd.DataFrame:
        flags = {f"{name}_gap": rows[name].isna().astype(float) for name in gappy}
        return _text_filled(rows).fillna(medians).assign(**flags)

    return filled

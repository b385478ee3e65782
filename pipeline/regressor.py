"""`pipeline.Regressor`: the same fitting as a scikit-learn estimator, with no tracking."""

import inspect
from dataclasses import fields
from types import SimpleNamespace
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pipeline import settings as declared
from pipeline import workflow
from pipeline.evaluation.effects import Explainer
from pipeline.fitting.prepared import prepare
from pipeline.models import kind_of
from pipeline.request import Request, check
from pipeline.serving.spelling import in_seconds
from pipeline.settings import Settings, parse, rules
from pipeline.signals import heeding_stops
from pipeline.tables.reading.reader import read_table
from pipeline.task import Task

TARGET, WEIGHT = "(target)", "(weight)"
SECTIONS = (declared.COLUMNS, declared.MODEL, declared.TRAINING, declared.MACHINE)
DEFAULTS = {
    each.name: each.default
    for each in fields(Settings)
    if each.name in ("trials", "correction", "decimal", "date_order", "na_value")
    or (
        rules(Settings)[each.name].section in SECTIONS
        and each.name not in ("target", "test_fraction")
    )
}


class Regressor(RegressorMixin, BaseEstimator):
    """Searches, trains and corrects on all the rows that it is given.

    Its parameters are the settings of `pipeline run`, such as `model`, `lr`, `trials` and `seed`.
    X is an array, or a DataFrame that may hold gaps, text and dates. After `fit`, `best_params_`
    has the values that the search chose, and `settings_` every resolved setting.
    """

    def __init__(self, **settings: Any) -> None:
        self.__dict__.update(DEFAULTS)
        self.set_params(**settings)

    # scikit-learn, and editors, read the parameters from the signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in DEFAULTS.items()
        ]
    )

    @heeding_stops()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = in_seconds(y)
        labels = column_or_1d(validate_data(self, y=y), dtype=float, warn=True)
        frame = self._frame(X, reset=True)
        if len(labels) != len(frame):
            raise ValueError(f"X has {len(frame)} samples, and y has {len(labels)}.")
        given = parse(Settings, self.get_params()) | {"target": TARGET, "test_fraction": 0.0}
        added = {TARGET: labels}
        if sample_weight is not None:
            if self.get_params()["weight"] is not None:
                raise ValueError("weight and sample_weight both give the weights. Leave one out.")
            added[WEIGHT] = column_or_1d(sample_weight, dtype=float)
            given["weight"] = WEIGHT
        frame = pd.concat([frame, pd.DataFrame(added, frame.index)], axis="columns")
        check(request := Request(given=given))
        settings = request.settings
        if settings.correction == "reference":
            raise ValueError("Regressor has no trusted rows. Use pipeline.run(reference=…).")
        prepared = prepare(read_table(frame, settings), settings)
        task = Task(prepared, settings, kind_of(settings.model)(settings.model))
        task.check_size()
        fit = workflow.fit(task)
        self.model_ = fit.model
        self.best_params_ = fit.tuned.best.values if fit.tuned else {}
        self.settings_ = SimpleNamespace(**fit.trained.resolved.values())
        return self

    def predict(self, X: Any, coverage: float | None = None, explain: bool = False) -> Any:
        """One number a row or, with a coverage or `explain`, the columns of `pipeline predict`."""
        check_is_fitted(self)
        model = Explainer(self.model_) if explain else self.model_
        return model.predict(self._frame(X, reset=False), coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return super().score(X, in_seconds(y), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan"))
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(X.shape[1])])
        return X.set_axis(list(names), axis="columns")

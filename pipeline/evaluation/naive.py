"""Forecasts that only repeat the past: the yardsticks under --time."""

import numpy as np
import pandas as pd

from pipeline.evaluation.scores import score
from pipeline.fitting.prepared import Prepared
from pipeline.serving.encoding import column_names
from pipeline.serving.quantities import DAY

SEASONS = {"last_week": 7 * DAY, "last_year": 365 * DAY}
MOST_SERIES_COLUMNS = 8


def naive_forecasts(
    prepared: Prepared, time: str, past: np.ndarray, future: np.ndarray
) -> dict[str, np.ndarray]:
    """For the rows `future`: the last label of `past`, and the last season's if that is better.

    Where a table holds several series, such as one a city, each repeats its own past. The column
    that tells them apart is the category under which the last value does best.
    """
    frame, times = prepared.table.frame, prepared.table.times(time)
    last = times[past].max()

    def repeat(series: np.ndarray, at: np.ndarray) -> np.ndarray:
        """For each future row, its series' mean label at the time nearest to `at`."""
        known = pd.DataFrame({"time": times[past], "series": series[past]})
        known = known.assign(label=prepared.target[past])
        known = known.groupby(["time", "series"], as_index=False).mean()
        asked = pd.DataFrame({"time": at, "series": series[future]}).sort_values("time")
        found = pd.merge_asof(asked, known, on="time", by="series", direction="nearest")
        labels = found["label"].set_axis(asked.index).sort_index()
        return labels.fillna(prepared.target[past].mean()).to_numpy()

    def error(forecast: np.ndarray) -> float:
        return score(prepared.target[future], forecast, prepared.weights[future]).rmse

    columns = column_names(prepared.columns.plan, "category")
    candidates = [np.zeros(len(frame), dtype=int)]
    candidates += [pd.factorize(frame[name])[0] for name in columns[:MOST_SERIES_COLUMNS]]
    latest = [(repeat(series, np.full(len(future), last)), series) for series in candidates]
    last_value, series = min(latest, key=lambda found: error(found[0]))

    forecasts = {"last_value": last_value}
    for name, period in SEASONS.items():
        if frame[prepared.table.column(time)].dtype.kind == "M" and np.ptp(times[past]) >= period:
            seasons_ahead = np.ceil((times[future] - last) / period)
            forecasts[name] = repeat(series, times[future] - seasons_ahead * period)
    best = min(forecasts, key=lambda name: error(forecasts[name]))
    return {"last_value": last_value, best: forecasts[best]}

"""`pipeline.run`: the command, from Python."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.commands.context import Context
from pipeline.experiment_file import build_request
from pipeline.present.result import Result
from pipeline.signals import heeding_stops

if TYPE_CHECKING:
    import pandas as pd


@heeding_stops()
def run(
    data: "pd.DataFrame | str | os.PathLike[str] | None" = None,
    target: str | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    repeat: str | None = None,
    **settings: Any,
) -> Result:
    """Search, train, correct, score and log a model, as `pipeline run` does.

    `data` is a pandas, polars or Arrow table, or a path. Each option of the command is a keyword:
    `name="houses"`, `test_fraction=0.1`; `--from` is `repeat`. Inside an active MLflow run, the
    new one nests. A mistake in the data or the settings raises `PipelineError`.
    """
    context = Context()
    from pipeline.commands.run import run
    from pipeline.tables.reading.sources import as_input

    source = None if data is None else as_input(data)
    request = build_request(
        source, Path(config) if config else None, {"target": target, **settings}
    )
    return context.timed(run(request, context, "run", repeat))

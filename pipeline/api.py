"""`pipeline.run`: the command, from Python."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.commands.context import Context
from pipeline.commands.result import Result
from pipeline.errors import PipelineError
from pipeline.experiment_file import build_request

if TYPE_CHECKING:
    import pandas as pd


def run(
    data: "pd.DataFrame | str | os.PathLike[str] | None" = None,
    target: str | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Result:
    """Search, train, correct, score and log a model, as `pipeline run` does.

    Each option of the command is a keyword: `name="houses"`, `test_fraction=0.1`. Inside an active
    MLflow run, the new one nests. A mistake in the data or the settings raises `PipelineError`.
    """
    started = time.perf_counter()
    import pandas as pd

    from pipeline.commands.run import run

    if not isinstance(data, pd.DataFrame | str | os.PathLike | None):
        raise PipelineError(
            f"data must be a pandas DataFrame or a path, not {type(data).__name__}."
        )
    source = Path(data).expanduser() if isinstance(data, str | os.PathLike) else data
    request = build_request(
        source, Path(config) if config else None, {"target": target, **settings}
    )
    result = run(request, Context())
    result.seconds["total"] = time.perf_counter() - started
    return result

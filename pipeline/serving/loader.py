"""Reads a stored model, for MLflow's pyfunc flavor and for this project alike.

Copied into each logged model with the modules that it imports, hence the relative imports.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from .graph import read_network
from .intervals import Intervals
from .model import Model

FORMAT = 1
DATA = "data"  # the folder, within a model, of these two files
DESCRIPTION = "model.json"
ARCHIVE = "model.pt2"  # the name that mlflow.pytorch looks for


def read_model(data: Path) -> Model:
    stored = json.loads((data / DESCRIPTION).read_bytes())
    if stored["format"] > FORMAT:
        raise NotImplementedError(f"its format is {stored['format']}, and this reads {FORMAT}")
    intervals = Intervals(**stored["intervals"])
    return Model(stored["plan"], read_network(data / ARCHIVE), intervals, stored["facts"])


@dataclass(frozen=True)
class Pyfunc:
    model: Model

    def predict(self, frame: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        # A signature's parameter needs a default of its own type, so 0 stands for none.
        return self.model.predict(frame, (params or {}).get("coverage") or None)

    def get_raw_model(self) -> Model:
        """Its `predict` skips MLflow's check of the signature, which visits every cell."""
        return self.model


def _load_pyfunc(data: str) -> Pyfunc:
    return Pyfunc(read_model(Path(data)))

"""Reads a stored model, for MLflow's pyfunc flavor and for this project alike.

Copied into each logged model with the modules that it imports, hence the relative imports.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from .correction import Correction, Uncertainty
from .intervals import Intervals
from .model import Model
from .runtimes import StoredNetwork, load_pt2

FORMAT = 2
DATA = "data"  # the folder, within a model, of these files
DESCRIPTION = "model.json"
PT2 = "model.pt2"  # the name that mlflow.pytorch looks for
ONNX = "model.onnx"  # absent where ONNX cannot express the network, and in format 1


def read_model(data: Path) -> Model:
    stored = json.loads((data / DESCRIPTION).read_bytes())
    if stored["format"] > FORMAT:
        raise NotImplementedError(f"its format is {stored['format']}, and this reads {FORMAT}")
    pt2 = (data / PT2).read_bytes()
    onnx = (data / ONNX).read_bytes() if (data / ONNX).exists() else None
    if stored["format"] == 1:  # it kept the correction in two buffers of the network
        buffer = load_pt2(pt2).get_buffer
        correction = Correction(float(buffer("factor")), float(buffer("offset")))
    else:
        correction = Correction(**stored["correction"])
    network = StoredNetwork(pt2, onnx, len(correction.by))
    intervals = Intervals.read(stored["intervals"], stored["facts"]["target_transform"] == "log")
    uncertainty = Uncertainty(**stored["uncertainty"]) if stored.get("uncertainty") else None
    return Model(stored["plan"], network, intervals, stored["facts"], correction, uncertainty)


@dataclass(frozen=True)
class Pyfunc:
    model: Model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        frame = pd.DataFrame(rows)  # MLflow does this only where the signature names the inputs
        # A signature's parameter needs a default of its own type, so 0 stands for none.
        return self.model.predict(frame, (params or {}).get("coverage") or None)

    def get_raw_model(self) -> Model:
        """Its `predict` skips MLflow's check of the signature, which visits every cell."""
        return self.model


def _load_pyfunc(data: str) -> Pyfunc:
    return Pyfunc(read_model(Path(data)))

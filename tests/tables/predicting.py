"""What the `predict` command hands a model."""

import io

import numpy as np
import pandas as pd

from pipeline.serving.encoding import encode
from pipeline.settings import Settings
from pipeline.tables.prediction_files import write_predictions


def encoded_for_prediction(source, plan, carry=False):
    seen = []

    def predict(frame):
        seen.append(encode(plan, frame))
        return pd.DataFrame({"prediction": np.zeros(len(frame))})

    write_predictions(source, None, plan, Settings(), predict, carry, io.BytesIO())
    return np.concatenate(seen)

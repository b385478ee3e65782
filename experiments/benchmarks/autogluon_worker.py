"""AutoGluon, run by another Python, since it pins other versions of libraries.

Each line of standard input is a request in JSON, and is answered by one line once it is done.
"""

import json
import os
import sys

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

TARGET = "(target)"
# Without Ray, whose start-up would use up much of a short time limit.
BEST = {
    "presets": "best_quality",
    "ag_args_ensemble": {"fold_fitting_strategy": "sequential_local"},
    "ds_args": {"memory_safe_fits": False},
}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever its models print must not pass for an answer
    print("ready", file=answers, flush=True)
    for request in map(json.loads, sys.stdin):
        folder, rows = request["folder"], pd.read_parquet(request["rows"])
        if TARGET in rows:
            predictor = TabularPredictor(TARGET, "regression", path=f"{folder}/fit", verbosity=0)
            limit = request["time_limit"]
            best = BEST | {"time_limit": limit} if limit else {}
            predictor.fit(rows, num_cpus=request["threads"], num_gpus=0, **best)
        else:
            np.save(f"{folder}/prediction.npy", predictor.predict(rows).to_numpy())
        print("done", file=answers, flush=True)


if __name__ == "__main__":
    main()

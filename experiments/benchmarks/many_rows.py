"""What a million rows buy: the error beyond the noise on hard functions, beside CatBoost's.

    python experiments/benchmarks/many_rows.py [--rows 1000000] [smooth] [stepped]

The error is the RMSE against the true values of fresh rows, so it holds no noise.
"""

import argparse
import os
import time

import numpy as np
import pandas as pd
import torch
from peers import PEERS, ours
from threadpoolctl import threadpool_limits

INPUTS, NOISE, TEST_ROWS = 12, 1.0, 50_000  # two of the inputs have no effect


def smooth(x: np.ndarray) -> np.ndarray:
    """Waves, a narrow bump and a product of three, on (input, row) values from -1 to 1."""
    waves = 3 * np.sin(6 * x[0] * x[1]) + 2 * np.cos(9 * x[2]) * x[3]
    bump = 5 * np.exp(-8 * (x[4] ** 2 + x[5] ** 2))
    return waves + bump + 6 * x[6] * x[7] * x[8] + 2 * np.abs(x[9] - x[0])


def stepped(x: np.ndarray) -> np.ndarray:
    """Jumps and switches beside the curves, which suit trees."""
    jumps = 3 * (x[0] > 0.3) * (x[1] < 0.1) + np.floor(3 * x[2]) * x[3]
    switch = np.where(x[4] + x[5] > 0, 3 * x[6], 2 * np.sin(5 * x[7]))
    return jumps + switch + 3 * np.sin(4 * x[8] * x[9])


FUNCTIONS = {"smooth": smooth, "stepped": stepped}


def compare(name: str, rows: int, threads: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (INPUTS, rows + TEST_ROWS))
    inputs, truth = pd.DataFrame(x.T).add_prefix("x"), FUNCTIONS[name](x)
    labels = truth[:rows] + rng.normal(0, NOISE, rows)
    results = {}
    for contender, fit in {"pipeline": ours("normal"), "catboost": PEERS["catboost"]()}.items():
        start = time.perf_counter()
        predict = fit(inputs[:rows], labels, 0, threads)
        seconds = time.perf_counter() - start
        error = np.sqrt(np.mean((predict(inputs[rows:]) - truth[rows:]) ** 2))
        results[contender] = {"error": error, "seconds": seconds}
    table = pd.DataFrame(results).assign(ratio=lambda both: both["pipeline"] / both["catboost"])
    print(f"\n{name}\n{table.round(3)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", default=list(FUNCTIONS), help="smooth, stepped")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with threadpool_limits(options.threads):
        for name in options.functions:
            compare(name, options.rows, options.threads)


if __name__ == "__main__":
    main()

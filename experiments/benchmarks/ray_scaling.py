"""Times one search on one and on two one-core Ray workers, and what a trial costs the driver.

python experiments/benchmarks/ray_scaling.py [--trials 192] [--epochs 200] [--storage URL]

The stores are new files, unless MLFLOW_TRACKING_URI or --storage names a server.
"""

import argparse
import os
import uuid
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import optuna
import pandas as pd
from measuring import DATA
from optuna.storages.journal import JournalFileBackend

from pipeline.commands.context import Context
from pipeline.commands.tune import tune
from pipeline.environment import environment
from pipeline.experiment_file import build_request
from pipeline.search.machines import stay_connected

KIN8NM = DATA / "tables/kin8nm.csv"
NETWORK = {"model": "mlp", "hidden": "128,128", "batch_size": 128}
# Curves of full length from almost no training, so that the time is the driver's own.
WEIGHTLESS = {"model": "linear", "epochs": 50, "batch_size": 0}


@dataclass(frozen=True)
class Timed:
    seconds: float
    epochs: int  # over all trials: halving prunes a little differently for each size of wave


def timed_search(data: Path, storage: str, **given: Any) -> Timed:
    name, target = f"scaling-{uuid.uuid4().hex[:8]}", pd.read_csv(data, nrows=1).columns[-1]
    given |= {"target": target, "study": name, "storage": storage, "ray": "local"}
    context = Context()
    result = context.timed(tune(build_request(data, None, given), None, context))
    journal = "://" not in storage and optuna.storages.JournalStorage(JournalFileBackend(storage))
    trials = optuna.load_study(study_name=name, storage=journal or storage).trials
    return Timed(result.seconds["search"], sum((each.last_step or 0) + 1 for each in trials))


@contextmanager
def warm_workers(count: int, storage: str) -> Iterator[None]:
    """A local cluster whose workers have imported torch."""
    with environment(RAY_OVERRIDE_RESOURCES=f'{{"CPU": {count}}}'), stay_connected("cpu", "local"):
        timed_search(Path("small.csv"), storage, **WEIGHTLESS, trials=8)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=192)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--storage", default="optuna.journal")
    given = vars(parser.parse_args())
    trials, storage = given["trials"], given["storage"]
    x = np.linspace(0, 1, 100)
    pd.DataFrame({"x": x, "y": np.sin(x)}).to_csv("small.csv", index=False)

    with warm_workers(1, storage):
        one = timed_search(KIN8NM, **NETWORK, **given)
        driver = timed_search(Path("small.csv"), storage, **WEIGHTLESS, trials=128).seconds / 128
    with warm_workers(2, storage):
        two = timed_search(KIN8NM, **NETWORK, **given)

    for label, each in {"One worker": one, "Two workers": two}.items():
        print(f"{label}: {each.seconds:.1f} s for {trials} trials, {each.epochs:,} epochs in all")
    speed_up = one.seconds / two.seconds
    print(f"Speed-up: {speed_up:.2f}; for equal epochs, {speed_up * two.epochs / one.epochs:.2f}")
    worker = one.seconds / trials - driver
    print(f"A trial costs the driver {1000 * driver:.0f} ms, and here a worker {worker:.2f} s.")
    print(f"So one driver can keep {worker / driver:.0f} such workers busy,")
    print(f"or {1 / driver:.0f} for each second that a trial takes.")


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with TemporaryDirectory() as folder, chdir(folder):
        main()

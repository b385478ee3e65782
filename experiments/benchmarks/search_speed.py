"""Times a search of 32 trials beside the usual one: Optuna, a PyTorch loop and nested runs.

python experiments/benchmarks/search_speed.py [--plain] [--seeds 3] [WORKLOAD ...]

Each program starts in an empty folder, and trains the same network on 80% of the same rows.
"""

import argparse
import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measuring import DATA, PIPELINE, measure

BASELINE = DATA.parent / "baselines" / "usual_search.py"
WORKLOADS = {
    "kin8nm": ["--hidden=64,64", "--epochs=50", "--batch-size=128", "--trials=32"],
    "power_plant": ["--hidden=48,48,48", "--epochs=30", "--batch-size=256", "--trials=32"],
    "wine_red": ["--hidden=32,32", "--epochs=100", "--batch-size=64", "--trials=32"],
    "protein": ["--hidden=96,96", "--epochs=15", "--batch-size=512", "--trials=32"],
    "airfoil": ["--hidden=200,100", "--epochs=80", "--batch-size=150", "--trials=32"],
    "energy": ["--hidden=16,16", "--epochs=120", "--batch-size=32", "--trials=32"],
    "concrete": ["--hidden=128,128,64", "--epochs=40", "--batch-size=48", "--trials=32"],
    "line": ["--hidden=10", "--epochs=1000", "--batch-size=300", "--trials=32"],
}
LIKE_THE_BASELINE = ["--model=mlp", "--test-fraction=0", "--folds=1", "--name=ours", "--json"]


def true_line(x: np.ndarray) -> np.ndarray:
    return 2 * x + 1


def table(workload: str, seed: int) -> pd.DataFrame:
    """The target comes last. The baseline takes no seed, so a seed reorders its rows."""
    if workload != "line":
        return pd.read_csv(DATA / f"tables/{workload}.csv").sample(frac=1, random_state=seed)
    rng = np.random.default_rng(seed)
    x = rng.random(300)
    return pd.DataFrame({"x": x, "y": true_line(x) + rng.normal(0, 0.1, len(x))})


def run_ours(workload: str, frame: pd.DataFrame, seed: int, folder: Path) -> dict[str, float]:
    given = [f"--target={frame.columns[-1]}", f"--seed={seed}", *WORKLOADS[workload]]
    done = measure(PIPELINE, "run", "table.csv", *given, *LIKE_THE_BASELINE, folder=folder)
    found = {"search": done.json["seconds"]["search"], "whole": done.seconds}
    found["val_rmse"] = done.json["metrics"]["val_rmse"]
    if workload == "line":
        x = np.linspace(0, 1, 201)
        pd.DataFrame({"x": x}).to_csv(folder / "grid.csv", index=False)
        printed = measure(PIPELINE, "predict", "models:/ours/1", "grid.csv", folder=folder).printed
        error = pd.read_csv(io.BytesIO(printed))["prediction"] - true_line(x)
        found["true_rmse"] = np.sqrt(np.mean(error**2))
    return found


def run_baseline(
    workload: str, frame: pd.DataFrame, careful: bool, folder: Path
) -> dict[str, float]:
    given = [frame.columns[-1], *WORKLOADS[workload], *(["--careful"] if careful else [])]
    done = measure(sys.executable, BASELINE, "table.csv", *given, folder=folder)
    return {
        "search": done.json["search_s"],
        "whole": done.seconds,
        "val_rmse": done.json["val_rmse"],
    }


def run_once(workload: str, program: str, seed: int) -> dict[str, float]:
    with TemporaryDirectory() as name:
        frame, folder = table(workload, seed), Path(name)
        frame.to_csv(folder / "table.csv", index=False)
        if program == "pipeline":
            return run_ours(workload, frame, seed, folder)
        return run_baseline(workload, frame, program == "careful", folder)


def compare(workload: str, programs: list[str], seeds: int) -> None:
    # In turns, so that a machine that slows down slows them all.
    runs = {
        (each, seed): run_once(workload, each, seed) for seed in range(seeds) for each in programs
    }
    results = pd.DataFrame(runs).T.rename_axis(["program", "seed"]).sort_index()
    print(f"\n{workload}, in seconds\n{results.to_string(float_format='{:.4g}'.format, na_rep='')}")
    means = results.groupby("program").mean()
    for program in programs[1:]:
        ratio = means.loc[program] / means.loc["pipeline"]
        print(
            f"Against the {program} baseline: the search is {ratio['search']:.1f} times as fast, "
            f"the whole command {ratio['whole']:.1f} times; the validation RMSE is "
            f"{1 / ratio['val_rmse']:.3f} of its.",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--plain", action="store_true", help="also run it without --careful")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    programs = ["pipeline", "careful", *(["plain"] if arguments.plain else [])]
    for workload in arguments.workloads:
        compare(workload, programs, arguments.seeds)


if __name__ == "__main__":
    main()

"""Times each command and interface as a user calls it, beside what it is held against.

python experiments/benchmarks/commands.py [start] [studies] [stages] [predict] [categories] [memory]
"""

import argparse
import sys
import timeit
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measuring import DATA, PIPELINE, ROOT, measure, quickest

CONCRETE = (DATA / "tables/concrete.csv", "--target=strength_mpa")
IMPORTS = (sys.executable, "-c", "import torch, mlflow, optuna, pandas")
WITH_CATBOOST = """
import catboost, pandas
model = catboost.CatBoostRegressor().load_model("catboost.cbm")
rows = pandas.read_csv("rows.csv")
pandas.DataFrame({"prediction": model.predict(rows)}).to_csv("theirs.csv", index=False)
"""


def start() -> None:
    print(f"pipeline --help: {quickest(PIPELINE, '--help', repeats=5):.3f} s")
    print(f"import pipeline: {quickest(sys.executable, '-c', 'import pipeline', repeats=5):.3f} s")
    print(f"The demonstration, in an empty folder: {measure(PIPELINE, 'run').seconds:.1f} s")


def studies() -> None:
    measure(PIPELINE, "generate", "noisy")  # makes the store
    imports = quickest(*IMPORTS)
    for name in ("feature_scaling", "linear_fit", "biased_noise", "optimizers"):
        seconds = measure(PIPELINE, "run", "--config", ROOT / f"experiments/{name}.toml").seconds
        print(f"{name}: {seconds:.1f} s, {seconds / imports:.2f} times the imports' {imports:.1f}")


def stages() -> None:
    whole = measure(PIPELINE, "run", *CONCRETE, "--name=concrete", "--json")
    parts = ", ".join(f"{name} {each:.2f}" for name, each in whole.json["seconds"].items())
    print(f"run, in an empty folder: {whole.seconds:.1f} s ({parts})")
    model, table = "models:/concrete/1", CONCRETE[0]
    for arguments in (
        ("generate", "noisy"),
        ("scale", *CONCRETE),
        ("tune", *CONCRETE, "--seed=1"),
        ("train", *CONCRETE),
        ("correct", model, table),
        ("evaluate", model, table),
        ("register", model, "--name=concrete", "--data", table),
        ("predict", model, table, "--output=predictions.csv"),
        ("compare",),
    ):
        print(f"{arguments[0]}: {measure(PIPELINE, *arguments).seconds:.1f} s")


def against_catboost(table: Path, target: str) -> tuple[dict, pd.DataFrame]:
    """Gives the summary of the run that registers models:/timed/1, and the million rows."""
    from catboost import CatBoostRegressor

    result = measure(PIPELINE, "run", table, "--target", target, "--name=timed", "--json").json
    inputs = pd.read_csv(table)
    labels, texts = inputs.pop(target), list(inputs.select_dtypes(exclude="number"))
    rival = CatBoostRegressor(verbose=False, allow_writing_files=False, cat_features=texts)
    rival.fit(inputs, labels).save_model("catboost.cbm")
    rng = np.random.default_rng(0)
    million = pd.DataFrame({name: rng.choice(inputs[name], 1_000_000) for name in inputs})
    for rows in (1000, len(million)):
        million[:rows].to_csv("rows.csv", index=False)
        ours = quickest(PIPELINE, "predict", "models:/timed/1", "rows.csv", "--output=ours.csv")
        theirs = quickest(sys.executable, "-c", WITH_CATBOOST)
        print(f"{rows:,} rows: {ours:.1f} s, {ours / theirs:.2f} times CatBoost's {theirs:.1f}")
    return result, million


def categories() -> None:
    rng, rows = np.random.default_rng(0), 30_000
    table = pd.DataFrame(rng.normal(size=(rows, 5)).round(4), columns=[*"abcd", "y"])
    table["y"] += table["a"] * table["b"]
    for name, levels in (("customer", 10_000), ("shop", 300), ("region", 4)):
        codes = rng.integers(levels, size=rows)
        table[name] = np.char.add(name, codes.astype(str))
        table["y"] += rng.normal(size=levels)[codes]
    table.to_csv("sales.csv", index=False)
    against_catboost(Path("sales.csv"), "y")


def predict() -> None:
    import mlflow

    result, million = against_catboost(CONCRETE[0], "strength_mpa")
    mlflow.set_tracking_uri(result["tracking_uri"])
    model = mlflow.pyfunc.load_model("models:/timed/1")
    calls = timeit.repeat(partial(model.predict, million[:1]), number=1, repeat=1000)
    print(f"pyfunc, one row: {1000 * np.median(calls):.2f} ms")
    for name, each in (("pyfunc", model), ("its raw model", model.get_raw_model())):
        seconds = min(timeit.repeat(partial(each.predict, million[:100_000]), number=1, repeat=3))
        print(f"{name}, 100,000 rows: {seconds:.2f} s")


def memory() -> None:
    table = DATA / "tables/protein.csv"
    target = pd.read_csv(table, nrows=1).columns[-1]
    run = measure(PIPELINE, "run", table, "--target", target, memory=True)
    print(f"run on protein: {run.seconds:.1f} s, {run.peak_bytes / 1e9:.2f} GB")


def main() -> None:
    parts = {each.__name__: each for each in (start, studies, stages, predict, categories, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    for name in parser.parse_args().parts or parts:
        with TemporaryDirectory() as folder, chdir(Path(folder)):
            parts[name]()


if __name__ == "__main__":
    main()

"""Times the table reader against pandas, side by side, and measures its peak memory.

python experiments/benchmarks/read_speed.py            # speed, on a million rows
python experiments/benchmarks/read_speed.py --memory   # peaks, on 5 million rows by 20 columns
"""

import argparse
import io
import multiprocessing
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.serving.encoding import Plan, encode
from pipeline.settings import Settings
from pipeline.tables.columns import plan_columns
from pipeline.tables.prediction_files import write_predictions
from pipeline.tables.reading.reader import read_table
from pipeline.tables.writing import write_file

SETTINGS = Settings(target="y")
BATCH = 250_000
REPEATS = 3


def numbers(rows: int, width: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    names = [f"x{at}" for at in range(1, width)] + ["y"]
    return {name: rng.normal(50, 20, rows).round(4) for name in names}


def mixed(rows: int, width: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {
        "day": np.datetime64("2020-01-01") + rng.integers(0, 1500, rows),
        "region": rng.choice(["North", "South", "East", "West"], rows),
        "shop": np.char.add("shop ", rng.integers(0, 2000, rows).astype(str)),
        "rooms": rng.integers(1, 9, rows),
        "income": rng.integers(10_000, 200_000, rows),
    } | numbers(rows, width - 5, rng)


def many_valued(rows: int, width: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    customers = np.char.add("C-", rng.integers(0, 100_000, rows).astype(str))
    return {"customer": customers} | mixed(rows, width - 1, rng)


def write_table(path: Path, columns: Callable, rows: int, width: int) -> Path:
    def batches() -> Iterator[pa.RecordBatch]:
        rng = np.random.default_rng(0)
        for start in range(0, rows, BATCH):
            yield pa.record_batch(columns(min(BATCH, rows - start), width, rng))

    write_file(batches(), path)
    return path


def plan_of(source: Path | pd.DataFrame) -> Plan:
    table = read_table(source, SETTINGS)
    return plan_columns(table, np.arange(len(table.frame)), SETTINGS).plan


def stand_in(frame: pd.DataFrame) -> pd.DataFrame:
    """A model that costs nothing, and whose numbers are as long to write as real ones."""
    return pd.DataFrame({"prediction": frame["x1"] / 7})


def predict(source: Path, plan: Plan, carry: bool) -> None:
    output = source.with_name("predicted.csv")
    write_predictions(source, output, plan, SETTINGS, stand_in, carry, io.BytesIO())


def predict_with_pandas(source: Path, carry: bool) -> None:
    frame = pd.read_csv(source)
    result = frame.join(stand_in(frame)) if carry else stand_in(frame)
    result.to_csv(source.with_name("predicted.csv"), index=False)


def compare(what: str, ours: Callable, theirs: Callable, repeats: int = REPEATS) -> None:
    def timed(action: Callable) -> tuple[float, float]:
        wall, cpu = time.perf_counter(), time.process_time()
        action()
        return time.perf_counter() - wall, time.process_time() - cpu

    times = np.array([[timed(ours), timed(theirs)] for _ in range(repeats)])
    (wall, cpu), (their_wall, their_cpu) = times.min(axis=0)
    print(
        f"{what:<34} {cpu:5.2f} s of CPU, pandas {their_cpu:5.2f} s: "
        f"{cpu / their_cpu:.2f} times (elapsed: {wall / their_wall:.2f} times)"
    )


def speed(folder: Path, rows: int) -> None:
    for columns in (numbers, many_valued, mixed):
        path = write_table(folder / "table.csv", columns, rows, 10)
        compare(
            f"read, {columns.__name__}",
            lambda path=path: read_table(path, SETTINGS),
            lambda path=path: pd.read_csv(path),
        )
    plan = plan_of(path)
    for carry in (False, True):
        compare(
            "predict, mixed" + ", carrying columns" * carry,
            lambda carry=carry: predict(path, plan, carry),
            lambda carry=carry: predict_with_pandas(path, carry),
            repeats=1,
        )
    for columns in (numbers, mixed):
        path = write_table(folder / "small.csv", columns, 10_000, 9)
        plan, row = plan_of(path), pd.read_csv(path, nrows=1).drop(columns="y")
        runs = timeit.repeat(lambda plan=plan, row=row: encode(plan, row), number=20, repeat=50)
        print(f"encode one row of 8, {columns.__name__:<13} {min(runs) / 20 * 1e3:5.2f} ms")


def peak_bytes() -> int:
    """Linux's own count, since that of `resource` starts at the parent's."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def growth(path: Path, plan: Plan | None) -> int:
    """How far the peak rises while a file is predicted, or else read, planned and encoded."""
    before = peak_bytes()
    if plan:
        predict(path, plan, carry=False)
    else:
        table = read_table(path, SETTINGS)
        rows = np.arange(len(table.frame) * 4 // 5)
        encode(plan_columns(table, rows, SETTINGS).plan, table.frame)
    return peak_bytes() - before


def memory(folder: Path, rows: int) -> None:
    plan = plan_of(pd.DataFrame(numbers(100, 20, np.random.default_rng(0))))
    for name in ("table.csv", "table.parquet"):
        path = write_table(folder / name, numbers, rows, 20)
        for what, model in (("read, plan and encode", None), ("predict", plan)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                grown = fresh.submit(growth, path, model).result()
            print(
                f"{what + ', ' + path.suffix[1:]:<34} {grown / 1e6:5,.0f} MB: "
                f"{grown / (rows * 20 * 8):.2f} times the table in float64"
            )
        path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memory", action="store_true", help="measure memory, on Linux")
    parser.add_argument("--rows", type=int)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.memory:
            memory(Path(folder), options.rows or 5_000_000)
        else:
            speed(Path(folder), options.rows or 1_000_000)


if __name__ == "__main__":
    main()

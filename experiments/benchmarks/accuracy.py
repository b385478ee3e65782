"""Test RMSE and fitting time of the default model, beside its peers on the same splits.

    python experiments/benchmarks/accuracy.py [--suite field] [--effort quick] [--peers ...]

The tables are read from the folder in PIPELINE_DATA. The peers are the `benchmarks` extra,
but for AutoGluon, which needs an environment of its own: see docs/benchmarks.md.
"""

import argparse
import json
import os
import sys
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from accuracy_tables import PUBLISHED, SUITES, Case, recorded_peers
from peers import PEERS, Fit
from threadpoolctl import threadpool_limits

from pipeline import Regressor
from pipeline.efforts import EFFORTS

OURS = "pipeline"
COVERAGE = 0.9
TIMES_OURS = 10  # the time that autogluon-best is given


@dataclass(frozen=True)
class Result:
    rmse: float
    seconds: float  # of the fit, by the clock
    coverage: float = np.nan


Row = dict[str, Result]  # by contender


def main() -> None:
    options = parse_options()
    cases = list(SUITES[options.suite]())
    if unknown := set(options.tables) - {case.name for case in cases}:
        names = ", ".join(case.name for case in cases)
        sys.exit(f"Error: this suite has no table {', '.join(sorted(unknown))}. It has {names}.")
    try:
        peers = {name: PEERS[name]() for name in options.peers if not options.recorded}
    except ImportError as error:
        sys.exit(f'Error: {error}. Install the peers: pip install ".[benchmarks]".')
    torch.set_num_threads(options.threads)
    rows = {}
    with threadpool_limits(options.threads):
        for case in cases:
            if case.name in options.tables or not options.tables:
                rows[case.name] = compare(case, peers, options)
                print(f"{case.name}: {', '.join(cells(rows[case.name]).values())}", file=sys.stderr)
    print(markdown(rows, PUBLISHED if options.suite == "published" else {}))
    print(f"\nMeans over the splits. Threads: {options.threads}. {summary(list(rows.values()))}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--suite", choices=SUITES, default="shared", help="published splits 90/10, not 80/20")
    add("--peers", nargs="*", choices=PEERS, default=["catboost", "lightgbm", "realmlp"])
    add("--effort", choices=EFFORTS, default="normal", help="the peer `normal` is our default")
    add("--tables", nargs="+", default=[], help="default: all of the suite's")
    add("--splits", type=int, help="default: 3, or 10 for a shared table under 3,000 rows")
    add("--first-split", type=int, default=0)
    add("--threads", type=int, default=os.cpu_count())
    add("--cache", type=Path, help="JSON file that keeps the peers' results from run to run")
    add("--recorded", action="store_true", help="take the peers from field/peers.json: one split")
    options = parser.parse_args()
    if options.recorded and (options.suite, options.first_split, options.splits) != ("field", 0, 1):
        parser.error("--recorded needs --suite field --splits 1")
    return options


def compare(case: Case, peers: dict[str, Fit], options: argparse.Namespace) -> Row:
    first, cache = options.first_split, options.cache
    seeds = range(first, first + (options.splits or case.splits))
    kept = json.loads(cache.read_text()) if cache and cache.exists() else {}
    row = {OURS: mean([run_ours(case, seed, options.effort) for seed in seeds])}
    if options.recorded:
        recorded = recorded_peers()[case.name].items()
        return row | {name: Result(each["rmse"], each["cpu_seconds"]) for name, each in recorded}
    for name, fit in peers.items():
        if name == "autogluon-best":
            fit = partial(fit, time_limit=TIMES_OURS * row[OURS].seconds)
        keys = [f"{options.suite} {case.name} {name} {seed} {options.threads}" for seed in seeds]
        for seed, key in zip(seeds, keys, strict=True):
            if key not in kept:
                kept[key] = asdict(run_peer(case, seed, fit, options.threads))
                if cache:
                    cache.write_text(json.dumps(kept))
        row[name] = mean([Result(**kept[key]) for key in keys])
    return row


def run_ours(case: Case, seed: int, effort: str) -> Result:
    train, test = case.split(seed)
    start = time.perf_counter()
    model = Regressor(effort=effort, seed=seed, device="cpu")
    model.fit(case.inputs.iloc[train], case.target[train])
    seconds = time.perf_counter() - start
    prediction, lower, upper = model.predict(case.inputs.iloc[test], COVERAGE).to_numpy().T
    actual = case.target[test]
    return Result(rmse(actual, prediction), seconds, np.mean((lower <= actual) & (actual <= upper)))


def run_peer(case: Case, seed: int, fit: Fit, threads: int) -> Result:
    train, test = case.split(seed)
    start = time.perf_counter()
    predict = fit(case.inputs.iloc[train], case.target[train], seed, threads)
    seconds = time.perf_counter() - start
    return Result(rmse(case.target[test], predict(case.inputs.iloc[test])), seconds)


def rmse(actual: np.ndarray, prediction: np.ndarray) -> float:
    return float(np.sqrt(np.mean((actual - np.ravel(prediction)) ** 2)))


def mean(results: list[Result]) -> Result:
    return Result(*np.mean([list(asdict(each).values()) for each in results], axis=0))


def ratios(row: Row) -> dict[str, float]:
    """Our RMSE over each peer's, and over the best of them."""
    over = {name: row[OURS].rmse / each.rmse for name, each in row.items() if name != OURS}
    return over | {"best peer": max(over.values())} if len(over) > 1 else over


def cells(row: Row) -> dict[str, str]:
    return {
        **{f"RMSE {name}": f"{float(f'{each.rmse:.4g}'):g}" for name, each in row.items()},
        **{f"÷ {name}": f"{ratio:.3f}" for name, ratio in ratios(row).items()},
        **{f"seconds {name}": f"{each.seconds:.1f}" for name, each in row.items()},
        f"{COVERAGE:.0%} covers": f"{row[OURS].coverage:.1%}",
    }


def markdown(rows: dict[str, Row], published: dict[str, float]) -> str:
    table = [
        {"Table": name}
        | ({"RMSE published": str(published[name])} if published else {})
        | cells(row)
        for name, row in rows.items()
    ]
    rule = ["---"] + ["---:"] * (len(table[0]) - 1)
    lines = [table[0].keys(), rule, *(line.values() for line in table)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summary(rows: list[Row]) -> str:
    seconds = {name: sum(row[name].seconds for row in rows) for name in rows[0]}
    coverage = np.mean([row[OURS].coverage for row in rows])
    lines = [f"Our fits take {seconds[OURS]:.1f} s in all, and cover {coverage:.1%}.\n"]
    for name in ratios(rows[0]):
        each = np.array([ratios(row)[name] for row in rows])
        typical = np.exp(np.log(each).mean())
        line = f"- ÷ {name}: geometric mean {typical:.3f}, worst {each.max():.3f}"
        if name in seconds:
            times = seconds[name] / seconds[OURS]
            line += f"; it takes {seconds[name]:.1f} s, {times:.2f} times as long"
        lines.append(line)
    return "\n".join(lines)


if __name__ == "__main__":
    main()

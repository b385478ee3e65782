"""Time and memory of a default run, and of predict, as a table of 20 columns grows.

python experiments/benchmarks/large_tables.py [--rows 5000000]
"""

import argparse
from contextlib import chdir
from tempfile import TemporaryDirectory

from measuring import PIPELINE, Measured, measure

COLUMNS = 20
FEW_ROWS = 1000  # whose peak is that of the imports


def run_on(rows: int) -> dict[str, Measured]:
    shape = (f"--rows={rows}", f"--features={COLUMNS - 1}", "--function=friedman")
    commands = {
        "generate": ("big", *shape, "--noise-scale=1"),
        "run": ("big/data.csv", "--target=y", "--name=big"),
        "predict": ("models:/big/1", "big/data.csv", "--output=out.csv"),
    }
    with TemporaryDirectory() as folder, chdir(folder):
        return {
            command: measure(PIPELINE, command, *arguments, "--json", memory=True)
            for command, arguments in commands.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    few, tenth, whole = map(run_on, (FEW_ROWS, rows // 10, rows))
    for command, measured in whole.items():
        growth = (measured.peak_bytes - few[command].peak_bytes) / (8 * COLUMNS * rows)
        print(
            f"{command}: {measured.seconds:.1f} s (a tenth: {tenth[command].seconds:.1f}); "
            f"{measured.peak_bytes / 1e9:.2f} GB ({tenth[command].peak_bytes / 1e9:.2f}), "
            f"which is the imports and {growth:.2f} times the table in float64"
        )
    for stage, seconds in whole["run"].json["seconds"].items():
        before = tenth["run"].json["seconds"][stage]
        print(f"  {stage}: {seconds:.2f} s, {seconds / before:.1f} times as long as for a tenth")
    print(f"Test RMSE {whole['run'].json['metrics']['test_rmse']:.4f}, where the noise is 1")


if __name__ == "__main__":
    main()

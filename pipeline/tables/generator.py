"""Noisy data with a known truth.

It is made a block of rows at a time, and is the same whatever the size of the blocks.
"""

import hashlib
import json
import math
import shutil
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from pipeline.errors import PipelineError, require_format
from pipeline.settings import Generator, option, parse
from pipeline.tables.limits import require_memory
from pipeline.tables.reading.batches import map_ahead, threads

TARGET = "y"
MANIFEST = "generated.json"
FORMAT = 2
FRIEDMAN_FEATURES = 5
FRESH_ROWS = 2000
FIRST_DAY = np.datetime64("2024-01-01")
CELLS_AT_ONCE = 1 << 17
BYTES_PER_NUMBER = 19  # in a CSV file
SMALLER = "Lower --rows or --features."

Random = np.random.Generator


@dataclass(frozen=True)
class Generated:
    """The truth is a table of its own, never a column, so that it cannot become an input."""

    data: pd.DataFrame
    truth: pd.DataFrame  # the same inputs, with exact labels
    reference: pd.DataFrame  # other inputs, with labels that have no bias


def generate(generator: Generator) -> Generated:
    cells = (generator.rows + generator.reference_rows) * (len(input_names(generator)) + 4)
    require_memory(24 * cells, "generating these rows", SMALLER)
    blocks, labels = zip(*noisy_blocks(generator), strict=True)
    truth = pd.concat(blocks, ignore_index=True)
    reference = pd.concat(_reference_blocks(generator), ignore_index=True)
    return Generated(truth.assign(**{TARGET: np.concatenate(labels)}), truth, reference)


def noisy_blocks(generator: Generator) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    """Rows with exact labels, and their noisy labels."""
    for bias, column in (("site_bias", "sites"), ("drift", "days")):
        if getattr(generator, bias) and getattr(generator, column) < 2:
            raise PipelineError(f"{option(bias)} needs {option(column)} of 2 or more. Add that.")
    inputs, noise, _ = np.random.default_rng(generator.seed).spawn(3)
    blocks, root3 = _blocks(generator, generator.rows), math.sqrt(3)
    standard = {  # each with a deviation of 1
        "normal": lambda rng, rows: rng.standard_normal(rows),
        "uniform": lambda rng, rows: rng.uniform(-root3, root3, rows),
        "heavy": lambda rng, rows: rng.standard_t(3, rows) / root3,
    }[generator.noise]
    by_site = site_biases(generator)
    for (unit, truth), drawn, chance in zip(
        _exact_blocks(generator, generator.sampling, blocks, inputs),
        _drawn(standard, blocks, noise),
        _drawn(Random.random, blocks, noise),
        strict=True,
    ):
        deviation = generator.noise_scale * (1 + generator.noise_growth * unit[:, 0])
        outliers = generator.outlier_size * (chance < generator.outliers)
        errors = generator.noise_mean + deviation * drawn + outliers
        labels = (_misread(generator, truth, by_site) + errors).to_numpy()
        if not np.isfinite(labels).all():
            raise PipelineError("the labels overflow. Lower --coefficients or --feature-scales.")
        yield truth, labels


def _reference_blocks(generator: Generator) -> Iterator[pd.DataFrame]:
    *_, rng = np.random.default_rng(generator.seed).spawn(3)
    blocks = _blocks(generator, generator.reference_rows)
    for _, trusted in _exact_blocks(generator, "spread", blocks, rng):
        trusted[TARGET] += generator.reference_noise * rng.standard_normal(len(trusted))
        yield trusted


def fresh_truth(generator: Generator) -> pd.DataFrame:
    """Exact rows that are in none of the generated tables."""
    rng = np.random.default_rng([generator.seed, FRESH_ROWS])
    return next(_exact_blocks(generator, "random", [range(FRESH_ROWS)], rng))[1]


def site_biases(generator: Generator) -> dict[str, float]:
    """By name. They have a mean of 0, and the deviation that was asked for."""
    drawn = np.random.default_rng([generator.seed, generator.sites]).normal(size=generator.sites)
    if generator.sites > 1:
        drawn = (drawn - drawn.mean()) / drawn.std()
    return {f"site {n}": generator.site_bias * each for n, each in enumerate(drawn.tolist(), 1)}


def input_names(generator: Generator) -> list[str]:
    count = generator.features or max(
        len(generator.feature_scales),
        FRIEDMAN_FEATURES if generator.function == "friedman" else 1,
        len(generator.coefficients) if generator.function in ("linear", "sine") else 1,
    )
    return ["x"] if count == 1 else [f"x{number}" for number in range(count)]


@np.errstate(over="ignore", invalid="ignore")
def true_values(generator: Generator, x: np.ndarray) -> np.ndarray:
    unit = x / _per_feature(generator, "feature_scales")
    intercept = generator.intercept
    if generator.function == "friedman":
        if x.shape[1] < FRIEDMAN_FEATURES:
            raise PipelineError(f"friedman needs --features of at least 5, not {x.shape[1]}.")
        a, b, c, d, e = unit.T[:FRIEDMAN_FEATURES]
        return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + (intercept or 0)
    if generator.function == "polynomial":
        values = np.polynomial.polynomial.polyval(x, (0, *generator.coefficients)).sum(1)
    else:
        terms = np.sin(2 * np.pi * unit) if generator.function == "sine" else x
        values = terms @ _per_feature(generator, "coefficients")
    return values + (1 if intercept is None else intercept)


def _per_feature(generator: Generator, name: str) -> np.ndarray:
    values, count = getattr(generator, name), len(input_names(generator))
    if len(values) not in (1, count):
        raise PipelineError(
            f"{option(name)} has {len(values)} values for {count} features. "
            "Give one for all, or one each."
        )
    return np.broadcast_to(values, count)


def _blocks(generator: Generator, rows: int) -> list[range]:
    """At least one. BLAS takes a few rows at a time, and rounds a remainder in another way."""
    step = 64 * max(CELLS_AT_ONCE // (64 * len(input_names(generator))), 16)
    return [range(start, min(start + step, rows)) for start in range(0, rows or 1, step)]


def _drawn(
    draw: Callable[[Random, int], np.ndarray], blocks: list[range], rng: Random
) -> Iterator[np.ndarray]:
    """The blocks of one draw for all rows. At once, `rng` moves on to where that would leave it."""
    own = deepcopy(rng)
    for rows in blocks:
        draw(rng, len(rows))
    return (draw(own, len(rows)) for rows in blocks)


def _unit_inputs(
    sampling: str, blocks: list[range], count: int, rng: Random
) -> Iterator[np.ndarray]:
    """(row, feature), from 0 to 1. Features are shuffled apart, or they would be copies."""
    if sampling == "random":
        return _drawn(lambda rng, rows: rng.random((rows, count)), blocks, rng)
    total = blocks[-1].stop
    require_memory(total * (16 + 4 * count), "generating these rows", SMALLER)
    places = np.arange(total, dtype=np.int32)
    if sampling == "grid":
        steps = np.linspace(0, 1, total)
    else:  # one in each of so many equal parts, so that a few rows still span the range
        steps = (places + rng.random(total)) / max(total, 1)
    orders = [places, *(rng.permutation(places) for _ in range(count - 1))]
    return (
        np.column_stack([steps[order[rows.start : rows.stop]] for order in orders])
        for rows in blocks
    )


def _exact_blocks(
    generator: Generator, sampling: str, blocks: list[range], rng: Random
) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
    """Unit inputs, and their rows with exact labels, on which site and date have no effect."""
    names, sites = input_names(generator), np.array(list(site_biases(generator)), object)
    units = _unit_inputs(sampling, blocks, len(names), rng)
    if generator.sites:
        order = np.arange(blocks[-1].stop, dtype=np.int32)
        rng.shuffle(order)
    if generator.days:
        days = _drawn(lambda rng, rows: rng.integers(generator.days, size=rows), blocks, rng)
    for rows, unit in zip(blocks, units, strict=True):
        x = unit * _per_feature(generator, "feature_scales")
        frame = pd.DataFrame(x, columns=names)
        if generator.sites:
            frame["site"] = sites[order[rows.start : rows.stop] % generator.sites]
        if generator.days:
            frame["date"] = FIRST_DAY + next(days)
        yield unit, frame.assign(**{TARGET: true_values(generator, x)})


def _misread(generator: Generator, truth: pd.DataFrame, by_site: dict[str, float]) -> pd.Series:
    """The labels with each bias but the constant one, which is the mean of the noise."""
    labels = generator.gain * truth[TARGET]
    if generator.site_bias:
        labels += truth["site"].map(by_site)
    if generator.drift:
        labels += generator.drift * (truth["date"] - FIRST_DAY).dt.days / (generator.days - 1)
    return labels


def check_folder(generator: Generator, folder: Path) -> None:
    """Only files that were generated, and are unchanged since, may be written over."""
    free = shutil.disk_usage(next(filter(Path.exists, [folder, *folder.absolute().parents]))).free
    for path in filter(Path.exists, (folder / f"{part.name}.csv" for part in fields(Generated))):
        if _file_digest(path) not in _manifest(path).get("files", ()):
            raise PipelineError(
                f"{path} is not as generate wrote it. Move it, or give a new folder."
            )
        free += path.stat().st_size
    rows = 2 * generator.rows + generator.reference_rows
    if (needed := BYTES_PER_NUMBER * rows * (len(input_names(generator)) + 1)) > free:
        raise PipelineError(
            f"these rows need about {needed / 1e9:,.1f} GB of disk, and {free / 1e9:,.1f} GB is "
            f"free. {SMALLER}"
        )


def write_generated(generator: Generator, folder: Path) -> list[Path]:
    """Write the tables, and a manifest by which a later run knows their truth."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {
        "data": (truth.assign(**{TARGET: labels}) for truth, labels in noisy_blocks(generator)),
        "truth": (truth for truth, _ in noisy_blocks(generator)),
        "reference": _reference_blocks(generator),
    }
    for name in tables:
        (folder / f"{name}.csv").unlink(missing_ok=True)
    if not generator.reference_rows:
        del tables["reference"]
    files = [folder / f"{name}.csv" for name in tables]
    for path, blocks in zip(files, tables.values(), strict=True):
        with path.open("wb") as file:
            file.writelines(map_ahead(_lines, enumerate(blocks), threads()))
    manifest: dict[str, Any] = {"format": FORMAT, "generator": asdict(generator)}
    manifest["files"] = list(map_ahead(_file_digest, files, threads()))
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    return files


def _lines(numbered: tuple[int, pd.DataFrame]) -> pa.Buffer:
    at, frame = numbered
    sink = pa.BufferOutputStream()
    if at == 0:
        sink.write(",".join(frame.columns).encode() + b"\n")
    dated = frame.astype({"date": "date32[pyarrow]"}) if "date" in frame else frame
    table = pa.Table.from_pandas(dated, nthreads=1)
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return sink.getvalue()


def truth_of(data: object, target: str) -> Generator | None:
    """What made the labels of a table that was read from `data`, if they are generated."""
    if target != TARGET:
        return None
    if isinstance(data, Path):
        return generator_of(data)
    return data if isinstance(data, Generator) else None


def generator_of(path: Path) -> Generator | None:
    """What made the file, provided that it is still as it was written."""
    manifest = _manifest(path)
    if not (manifest and path.is_file() and _file_digest(path) in manifest["files"]):
        return None
    require_format(manifest["format"], FORMAT, MANIFEST)
    return Generator(**parse(Generator, manifest["generator"]))


def _manifest(beside: Path) -> dict[str, Any]:
    """Empty where there is none, or it is some other program's."""
    try:
        stored = json.loads(beside.with_name(MANIFEST).read_bytes())
        return {key: stored[key] for key in ("format", "generator", "files")}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

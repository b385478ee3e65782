"""Noisy data with a known truth."""

import hashlib
import json
import math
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

TARGET = "y"
MANIFEST = "generated.json"
FORMAT = 2
FRIEDMAN_FEATURES = 5
FRESH_ROWS = 2000
FIRST_DAY = np.datetime64("2024-01-01")


@dataclass(frozen=True)
class Generated:
    """The truth is a table of its own, never a column, so that it cannot become an input."""

    data: pd.DataFrame
    truth: pd.DataFrame  # the same inputs, with exact labels
    reference: pd.DataFrame  # other inputs, with labels that have no bias


def generate(generator: Generator) -> Generated:
    count = len(input_names(generator))
    for bias, column in (("site_bias", "sites"), ("drift", "days")):
        if getattr(generator, bias) and getattr(generator, column) < 2:
            raise PipelineError(f"{option(bias)} needs {option(column)} of 2 or more. Add that.")
    require_memory(
        24 * (generator.rows + generator.reference_rows) * (count + 4),
        "generating these rows",
        "Lower --rows or --features.",
    )
    inputs, noise, reference = np.random.default_rng(generator.seed).spawn(3)
    unit = _unit_inputs(generator.sampling, generator.rows, count, inputs)
    truth = _labelled(generator, unit, inputs)
    labels = _misread(generator, truth) + _noise(generator, unit[:, 0], noise)
    if not np.isfinite(labels).all():
        raise PipelineError("the labels overflow. Lower --coefficients or --feature-scales.")
    unit = _unit_inputs("spread", generator.reference_rows, count, reference)
    trusted = _labelled(generator, unit, reference)
    trusted[TARGET] += generator.reference_noise * reference.standard_normal(len(trusted))
    return Generated(truth.assign(**{TARGET: labels}), truth, trusted)


def fresh_truth(generator: Generator) -> pd.DataFrame:
    """Exact rows that are in none of the generated tables."""
    rng = np.random.default_rng([generator.seed, FRESH_ROWS])
    return _labelled(generator, rng.random((FRESH_ROWS, len(input_names(generator)))), rng)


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


def _unit_inputs(sampling: str, rows: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(row, feature), from 0 to 1. Features are shuffled apart, or they would be copies."""
    if sampling == "random":
        return rng.random((rows, count))
    if sampling == "grid":
        steps = np.linspace(0, 1, rows)
    else:  # one in each of `rows` equal parts, so that a few rows still span the range
        steps = (np.arange(rows) + rng.random(rows)) / max(rows, 1)
    return np.column_stack([steps, *(rng.permutation(steps) for _ in range(count - 1))])


def _labelled(generator: Generator, unit: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """With exact labels, on which the site and the date have no effect."""
    x = unit * _per_feature(generator, "feature_scales")
    frame = pd.DataFrame(x, columns=input_names(generator))
    if generator.sites:
        frame["site"] = np.array(list(site_biases(generator)), object)[
            rng.permutation(len(x)) % generator.sites
        ]
    if generator.days:
        frame["date"] = FIRST_DAY + rng.integers(generator.days, size=len(x))
    return frame.assign(**{TARGET: true_values(generator, x)})


def _misread(generator: Generator, truth: pd.DataFrame) -> pd.Series:
    """The labels with each bias but the constant one, which is the mean of the noise."""
    labels = generator.gain * truth[TARGET]
    if generator.site_bias:
        labels += truth["site"].map(site_biases(generator))
    if generator.drift:
        labels += generator.drift * (truth["date"] - FIRST_DAY).dt.days / (generator.days - 1)
    return labels


def _noise(generator: Generator, along: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows, root3 = len(along), math.sqrt(3)
    standard = {  # each with a deviation of 1
        "normal": lambda: rng.standard_normal(rows),
        "uniform": lambda: rng.uniform(-root3, root3, rows),
        "heavy": lambda: rng.standard_t(3, rows) / root3,
    }[generator.noise]()
    deviation = generator.noise_scale * (1 + generator.noise_growth * along)
    outliers = generator.outlier_size * (rng.random(rows) < generator.outliers)
    return generator.noise_mean + deviation * standard + outliers


def check_folder(folder: Path) -> None:
    """Only files that were generated, and are unchanged since, may be written over."""
    for path in (folder / f"{part.name}.csv" for part in fields(Generated)):
        if path.exists() and _file_digest(path) not in _manifest(path).get("files", ()):
            raise PipelineError(
                f"{path} is not as generate wrote it. Move it, or give a new folder."
            )


def write_generated(generator: Generator, generated: Generated, folder: Path) -> list[Path]:
    """Write the tables, and a manifest by which a later run knows their truth."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {name: frame for name, frame in vars(generated).items() if len(frame)}
    for name in vars(generated):
        (folder / f"{name}.csv").unlink(missing_ok=True)
    for name, frame in tables.items():
        with (folder / f"{name}.csv").open("wb") as file:
            file.write(",".join(frame.columns).encode() + b"\n")
            table = pa.table(frame.astype({"date": "date32[pyarrow]"}) if generator.days else frame)
            csv.write_csv(table, file, csv.WriteOptions(include_header=False))
    files = [folder / f"{name}.csv" for name in tables]
    manifest: dict[str, Any] = {"format": FORMAT, "generator": asdict(generator)}
    manifest["files"] = [_file_digest(path) for path in files]
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    return files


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

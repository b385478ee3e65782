"""The record of the rows that anything in a model was fitted on."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from pipeline.errors import PipelineError, require_format
from pipeline.serving.encoding import Plan
from pipeline.tables.identity import are_replicates, distinct, hash_rows, number_repeats
from pipeline.tables.table import Table

FORMAT = 1
SHUFFLED_ROWS = 5000
COARSE = 0.01  # share of made-up rows that equal a real one
Purpose = Literal["trained", "corrected"]


@dataclass(frozen=True)
class Rows:
    """Rows known by their inputs and target, so that another file with other extras matches."""

    purpose: Purpose
    columns: list[str]
    replicates: bool
    chance: float  # that a new row equals one of these
    hashes: np.ndarray  # ascending

    def hash(self, table: Table) -> np.ndarray:
        try:
            columns = [table.column(name) for name in self.columns]
        except PipelineError:
            return np.zeros(len(table.frame), dtype=np.uint64)
        hashes = hash_rows(table.frame, columns)
        return number_repeats(hashes) if self.replicates else hashes

    def all_in(self, table: Table) -> bool:
        return bool(_among(self.hashes, distinct(self.hash(table))).all())


@dataclass(frozen=True)
class Seen:
    parts: tuple[Rows, ...] = ()

    def mask(self, table: Table, purpose: Purpose | None = None) -> np.ndarray:
        """Which of the table's rows were seen, for one purpose or for any."""
        found = np.zeros(len(table.frame), dtype=bool)
        for part in self.parts:
            if purpose in (None, part.purpose):
                found |= _among(part.hash(table), part.hashes)
        return found

    def count(self, purpose: Purpose) -> int:
        return sum(len(part.hashes) for part in self.parts if part.purpose == purpose)

    def is_chance(self, table: Table, matches: int) -> bool:
        """Whether a table of new rows would have so many that equal a seen one."""
        part = max(self.parts, key=lambda part: part.chance)
        rows, chance = len(table.frame), part.chance
        deviation = math.sqrt(rows * chance * (1 - chance) * (1 + rows / len(part.hashes)))
        within = matches <= rows * chance + 3 * deviation
        return within and not any(part.all_in(table) for part in self.parts)

    def has_correction_in(self, table: Table) -> bool:
        return any(part.purpose == "corrected" and part.all_in(table) for part in self.parts)

    def trained_on(self, table: Table, plan: Plan, rows: np.ndarray) -> "Seen":
        new = _remember("trained", table, plan, rows)
        others = []
        for part in self.without_correction().parts:
            if (part.columns, part.replicates) == (new.columns, new.replicates):
                new = replace(new, hashes=distinct(np.append(new.hashes, part.hashes)))
            else:
                others.append(part)
        return Seen((*others, new))

    def corrected_on(self, table: Table, plan: Plan, rows: np.ndarray) -> "Seen":
        return Seen((*self.without_correction().parts, _remember("corrected", table, plan, rows)))

    def without_correction(self) -> "Seen":
        """A new correction replaces the old, whose rows then count for nothing."""
        return Seen(tuple(part for part in self.parts if part.purpose == "trained"))

    def save(self, path: Path) -> None:
        parts = [[part.purpose, part.columns, part.replicates, part.chance] for part in self.parts]
        header = json.dumps({"format": FORMAT, "parts": parts})
        np.savez(path, *(part.hashes for part in self.parts), header=header)


def load_seen(path: Path) -> Seen:
    with np.load(path) as stored:
        header = json.loads(str(stored["header"]))
        require_format(header["format"], FORMAT, "the record of seen rows")
        return Seen(
            tuple(
                Rows(purpose, columns, replicates, chance, stored[f"arr_{number}"])
                for number, (purpose, columns, replicates, chance) in enumerate(header["parts"])
            )
        )


def _remember(purpose: Purpose, table: Table, plan: Plan, rows: np.ndarray) -> Rows:
    columns = sorted([table.target, *(column["name"] for column in plan["columns"])])
    hashes = hash_rows(table.frame, columns)
    known = distinct(hashes)
    replicates = are_replicates(hashes)
    chance = 0.0
    if purpose == "trained" and _is_coarse(table, columns, known):
        # Good and Turing: a new row is as likely to be known as an old one is to have a twin.
        chance = pd.Series(hashes).duplicated(keep=False).mean() * len(rows) / len(hashes)
    if replicates:
        hashes = number_repeats(hashes)
    return Rows(purpose, columns, replicates, float(chance), distinct(hashes[rows]))


def _is_coarse(table: Table, columns: list[str], known: np.ndarray) -> bool:
    """Whether rows recur by chance, rather than as copies: then cells drawn at random do too."""
    rng, frame = np.random.default_rng(0), table.frame
    made_up = {
        name: frame[name].array.take(rng.integers(len(frame), size=SHUFFLED_ROWS))
        for name in columns
    }
    return _among(hash_rows(pd.DataFrame(made_up), columns), known).mean() > COARSE


def _among(hashes: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return ascending[np.searchsorted(ascending, hashes).clip(max=len(ascending) - 1)] == hashes

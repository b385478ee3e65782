"""The record of the rows that anything in a model was fitted on."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.data.identity import are_replicates, distinct, hash_rows, number_repeats
from pipeline.data.table import Table
from pipeline.encoding import Plan
from pipeline.errors import PipelineError, require_format

FORMAT = 1
Purpose = Literal["trained", "corrected"]


@dataclass(frozen=True)
class Rows:
    """Rows known by their inputs and target, so that another file with other extras matches."""

    purpose: Purpose
    columns: list[str]
    replicates: bool
    hashes: np.ndarray  # ascending

    def find(self, table: Table) -> np.ndarray:
        try:
            columns = [table.column(name) for name in self.columns]
        except PipelineError:
            return np.zeros(len(table.frame), dtype=bool)
        hashes = hash_rows(table.frame, columns)
        if self.replicates:
            hashes = number_repeats(hashes)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return self.hashes[places] == hashes


@dataclass(frozen=True)
class Seen:
    parts: tuple[Rows, ...] = ()

    def mask(self, table: Table, purpose: Purpose | None = None) -> np.ndarray:
        """Which of the table's rows were seen, for one purpose or for any."""
        found = np.zeros(len(table.frame), dtype=bool)
        for part in self.parts:
            if purpose in (None, part.purpose):
                found |= part.find(table)
        return found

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
        parts = [[part.purpose, part.columns, part.replicates] for part in self.parts]
        header = json.dumps({"format": FORMAT, "parts": parts})
        np.savez(path, *(part.hashes for part in self.parts), header=header)


def load_seen(path: Path) -> Seen:
    with np.load(path) as stored:
        header = json.loads(str(stored["header"]))
        require_format(header["format"], FORMAT, "the record of seen rows")
        return Seen(
            tuple(
                Rows(purpose, columns, replicates, stored[f"arr_{number}"])
                for number, (purpose, columns, replicates) in enumerate(header["parts"])
            )
        )


def _remember(purpose: Purpose, table: Table, plan: Plan, rows: np.ndarray) -> Rows:
    columns = sorted([table.target, *(column["name"] for column in plan["columns"])])
    hashes = hash_rows(table.frame, columns)
    replicates = are_replicates(hashes)
    if replicates:
        hashes = number_repeats(hashes)
    return Rows(purpose, columns, replicates, distinct(hashes[rows]))

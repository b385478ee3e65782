"""The record of the rows that anything in a model was fitted on."""

import itertools
import json
import math
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from pipeline.errors import require_format
from pipeline.serving.encoding import Plan, column_names
from pipeline.tables.copies import find_copies
from pipeline.tables.format_1 import among_but_for_a_number, among_repeats, with_copies
from pipeline.tables.identity import among, distinct, hash_rows, number_repeats
from pipeline.tables.keys import Block
from pipeline.tables.likeness import Likeness, recognise, remember
from pipeline.tables.names import find_names
from pipeline.tables.table import Table

FORMAT = 2
Purpose = Literal["trained", "corrected"]


@dataclass(frozen=True)
class Rows:
    """Rows known by their inputs and target, so that another file with other extras matches."""

    purpose: Purpose
    columns: list[str]
    replicates: bool  # then equal rows are told apart by their order
    chance: float  # that a new row equals one of these
    hashes: np.ndarray  # ascending
    likenesses: tuple[Likeness, ...] | None = None  # format 1 has none

    def mask(self, table: Table, relabelled: bool) -> np.ndarray:
        frame = self._own_columns(table)
        found = among(self._hash(frame), self.hashes)
        if self.likenesses is None:
            if self.purpose == "corrected" or self.chance:
                return found
            if self.replicates:
                found |= among_repeats(frame, self.hashes)
            else:
                lost = [name for name in self.columns if name not in frame]
                found |= among_but_for_a_number(frame, self.hashes, lost, table.target, relabelled)
            return with_copies(frame, table.target, found)
        rest = frame[~found] if found.any() else frame
        if len(rest):
            found[~found] = recognise(self.likenesses, rest, table.target, relabelled)
        return found

    def all_in(self, table: Table) -> bool:
        return bool(among(self.hashes, distinct(self._hash(self._own_columns(table)))).all())

    def _own_columns(self, table: Table) -> pd.DataFrame:
        """Those that the table has, under the names that they had."""
        found = find_names(self.columns, list(table.frame.columns), table.name)
        return table.frame[list(found.values())].set_axis(list(found), axis="columns")

    def _hash(self, frame: pd.DataFrame) -> np.ndarray:
        hashes = hash_rows(frame, frame.columns)
        return number_repeats(hashes) if self.replicates else hashes


@dataclass(frozen=True)
class Seen:
    parts: tuple[Rows, ...] = ()

    def mask(
        self, table: Table, purpose: Purpose | None = None, relabelled: bool = False
    ) -> np.ndarray:
        """Which of the table's rows were seen, or their copies, for one purpose or for any.

        Seen inputs with a clearly different label are a new measurement, as in an audit of the
        labels. With `relabelled`, they count as seen too.
        """
        found = np.zeros(len(table.frame), dtype=bool)
        for part in self.parts:
            if purpose in (None, part.purpose):
                found |= part.mask(table, relabelled)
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
        earlier = self.without_correction().parts
        return Seen((*(part for part in earlier if not among(part.hashes, new.hashes).all()), new))

    def corrected_on(self, table: Table, plan: Plan) -> "Seen":
        rows = np.arange(len(table.frame))
        return Seen((*self.without_correction().parts, _remember("corrected", table, plan, rows)))

    def without_correction(self) -> "Seen":
        """A new correction replaces the old, whose rows then count for nothing."""
        return Seen(tuple(part for part in self.parts if part.purpose == "trained"))

    def save(self, path: Path) -> None:
        """Keys share their blocks, so the header lists each block once."""
        keys = [each for part in self.parts for each in part.likenesses or ()]
        blocks = list(dict.fromkeys(block for each in keys for block in each.key))
        header = {
            "format": FORMAT,
            "parts": [[p.purpose, p.columns, p.replicates, p.chance] for p in self.parts],
            "blocks": [astuple(block) for block in blocks],
            "keys": [
                part.likenesses
                and [[list(map(blocks.index, each.key)), each.chance] for each in part.likenesses]
                for part in self.parts
            ],
        }
        arrays: dict[str, Any] = {f"key_{number}": each.hashes for number, each in enumerate(keys)}
        np.savez(path, *(part.hashes for part in self.parts), header=json.dumps(header), **arrays)


def load_seen(path: Path) -> Seen:
    with np.load(path) as stored:
        header = json.loads(str(stored["header"]))
        require_format(header["format"], FORMAT, "the record of seen rows")
        blocks = [Block(tuple(names), tuple(w), at) for names, w, at in header.get("blocks", [])]
        arrays = (stored[f"key_{number}"] for number in itertools.count())
        parts = []
        for number, (purpose, columns, replicates, chance) in enumerate(header["parts"]):
            likenesses = None
            if "keys" in header and (keys := header["keys"][number]) is not None:
                likenesses = tuple(
                    Likeness(tuple(blocks[at] for at in key), share, next(arrays))
                    for key, share in keys
                )
            hashes = stored[f"arr_{number}"]
            parts.append(Rows(purpose, columns, replicates, chance, hashes, likenesses))
        return Seen(tuple(parts))


def _remember(purpose: Purpose, table: Table, plan: Plan, rows: np.ndarray) -> Rows:
    frame, inputs = table.frame, sorted(column_names(plan))
    columns = sorted([table.target, *inputs])
    hashes = hash_rows(frame, columns)
    copies = find_copies(frame, inputs, table.target, hashes)
    different = np.arange(len(frame))
    if copies.rows:
        different = np.unique(copies.units, return_index=True)[1]
    likenesses = remember(frame, inputs, table.target, rows, different)
    chance = 0.0
    if purpose == "trained" and copies.replicates:
        # Good and Turing: a new row is as likely to be known as an old one is to have a twin.
        chance = pd.Series(hashes[different]).duplicated(keep=False).mean() * len(rows) / len(frame)
    if copies.replicates:
        hashes = number_repeats(hashes)
    known = distinct(hashes[rows])
    return Rows(purpose, columns, copies.replicates > 0, float(chance), known, likenesses)

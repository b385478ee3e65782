"""Collects a column batch by batch, keeping text only where its meaning is still open."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pipeline.data.cells import Plain, as_text, plain_dates, plain_numbers, typed_dates

Pieces = list[tuple[int, pa.Array]]  # runs of text, each with its first row


@dataclass
class Gathered:
    """`type` is that of the plain cells. Set it to "text" beforehand to interpret nothing."""

    type: str | None = None
    shown: set[str] = field(default_factory=set)
    texts: Pieces = field(default_factory=list)
    dotted: Pieces = field(default_factory=list)  # plain, unless the decimal mark is a comma
    # Grows in place, where joining a list of arrays would hold the table twice.
    _buffer: bytearray = field(default_factory=bytearray)

    @property
    def values(self) -> np.ndarray:
        """One float64 a row: NaN for gaps, and for the rows in `texts`."""
        return np.frombuffer(self._buffer)

    def add(self, cells: pa.Array) -> None:
        start = len(self._buffer) // 8
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        plain = self._typed(cells)
        if plain is None:
            cells = as_text(cells)
            plain = self._spelt(cells)
        if plain is None:
            self.texts.append((start, cells))
            plain = Plain(np.full(len(cells), np.nan))
        if plain.shown:
            self.shown.add(plain.shown)
        if plain.dotted:
            self.dotted.append((start, cells))
        self._buffer += plain.values.data

    def _typed(self, cells: pa.Array) -> Plain | None:
        kind = cells.type
        if cells.null_count == len(cells):
            return Plain(np.full(len(cells), np.nan))
        if pa.types.is_duration(kind) and self._becomes("number"):
            return Plain(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
        if (pa.types.is_integer(kind) or pa.types.is_floating(kind)) and self._becomes("number"):
            return Plain(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        if (pa.types.is_timestamp(kind) or pa.types.is_date(kind)) and self._becomes("date"):
            return Plain(typed_dates(cells))
        return None

    def _spelt(self, cells: pa.Array) -> Plain | None:
        for kind, read in (("number", plain_numbers), ("date", plain_dates)):
            if self.type in (None, kind) and (plain := read(cells)):
                if self.type is None and not np.isnan(plain.values).all():
                    self.type = kind
                return plain
        return None

    def _becomes(self, kind: str) -> bool:
        self.type = self.type or kind
        return self.type == kind


@dataclass(frozen=True)
class Distinct:
    """Runs of text, with each spelling once."""

    cells: pa.Array
    rows: np.ndarray  # of the cells that are not empty
    codes: np.ndarray  # for each of those rows, its place in `cells`

    @classmethod
    def of(cls, pieces: Pieces) -> "Distinct":
        pieces = sorted(pieces, key=lambda piece: piece[0])
        whole = pa.chunked_array([cells for _, cells in pieces], pa.string())
        encoded = whole.dictionary_encode().combine_chunks()
        rows = [np.arange(start, start + len(cells), dtype=np.int32) for start, cells in pieces]
        filled = encoded.is_valid().to_numpy(zero_copy_only=False)
        return cls(
            encoded.dictionary,
            np.concatenate([np.empty(0, np.int32), *rows])[filled],
            encoded.indices.drop_null().to_numpy(),
        )

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.cells))

    def first_row(self, place: int) -> int:
        return int(self.rows[np.argmax(self.codes == place)])

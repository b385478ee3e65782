"""A table, as read."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pipeline.serving.quantities import Reading, microseconds
from pipeline.tables.names import bare, require_names

_UNNAMED = re.compile(r"(unnamed:\d+(\.\d+)?|indexlevel\d+|\.\.\.\d+)?")
_INDEX = re.compile(r"#|id|idx|index|level0|n[or]\.?|obs|(row|line|record)(id|no|nr|num|number)?")


@dataclass(frozen=True)
class Table:
    """The rows that have a target. Numbers are float64, dates datetime64, and text is folded."""

    name: str
    frame: pd.DataFrame
    rows_read: int
    rows_without_target: int
    target: str
    readings: dict[str, Reading]  # how each column was spelt
    notes: dict[str, str] = field(default_factory=dict)  # by column: what a user should check
    empty: tuple[str, ...] = ()  # columns with no values, which the frame lacks
    encoding: str | None = None  # of a text file that is not UTF-8
    categorical: frozenset[str] = frozenset()  # the columns whose type in the source is a category
    weight: str | None = None  # the column of row weights
    weightless: int = 0  # rows of weight 0, which the frame lacks
    wild: int = 0  # rows that --wild-labels drop has left out

    @property
    def labels(self) -> np.ndarray:
        return self.frame[self.target].to_numpy()

    @property
    def weights(self) -> np.ndarray:
        """(row,). Without a column of weights, ones that take no memory."""
        if self.weight is None:
            return np.broadcast_to(1.0, len(self.frame))
        return self.frame[self.weight].to_numpy()

    def times(self, typed: str) -> np.ndarray:
        """A column of numbers or dates, as numbers: dates are microseconds since 1970."""
        cells = self.frame[self.column(typed)].to_numpy()
        return microseconds(cells) if cells.dtype.kind == "M" else cells

    def column(self, typed: str) -> str:
        """The column that a user means, whatever its case and spaces."""
        return require_names([typed], list(self.frame.columns), self.name)[typed]


def is_unnamed(name: str) -> bool:
    """Whether a name is blank, or what pandas, Arrow or R makes of a blank."""
    return bool(_UNNAMED.fullmatch(bare(name)))


def is_index_name(name: str) -> bool:
    return is_unnamed(name) or bool(_INDEX.fullmatch(bare(name)))

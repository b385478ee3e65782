"""The rows of a table that can judge or correct a model: those that it was not fitted on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.errors import PipelineError
from pipeline.tables.identity import hash_rows
from pipeline.tables.seen import Seen
from pipeline.tables.table import Table


@dataclass(frozen=True)
class UnseenRows:
    whole: Table  # as it was read
    table: Table  # without the rows that were seen
    has_record: bool = True  # of the seen rows; without one, all are kept
    equal_by_chance: int = 0  # rows that are kept although each equals a seen one

    @property
    def left_out(self) -> int:
        return len(self.whole.frame) - len(self.table.frame)

    @property
    def labels(self) -> np.ndarray:
        return self.table.labels

    @cached_property
    def hashes(self) -> np.ndarray:
        return hash_rows(self.table.frame, self.table.frame.columns)


def unseen_rows(table: Table, seen: Seen | None, relabelled: bool = False) -> UnseenRows:
    """With `relabelled`, seen inputs with other labels are left out too, unless all are such."""
    if seen is None:
        return UnseenRows(table, table, has_record=False)
    mask = seen.mask(table, relabelled=relabelled)
    if relabelled and mask.all():
        mask = seen.mask(table)
    if mask.any() and seen.is_chance(table, int(mask.sum())):
        return UnseenRows(table, table, equal_by_chance=int(mask.sum()))
    if mask.all():
        raise PipelineError(
            f"the model was fitted on all {len(mask):,} rows of {table.name}. Give rows that it "
            "has not seen."
        )
    return UnseenRows(table, replace(table, frame=table.frame[~mask].reset_index(drop=True)))

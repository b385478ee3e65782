"""One model to fit, checked and ready: all that can be refused is refused before a run exists."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline import keywords
from pipeline.engine.scalers import Scaler
from pipeline.errors import PipelineError
from pipeline.fitting.kind import Kind
from pipeline.fitting.prepared import Prepared, prepare
from pipeline.fitting.ranges import Values
from pipeline.fitting.recipes import check_size
from pipeline.fitting.resolving import resolve
from pipeline.request import Request
from pipeline.settings import Generator, Settings
from pipeline.tables.seen import Seen
from pipeline.tables.unseen import UnseenRows

SET_THE_RATE = ("target", "effort", "model", "optimizer", "scaler", "scale_target", "reduction")
SET_THE_SIZE = ("width", "batch_size", "model_arg")


@dataclass(frozen=True)
class Handoff:
    """What one stage hands to the next through --from."""

    given: Mapping[str, Any] = field(default_factory=dict)  # the user's settings
    values: Values = field(default_factory=dict)  # the best that a search found
    scaler: dict[str, Any] | None = None  # as `describe_scaler` gives it
    seen: Seen = field(default_factory=Seen)
    runners_up: tuple[Values, ...] = ()  # that the model blends with the best

    @property
    def finalists(self) -> list[Values]:
        return [self.values, *self.runners_up]

    def with_finalists(self, finalists: list[Values]) -> "Handoff":
        return replace(self, values=finalists[0], runners_up=tuple(finalists[1:]))


@dataclass(frozen=True)
class Task:
    prepared: Prepared
    settings: Settings
    kind: Kind
    ranges: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # the user's, to search
    searches: bool = True  # else it takes the values that it was handed
    handoff: Handoff = field(default_factory=Handoff)  # what it was handed and can still use
    reference: UnseenRows | None = None  # trusted rows
    request: Request = field(default_factory=Request)  # that it was made from
    truth: Generator | None = None  # of generated data
    is_generated: bool = False  # for this run, rather than read from a file
    scaler_refitted: bool = False  # since the one that it was handed is for other inputs
    values_outdated_by: str | None = None  # a setting that has changed since the handed search

    @cached_property
    def through_last_row(self) -> Prepared | None:
        """Under --time, the table to train the shipped model on: the test rows are the latest.

        It is validated on the same block as before, so that it follows the recipe that was scored.
        """
        split = self.prepared.split
        if not (self.settings.time and len(split.test)):
            return None
        every_row = replace(self.settings, test_fraction=0.0, wild_labels="keep")
        whole = prepare(self.prepared.table, every_row)
        return replace(whole, split=replace(whole.split, search=split.search, folds=split.folds))

    @property
    def shipped_from(self) -> Prepared:
        return self.through_last_row or self.prepared

    @cached_property
    def seen(self) -> Seen:
        """The rows that the shipped model is trained on, and those of the stages before."""
        if (whole := self.through_last_row) is None:
            return self.handoff.seen
        return self.handoff.seen.trained_on(whole.table, whole.columns.plan, whole.split.rows)

    def ends_of_ranges(self, end: int) -> Values:
        """What sets a network's size: as handed on, or the first (0) or last (-1) of its range."""
        values = self.handoff.values | {name: span[end] for name, span in self.ranges.items()}
        return {name: values[name] for name in values if name.partition(".")[0] in SET_THE_SIZE}

    def check_size(self) -> None:
        """Of the largest network and batch that the search may try."""
        resolved = resolve(self.kind, self.settings, self.prepared, self.ends_of_ranges(-1))
        check_size(self.kind, resolved, self.prepared)

    def continuing(self, handed: Handoff, given: Mapping[str, Any]) -> "Task":
        """With what an earlier stage fitted, as far as it still holds, and the rows seen so far."""
        prepared = self.prepared
        scaler = _read_scaler(handed.scaler, prepared) if handed.scaler else None
        still_open = [
            {name: value for name, value in each.items() if self._is_open(name)}
            for each in handed.finalists
        ]
        values, *runners_up = (
            each for place, each in enumerate(still_open) if each not in still_open[:place]
        )
        changed = self._changed_since(handed, values) if values else None
        handoff = Handoff(
            {**given, "target": prepared.table.target},
            {} if changed else values,
            handed.scaler if scaler else None,
            self._seen_after(handed.seen),
            () if changed else tuple(runners_up),
        )
        return replace(
            self,
            prepared=replace(prepared, scalers={scaler.name: scaler}) if scaler else prepared,
            handoff=handoff,
            scaler_refitted=bool(handed.scaler and not scaler),
            values_outdated_by=changed,
        )

    def _seen_after(self, earlier: Seen) -> Seen:
        table, plan, split = self.prepared.table, self.prepared.columns.plan, self.prepared.split
        own = Seen().trained_on(table, plan, split.rows)
        if not earlier.parts:
            return own
        seen = earlier.trained_on(table, plan, split.rows)
        if leaked := int((seen.mask(table) > own.mask(table))[split.test].sum()):
            raise PipelineError(
                f"the run that --from gives was fitted on {leaked:,} of these test rows. Keep its "
                "--seed, --test-fraction and kind of split, or leave out --from."
            )
        return seen

    def _is_open(self, name: str) -> bool:
        """Whether a value from an earlier search still has a place."""
        setting = name.partition(".")[0]
        if setting in ("frequency_scale", "width", "model_arg") and setting not in self.kind.takes:
            return False
        if setting == "model_arg":
            return name not in keywords.range_names(self.settings.model_arg)
        setting = "hidden" if name == "width" else name
        return getattr(self.settings, setting) == getattr(Settings, setting)

    def _changed_since(self, handed: Handoff, values: Values) -> str | None:
        """A setting on which a good rate depends, and which differs from that of the search."""
        then = resolve(self.kind, Settings(**handed.given), self.prepared, handed.values).values()
        settings = replace(self.settings, target=self.prepared.table.target)
        now = resolve(self.kind, settings, self.prepared, values).values()
        return next((name for name in SET_THE_RATE if then[name] != now[name]), None)


def describe_scaler(scaler: Scaler, prepared: Prepared) -> dict[str, Any]:
    """`(value - centre) / scale`, in raw units."""
    return {
        "name": scaler.name,
        "features": [feature.name for feature in prepared.features],
        "centre": (scaler.shift + prepared.centres).tolist(),
        "scale": scaler.scale.tolist(),
    }


def _read_scaler(stored: dict[str, Any], prepared: Prepared) -> Scaler | None:
    """None if it is for other inputs."""
    if stored["features"] != [feature.name for feature in prepared.features]:
        return None
    shift = np.array(stored["centre"]) - prepared.centres
    return Scaler(stored["name"], shift, np.array(stored["scale"]))

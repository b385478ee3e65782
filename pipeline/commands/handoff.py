"""What one stage hands to the next through --from: settings, scaler, best values and seen rows."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pipeline.commands.record import Record
from pipeline.engine.scalers import Scaler
from pipeline.errors import PipelineError, require_format
from pipeline.fitting.prepared import Prepared
from pipeline.redaction import redact
from pipeline.search.space import Values
from pipeline.settings import Settings, parse
from pipeline.tables.seen import Seen, load_seen
from pipeline.tracking.runs import download
from pipeline.tracking.store import Store

FORMAT = 1
HANDOFF, SEEN = "handoff.json", "seen.npz"
NOT_HANDED_ON = ("name", "study", "device", "ray")  # each command chooses these for itself


@dataclass(frozen=True)
class Handoff:
    given: dict[str, Any] = field(default_factory=dict)
    values: Values = field(default_factory=dict)  # the best that a search found
    scaler: dict[str, Any] | None = None  # as `scale` fitted it, in raw units
    seen: Seen = field(default_factory=Seen)


def write_handoff(record: Record, handoff: Handoff) -> None:
    given = {
        name: value.absolute() if isinstance(value, Path) else value
        for name, value in handoff.given.items()
        if name not in NOT_HANDED_ON and redact(str(value)) == str(value)
    }
    stored = {"format": FORMAT, "settings": given, "best": handoff.values, "scaler": handoff.scaler}
    record.write_json(HANDOFF, stored)
    handoff.seen.save(record.artifacts / SEEN)


def read_handoff(store: Store, uri: str) -> Handoff:
    with TemporaryDirectory() as folder:
        path = download(store, uri, HANDOFF, Path(folder))
        seen = read_seen(store, uri)
        if path is None or seen is None:
            raise PipelineError(
                f"{uri} has nothing to hand on. Give --from a finished run of scale, tune, "
                "train or run; of variants that were not ranked, give one variant's run."
            )
        stored = json.loads(path.read_bytes())
    require_format(stored["format"], FORMAT, uri)
    return Handoff(parse(Settings, stored["settings"]), stored["best"], stored["scaler"], seen)


def read_seen(store: Store, run: str) -> Seen | None:
    with TemporaryDirectory() as folder:
        path = download(store, run, SEEN, Path(folder))
        return load_seen(path) if path else None


def describe_scaler(scaler: Scaler, prepared: Prepared) -> dict[str, Any]:
    """`(value - centre) / scale`, in raw units."""
    return {
        "name": scaler.name,
        "features": [feature.name for feature in prepared.features],
        "centre": (scaler.shift + prepared.centres).tolist(),
        "scale": scaler.scale.tolist(),
    }


def adopt_scaler(stored: dict[str, Any], prepared: Prepared) -> bool:
    """Whether it fits these inputs. If so, it is used in place of a new one of its kind."""
    if stored["features"] != [feature.name for feature in prepared.features]:
        return False
    shift = np.array(stored["centre"]) - prepared.centres
    prepared.scalers[stored["name"]] = Scaler(stored["name"], shift, np.array(stored["scale"]))
    return True

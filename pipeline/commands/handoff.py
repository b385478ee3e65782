"""Stores what a run hands on through --from, and reads it back."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.commands.recording import Recording
from pipeline.commands.stored import SEEN, read_seen
from pipeline.errors import PipelineError, require_format
from pipeline.present.result import plain
from pipeline.redaction import redact
from pipeline.settings import Settings, parse
from pipeline.tables.seen import Seen
from pipeline.task import Handoff
from pipeline.tracking.runs import download
from pipeline.tracking.store import Store

FORMAT = 2
HANDOFF, HANDED_SEEN = "handoff.json", "handoff_seen.npz"
NOT_HANDED_ON = ("name", "study", "device", "ray")  # each command chooses these for itself


def write_handoff(handoff: Handoff, recording: Recording, seen: Seen | None = None) -> None:
    """`seen` is the model's record, which may hold rows that nothing handed on has seen."""
    given = stored_settings(handoff.given)
    stored = {"format": FORMAT, "settings": given, "best": handoff.values, "scaler": handoff.scaler}
    stored["runners_up"] = handoff.runners_up
    (recording.artifacts / HANDOFF).write_text(json.dumps(plain(stored), indent=2))
    (seen or handoff.seen).save(recording.artifacts / SEEN)
    if seen and seen is not handoff.seen:
        handoff.seen.save(recording.artifacts / HANDED_SEEN)


def stored_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Without any that holds a password."""
    return {
        name: value.absolute() if isinstance(value, Path) else value
        for name, value in given.items()
        if name not in NOT_HANDED_ON and redact(str(value)) == str(value)
    }


def read_handoff(store: Store, uri: str) -> Handoff:
    with TemporaryDirectory() as folder:
        path = download(store, uri, HANDOFF, Path(folder))
        seen = read_seen(store, uri, HANDED_SEEN) or read_seen(store, uri)
        if path is None or seen is None:
            raise PipelineError(
                f"{uri} has no settings to take. Give --from a finished run of scale, tune, "
                "train or run; of variants that were not ranked, give one variant's run."
            )
        stored = json.loads(path.read_bytes())
    require_format(stored["format"], FORMAT, uri)
    if stored["format"] == 1:
        stored["settings"]["split_on"], stored["runners_up"] = "all", []
    given = parse(Settings, stored["settings"])
    return Handoff(given, stored["best"], stored["scaler"], seen, tuple(stored["runners_up"]))

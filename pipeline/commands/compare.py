"""compare: a model's history, or runs, ranked among those that were scored on the same rows."""

from contextlib import suppress
from typing import Any

from pipeline.errors import PipelineError
from pipeline.present.findings.ranking import (
    HEADLINE,
    SCORED_ROWS,
    describe_groups,
    describe_history,
    differing_keys,
)
from pipeline.present.result import Result
from pipeline.tracking import registry
from pipeline.tracking.failures import MissingError
from pipeline.tracking.runs import RunRecord, get_run, list_runs
from pipeline.tracking.store import Store, open_store

Entry = tuple[dict[str, Any], RunRecord]  # how to name it, and the run that scored it


def compare(experiment: str | None, name: str | None) -> Result:
    if experiment and name:
        raise PipelineError("compare takes an --experiment or a model's --name. Give one.")
    store = open_store(create=False)
    entries = _versions(store, name) if name else _runs(store, experiment)
    alike: dict[tuple[str, str], list[Entry]] = {}
    for label, run in entries:
        if (metric := run.tags.get(HEADLINE, "")) in run.metrics:
            alike.setdefault((metric, run.tags[SCORED_ROWS]), []).append((label, run))
    groups = [
        {"metric": metric, "scored_rows": rows, "data": group[0][1].params.get("data", "")}
        | {"ranked": _ranked(group, metric)}
        for (metric, rows), group in alike.items()
    ]
    found = describe_history(name, _history(entries), groups) if name else describe_groups(groups)
    return Result(tracking_uri=store.uri) + found


def _runs(store: Store, experiment: str | None) -> list[Entry]:
    return [({"run": run.name, "run_id": run.id}, run) for run in list_runs(store, experiment)]


def _versions(store: Store, name: str) -> list[Entry]:
    entries = []
    for version in reversed(registry.versions(store, name)):
        with suppress(MissingError):
            if version.run_id:
                label = {"version": version.number, "aliases": ",".join(version.aliases)}
                label |= {"gate": _gate(version.tags)}
                entries.append((label, get_run(store, version.run_id)))
    return entries


def _gate(tags: dict[str, str]) -> dict[str, Any]:
    metric = tags.get("gate.metric", "rmse")
    own, champion = (float(tags.get(f"gate.{whose}{metric}", "nan")) for whose in ("", "champion_"))
    promoted = tags.get("gate.promoted", "").lower() == "true"
    return {"promoted": promoted, "score": own, "champion_score": champion}


def _history(entries: list[Entry]) -> list[dict[str, Any]]:
    """Oldest first. Only the gate has scored a version and its champion on the same rows."""
    differing = differing_keys([run.params for _, run in entries if "model" in run.params])
    return [
        label
        | {
            "made": f"{run.start_time:%Y-%m-%d %H:%M}",
            "metric": run.tags.get(HEADLINE),
            "score": run.metrics.get(run.tags.get(HEADLINE, "")),
            "settings": {key: run.params.get(key) for key in differing},
        }
        for label, run in reversed(entries)
    ]


def _ranked(group: list[Entry], metric: str) -> list[dict[str, Any]]:
    differing = differing_keys([run.params for _, run in group])
    return [
        {"rank": rank, **label, metric: run.metrics[metric]}
        | {"settings": {key: run.params.get(key) for key in differing}}
        for rank, (label, run) in enumerate(sorted(group, key=lambda e: e[1].metrics[metric]), 1)
    ]

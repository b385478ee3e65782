"""compare: runs or versions, ranked only among those that were scored on the same rows."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pipeline.commands.record import HEADLINE, SCORED_ROWS
from pipeline.commands.result import Result, Summary
from pipeline.errors import PipelineError
from pipeline.tracking import registry
from pipeline.tracking.failures import MissingError
from pipeline.tracking.runs import RunRecord, get_run, list_runs
from pipeline.tracking.store import Store, open_store

NOT_SETTINGS = ("study", "experiment", "name", "workdir", "config", "from", "storage")
Entry = tuple[dict[str, Any], RunRecord]  # how to name it, and the run that scored it


def compare(experiment: str | None, name: str | None) -> Result:
    if experiment and name:
        raise PipelineError("compare takes an --experiment or a model's --name. Give one.")
    store = open_store(create=False)
    if name:
        entries = _versions(store, name)
    else:
        entries = [
            ({"run": run.name, "run_id": run.id}, run) for run in list_runs(store, experiment)
        ]
    alike: dict[tuple[str, str], list[Entry]] = {}
    unscored = []
    for label, run in entries:
        if (metric := run.tags.get(HEADLINE, "")) in run.metrics:
            alike.setdefault((metric, run.tags[SCORED_ROWS]), []).append((label, run))
        elif name:
            unscored.append(label)
    summary = Summary(f"compare {name or experiment or ''}".strip())
    groups = []
    for (metric, rows), group in alike.items():
        ranked = _ranked(group, metric)
        groups.append({"metric": metric, "scored_rows": rows, "ranked": ranked})
        data = group[0][1].params.get("data", "")
        flat = [
            {key: row[key] for key in row if key != "settings"}
            | {key: _rounded(value) for key, value in row["settings"].items()}
            for row in ranked
        ]
        digest, _, target = rows.partition(" ")
        summary.tables.append(
            (f'"{target}" in {data}: by {metric}, on the rows {digest[:8]}', flat)
        )
    if unscored:
        summary.tables.append(("Without a score", unscored))
    if len(groups) > 1:
        summary.verdict = (
            f"These were scored on {len(groups)} different sets of rows, which are not ranked "
            "together. To put models on the same rows, run `pipeline evaluate` on each, then "
            "`pipeline compare` without --name."
        )
    elif not groups:
        summary.verdict = "No finished run has a score yet. Make one with `pipeline run`."
    return Result(summary, tracking_uri=store.uri, details={"groups": groups})


def _versions(store: Store, name: str) -> list[Entry]:
    entries = []
    for version in reversed(registry.versions(store, name)):
        with suppress(MissingError):
            if version.run_id:
                label = {"version": version.number, "aliases": ",".join(version.aliases)}
                entries.append((label, get_run(store, version.run_id)))
    return entries


def differing_keys(params: list[Mapping[str, Any]]) -> list[str]:
    """The settings that are not the same throughout."""
    return [
        key
        for key in dict.fromkeys(key for own in params for key in own)
        if key not in NOT_SETTINGS
        and not key.startswith("best_")
        and len({own.get(key) for own in params}) > 1
    ]


def _rounded(param: str | None) -> str | None:
    return f"{float(param):.4g}" if param and re.fullmatch(r"\d\.\d+(e-\d+)?", param) else param


def _ranked(group: list[Entry], metric: str) -> list[dict[str, Any]]:
    differing = differing_keys([run.params for _, run in group])
    return [
        {"rank": rank, **label, metric: run.metrics[metric]}
        | {"settings": {key: run.params.get(key) for key in differing}}
        for rank, (label, run) in enumerate(sorted(group, key=lambda e: e[1].metrics[metric]), 1)
    ]

"""Runs side by side, as `compare` lists them."""

import re
from collections.abc import Mapping
from typing import Any

from pipeline.present.result import Listing, Result
from pipeline.text import count

HEADLINE, SCORED_ROWS = "headline", "scored_rows"  # tags: the metric to rank by, and on which rows
NOT_SETTINGS = ("study", "experiment", "name", "workdir", "config", "from", "storage")


def differing_keys(params: list[Mapping[str, Any]]) -> list[str]:
    """The settings that are not the same throughout."""
    return [
        key
        for key in dict.fromkeys(key for own in params for key in own)
        if key not in NOT_SETTINGS
        and not key.startswith("best_")
        and len({own.get(key) for own in params}) > 1
    ]


def describe_groups(groups: list[dict[str, Any]]) -> Result:
    """Each group has runs that were scored on the same rows, best first."""
    listings, verdict = [], ""
    for group in groups:
        digest, _, target = group["scored_rows"].partition(" ")
        caption = f'"{target}" in {group["data"]}: by {group["metric"]}, on the rows {digest[:8]}'
        rows = [
            {key: row[key] for key in row if key != "settings"}
            | {key: _rounded(value) for key, value in row["settings"].items()}
            for row in group["ranked"]
        ]
        listings.append(Listing(caption, rows))
    if len(groups) > 1:
        verdict = (
            f"These were scored on {len(groups)} different sets of rows, which are not ranked "
            "together. To put models on the same rows, run `pipeline evaluate` on each."
        )
    elif not groups:
        verdict = "No finished run has a score yet. Make one with `pipeline run`."
    return Result(verdict=verdict, listings=listings, details={"groups": groups})


def describe_history(
    name: str, history: list[dict[str, Any]], groups: list[dict[str, Any]]
) -> Result:
    """One row a version. They have a rank only where the same rows have scored them all."""
    ranks = {each["version"]: each["rank"] for group in groups for each in group["ranked"]}
    rows = [
        {key: each[key] for key in ("version", "aliases", "made", "metric", "score")}
        | ({"rank": ranks.get(each["version"])} if len(groups) == 1 else {})
        | {
            "at the gate": each["gate"]["score"],
            "champion then": each["gate"]["champion_score"],
            "promoted": each["gate"]["promoted"],
        }
        | {key: _rounded(value) for key, value in each["settings"].items()}
        for each in history
    ]
    verdict = f'"{name}" has {count(len(rows), "version")}.'
    if len(groups) > 1:
        verdict += (
            " Their scores are on different rows. Only the gate has compared each with the "
            "champion of its day, on rows that were new to both."
        )
    details = {"history": history, "groups": groups}
    return Result(verdict=verdict, listings=[Listing("History", rows)], details=details)


def _rounded(param: str | None) -> str | None:
    return f"{float(param):.4g}" if param and re.fullmatch(r"\d\.\d+(e-\d+)?", param) else param

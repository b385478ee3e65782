"""Runs side by side, as `compare` lists them."""

import re
from collections.abc import Mapping
from typing import Any

from pipeline.present.result import Listing, Result
from pipeline.text import count, heading, number

HEADLINE, SCORED_ROWS = "headline", "scored_rows"  # tags: the metric to rank by, and on which rows
NOT_SETTINGS = ("study", "experiment", "name", "workdir", "config", "from", "storage")
FRACTION = re.compile(r"\d+\.\d+(e-\d+)?|\de-\d+")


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
        caption = (
            f'"{target}" in {group["data"]}, ranked by {heading(group["metric"])} '
            f"(set of rows {digest[:8]})"
        )
        rows = [
            {key: row[key] for key in row if key != "settings"}
            | {key: _rounded(value) for key, value in row["settings"].items()}
            for row in group["ranked"]
        ]
        listings.append(Listing(caption, rows))
    if len(groups) > 1:
        verdict = (
            f"These runs were scored on different rows or by different metrics, so they are ranked "
            f"in {len(groups)} separate groups. To compare models across groups, run "
            "`pipeline evaluate` on each, with the same file."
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
            "score when compared": each["gate"]["score"],
            "champion's score then": each["gate"]["champion_score"],
            "promoted": each["gate"]["promoted"],
        }
        | {key: _rounded(value) for key, value in each["settings"].items()}
        for each in history
    ]
    verdict = f'"{name}" has {count(len(rows), "version")}.'
    if len(groups) > 1:
        verdict += (
            " Their own scores come from different rows, so do not compare those. On registering, "
            "each was compared with the champion of that time, on rows that neither had seen."
        )
    details = {"history": history, "groups": groups}
    return Result(verdict=verdict, listings=[Listing("History", rows)], details=details)


def _rounded(param: str | None) -> str | None:
    return number(float(param)) if param and FRACTION.fullmatch(param) else param

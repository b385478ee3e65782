"""Runs side by side: an experiment file's variants, and what `compare` lists."""

import re
from collections.abc import Mapping
from typing import Any

from pipeline.present.result import Listing, Result, VariantRow
from pipeline.present.text import count, listing, number

HEADLINE, SCORED_ROWS = "headline", "scored_rows"  # tags: the metric to rank by, and on which rows
NOT_SETTINGS = ("study", "experiment", "name", "workdir", "config", "from", "storage")
SHOWN = ("val_rmse", "train_rmse", "test_rmse", "truth_rmse", "trusted_rmse")
ROWS = {"val": "validation", "train": "training", "trusted": "trusted-row"}


def differing_keys(params: list[Mapping[str, Any]]) -> list[str]:
    """The settings that are not the same throughout."""
    return [
        key
        for key in dict.fromkeys(key for own in params for key in own)
        if key not in NOT_SETTINGS
        and not key.startswith("best_")
        and len({own.get(key) for own in params}) > 1
    ]


def describe_variants(results: dict[str, Result], metric: str | None, best: str | None) -> Result:
    """A variant that diverged has no model."""
    example = next(each for each in results.values() if each.model)
    differing = differing_keys([each.params for each in results.values()])
    shown = [key for key in SHOWN if any(key in each.metrics for each in results.values())]
    shown += [metric] if metric and metric not in shown else []
    rows, table, details = [], [], []
    for name, result in results.items():
        state = "finished" if result.model else "diverged"
        loss = result.curves["train_loss"][-1][1] if result.model else None
        own = {key: result.params.get(key) for key in differing}
        scores = {key: result.metrics.get(key) for key in shown}
        rows.append(VariantRow(name, own, state, scores[shown[0]], loss, name == best))
        table.append({"variant": name, "state": state, "train_loss": loss, **scores})
        details.append({"name": name, "state": state, **result.to_dict()})
    shared = {
        key: value
        for key, value in example.params.items()
        if all(each.params.get(key, value) == value for each in results.values())
        and key not in (*differing, "study")
    }
    found = Result(
        verdict=f"{count(len(results), 'variant')}, not ranked: no one set of rows judges all.",
        params=shared,
        rows=example.rows,
        variants=rows,
        listings=[Listing("Variants", table)],
        details={"variants": details},
        notes=_merged_notes(results),
    )
    return found + _best_variant(best, results[best], metric) if best and metric else found


def describe_groups(groups: list[dict[str, Any]], unscored: list[dict[str, Any]]) -> Result:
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
            "together. To put models on the same rows, run `pipeline evaluate` on each, then "
            "`pipeline compare` without --name."
        )
    elif not groups:
        verdict = "No finished run has a score yet. Make one with `pipeline run`."
    listings.append(Listing("Without a score", unscored))
    return Result(verdict=verdict, listings=listings, details={"groups": groups})


def _best_variant(name: str, best: Result, metric: str) -> Result:
    rows, measure = metric.split("_")
    error = f"{ROWS[rows]} {measure.upper()} of {number(best.metrics[metric])}"
    return Result(
        verdict=f'The best variant is "{name}", with a {error}.',
        params={"best_variant": name},
        metrics=best.metrics,
        model_uri=best.model_uri,
        model=best.model,
        study=best.study,
        facts={label: best.facts[label] for label in ("Data", "Split", "Model")},
    )


def _merged_notes(results: dict[str, Result]) -> list[str]:
    """Each note once, after the variants that it is about."""
    about: dict[str, list[str]] = {}
    for name, result in results.items():
        for note in result.notes:
            about.setdefault(note, []).append(name)
    return [
        note if len(names) == len(results) else f"{listing(names)}: {note}"
        for note, names in about.items()
    ]


def _rounded(param: str | None) -> str | None:
    return f"{float(param):.4g}" if param and re.fullmatch(r"\d\.\d+(e-\d+)?", param) else param

"""An experiment file's variants, and each one's repeats, side by side."""

import math
from dataclasses import dataclass
from typing import Any

from pipeline.evaluation.repeats import Difference, Spread, spread_of
from pipeline.present.findings.ranking import differing_keys
from pipeline.present.result import Listing, Result, VariantRow
from pipeline.text import count, heading, listing, number

SHOWN = ("val_rmse", "train_rmse", "test_rmse", "truth_rmse", "trusted_rmse")
ROWS = {"val": "validation", "train": "training", "trusted": "trusted-row", "test": "test"}
USE_REPEATS = (
    "Each seed holds back different test rows. To compare variants over several seeds, give one "
    "seed and --repeats (or repeats = 3 in the file)."
)


@dataclass(frozen=True)
class Repeats:
    """One variant's results, one a seed. A repeat that diverged has no model."""

    results: list[Result]

    @property
    def finished(self) -> list[Result]:
        return [each for each in self.results if each.model]

    @property
    def first(self) -> Result:
        """It stands for the variant. The best of the repeats would only be the luckiest."""
        return (self.finished or self.results)[0]

    @property
    def diverged(self) -> int:
        return len(self.results) - len(self.finished)

    @property
    def state(self) -> str:
        if not self.finished:
            return "diverged"
        return f"{self.diverged} of {len(self.results)} diverged" if self.diverged else "finished"

    def spread(self, metric: str) -> Spread | None:
        values = [each.metrics[metric] for each in self.finished if metric in each.metrics]
        return spread_of(values) if values else None

    def mean(self, metric: str) -> float | None:
        return spread.mean if (spread := self.spread(metric)) else None


def describe_variants(
    variants: dict[str, Repeats],
    metric: str | None,
    best: str | None,
    behind: dict[str, Difference],
) -> Result:
    """`behind` has each repeated variant's difference from the best."""
    results = {name: each.first for name, each in variants.items()}
    example = next(each for each in results.values() if each.model)
    # A variant that diverged lacks what only a finished fit settles, which is no difference.
    settled = {key: example.params.get(key) for key in ("device", "correction", "link")}
    differing = differing_keys(
        [each.params if each.model else {**each.params, **settled} for each in results.values()]
    )
    shown = [key for key in SHOWN if any(key in each.metrics for each in results.values())]
    shown = list(dict.fromkeys([metric, *shown])) if metric else shown
    repeats = len(next(iter(variants.values())).results)
    rows, table, details = [], [], []
    for name, variant in variants.items():
        result, state = variant.first, variant.state
        loss = result.curves["train_loss"][-1][1] if result.model else None
        own = {key: result.params.get(key) for key in differing}
        rows.append(VariantRow(name, own, name == best))
        row: dict[str, Any] = {"variant": name, "state": state}
        detail = {"name": name, "state": state, **result.to_dict()}
        if repeats == 1:
            row |= {heading(key): result.metrics.get(key) for key in shown}
            row |= {"training loss": loss}
        else:
            row |= {heading(key): _spelt(variant.spread(key)) for key in shown}
            row |= {"behind the best by": _standing(behind.get(name))} if behind else {}
            detail |= _details(variant, shown, behind.get(name))
        table.append(row)
        details.append(detail)
    shared = {
        key: value
        for key, value in example.params.items()
        if all(each.params.get(key, value) == value for each in results.values())
        and key not in (*differing, "study")
    }
    caption = "Variants" + f", as the mean ± standard deviation of {repeats} repeats" * (
        repeats > 1
    )
    found = Result(
        verdict=f"{count(len(results), 'variant')}, not ranked, since they were not all scored on "
        "the same rows." + f" {USE_REPEATS}" * ("seed" in differing),
        params=shared | {"repeats": repeats},
        rows=example.rows,
        variants=rows,
        listings=[Listing(caption, table)],
        details={"variants": details},
        notes=_merged_notes(results),
    )
    if best is None or metric is None:
        return found
    return found + _best_variant(best, variants[best], metric, behind)


def describe_repeats(variant: Repeats) -> Result:
    """Of a single model."""
    own = variant.first
    shown = [key for key in SHOWN if key in own.metrics]
    table = [
        {"repeat": place, "state": "finished" if each.model else "diverged"}
        | {heading(key): each.metrics.get(key) for key in shown}
        for place, each in enumerate(variant.results, 1)
    ]
    metric = next(key for key in ("trusted_rmse", "test_rmse", *shown) if key in shown)
    diverged = f" The other {variant.diverged} diverged." if variant.diverged else ""
    return _model_of(own) + Result(
        verdict=f"Over {count(len(variant.finished), 'repeat')}, the {_error(metric)} is "
        f"{_spelt(variant.spread(metric))} (mean ± standard deviation).{diverged} "
        f"The model that is kept is that of {own.title}. {own.verdict}",
        params={**own.params, "repeats": len(variant.results)},
        rows=own.rows,
        scored_rows=own.scored_rows,
        scores=own.scores,
        listings=[Listing("Repeats", table)],
        details=_details(variant, shown, None),
        notes=own.notes,
    )


def _best_variant(name: str, best: Repeats, metric: str, behind: dict[str, Difference]) -> Result:
    error = f"{'mean ' * (len(best.results) > 1)}{_error(metric)} of {_spelt(best.spread(metric))}"
    verdict = f'The best variant is "{name}", with a {error}.'
    if level := [f'"{other}"' for other, each in behind.items() if each.is_within_noise]:
        verdict += f" Its lead over {listing(level)} is within noise: it could be chance."
    elif behind:
        verdict += " Its lead over every other variant is more than noise."
    lines = [f'"{other}": {_standing(each)}.' for other, each in behind.items()]
    opening = f"How much higher each variant's {_error(metric)} is than the best's, on equal seeds:"
    return _model_of(best.first) + Result(
        verdict=f"{verdict} {best.first.verdict}",
        params={"best_variant": name},
        sections={"Repeats": [opening, *lines]} if lines else {},
    )


def _model_of(result: Result) -> Result:
    return Result(
        metrics=result.metrics,
        model_uri=result.model_uri,
        model=result.model,
        study=result.study,
        facts=result.facts,
    )


def _error(metric: str) -> str:
    rows, measure = metric.split("_")
    return f"{ROWS[rows]} {measure.upper()}"


def _spelt(spread: Spread | None) -> str | None:
    if spread is None:
        return None
    deviation = "" if math.isnan(spread.deviation) else f" ± {number(spread.deviation, 2)}"
    return number(spread.mean) + deviation


def _standing(found: Difference | None) -> str | None:
    if found is None:
        return None
    return f"{_spelt(found.spread)}, {'within' if found.is_within_noise else 'more than'} noise"


def _details(variant: Repeats, shown: list[str], behind: Difference | None) -> dict[str, Any]:
    spreads = {key: variant.spread(key) for key in shown}
    details: dict[str, Any] = {
        "repeats": [
            {"run_id": each.run_id, "model_uri": each.model_uri, "metrics": each.metrics}
            for each in variant.results
        ],
        "over_repeats": {key: vars(each) for key, each in spreads.items() if each},
    }
    if behind:
        details["above_best"] = vars(behind.spread) | {"within_noise": behind.is_within_noise}
    return details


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

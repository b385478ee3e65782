"""An experiment file's variants, side by side."""

from pipeline.present.findings.ranking import differing_keys
from pipeline.present.result import Listing, Result, VariantRow
from pipeline.present.text import count, listing, number

SHOWN = ("val_rmse", "train_rmse", "test_rmse", "truth_rmse", "trusted_rmse")
ROWS = {"val": "validation", "train": "training", "trusted": "trusted-row"}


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

"""What the gate decided, and why."""

from pipeline.evaluation.gate import FEWEST_ROWS, Decision, Registration
from pipeline.present.result import Result
from pipeline.text import listing, number
from pipeline.tracking.registry import CHAMPION

JUDGES = {"table": "rows", "trusted": "trusted rows", "truth": "rows with true values"}
STANDINGS = {
    "better": "it is clearly better than the previous one",
    "newer": "it was trained on newer rows than the previous one, and is not clearly worse",
    "level": "the new version is not clearly better",
    "worse": "the new version is worse",
    "harms_most_rows": "the new version is better on a few rows, but worse on most",
}
SUPPLY = "`pipeline register MODEL --name NAME --data FILE`"


def describe_registration(registration: Registration, leads: bool = False) -> Result:
    decision, alias = registration.decision, registration.alias
    uri = f"models:/{registration.name}/{registration.version}"
    standing = f"is registered, but version {registration.champion_version} stays the champion"
    if decision.promoted:
        standing = "is the champion"
    elif registration.champion_version is None:
        standing = "is registered, but is not made the champion"
    also = f' It has the alias "{alias}".' if alias not in (None, CHAMPION) else ""
    said = f"{uri} {standing}: {reason(decision)}{also}"
    return Result(
        version=registration.version,
        promoted=decision.promoted,
        champion_version=registration.champion_version,
        reason=reason(decision),
        params={"name": registration.name},
        metrics={f"gate_{name}": value for name, value in _errors(decision).items()},
        tags={"registered": uri, "promoted": decision.promoted},
        details={"gate": gate_fields(decision)},
        verdict=said if leads else "",
        facts={} if leads else {"Registry": said},
    )


def gate_fields(decision: Decision) -> dict[str, object]:
    """As they stand in --json, and in the version's tags."""
    found = decision.comparison
    return {
        "promoted": decision.promoted,
        "reason": reason(decision),
        "metric": found and found.metric,
        **{"rmse": None, "champion_rmse": None} | _errors(decision),
        "standard_error": found and found.standard_error,
        "rows": decision.rows,
    }


def _errors(decision: Decision) -> dict[str, float]:
    if (found := decision.comparison) is None:
        return {}
    return {
        whose + metric: getattr(score, metric)
        for whose, score in (("", found.own), ("champion_", found.rival))
        for metric in ("rmse", found.metric)
    }


def reason(decision: Decision) -> str:
    new, old = decision.differing or (None, None)
    match decision.ground:
        case "first":
            return "no earlier version had that alias."
        case "by_hand":
            return "it was set by hand, with --alias."
        case "other_target":
            return (
                f'the champion predicts "{old}", not "{new}". Register under another --name, '
                "or replace it with --alias champion."
            )
        case "no_record":
            return (
                f"there is no record of the rows that the {'champion' if new else 'new model'} "
                "has seen. Compare them with `pipeline evaluate`, then use --alias champion."
            )
        case "other_split":
            return (
                f"the champion was split {old} and this model {new}, so no rows of the table can "
                f"compare them fairly. Split both the same way, or give new rows with {SUPPLY}."
            )
        case "unreadable":
            return f"the two cannot be scored on the same rows: {decision.error}"
        case "too_few":
            return _too_few(decision)
        case "worse_than_mean":
            return (
                "it is clearly worse than always predicting the mean. Check the inputs and "
                "the settings, or overrule this with `pipeline register … --alias champion`."
            )
        case _:
            return f"{STANDINGS[decision.ground]}{_comparison(decision)}."


def _too_few(decision: Decision) -> str:
    said = (
        f"comparing them takes at least {FEWEST_ROWS} {JUDGES[decision.judges]} that neither has "
        f"seen, and there are {decision.rows}."
    )
    if decision.judges != "trusted":
        return f"{said} Give new rows with {SUPPLY}."
    return (
        f"{said} The table's own labels cannot judge a model that was corrected for their bias. "
        f"Give trusted rows with {SUPPLY}, or `pipeline run … --reference FILE`."
    )


def _comparison(decision: Decision) -> str:
    if (found := decision.comparison) is None:
        return ", though there were too few rows to compare them"
    own, other = (number(getattr(each, found.metric)) for each in (found.own, found.rival))
    said = (
        f" ({found.metric.upper()} {own} against {other}, on {decision.rows:,} "
        f"{JUDGES[decision.judges]} that neither has seen)"
    )
    lost = listing([f'"{name}"' for name in decision.lost])
    if lost:
        said += f". The champion cannot read {lost} in this table, so it took them as missing"
    return said

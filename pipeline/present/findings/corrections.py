"""The bias that was found, what correcting it does, and where more rows would help."""

import math

import numpy as np

from pipeline.evaluation.bias import Form
from pipeline.evaluation.correcting import Estimate
from pipeline.evaluation.scores import COVERAGE
from pipeline.present.figures.plots import BiasPlot
from pipeline.present.findings.accuracy import headline, typical_error
from pipeline.present.plotting import plot_bias
from pipeline.present.result import Result
from pipeline.serving.encoding import column_names
from pipeline.serving.model import Model
from pipeline.tables.names import quoted
from pipeline.tables.unseen import UnseenRows
from pipeline.text import count, listing, number, sentence, shorten

OF_GIVEN_ROWS = (
    "The correction takes these rows to be right, and the training labels to be biased or out of "
    "date. So it is only as right as these rows are."
)
OF_OWN_LABELS = (
    "This checks the model against the table's own labels. If those labels are themselves biased, "
    "only trusted rows (--reference) can show it."
)
OBJECTIONS = {
    "declined": "you gave --correction none",
    "robust": "your --loss resists outliers, and a correction would follow them",
    "own loss": "it would undo what your --loss aims at",
    "refitted": "the model has since been trained on the {rows} that would give it",
    "unproven": "{rows} show no bias that is clearly worth correcting",
}
NOISE = 2  # standard errors
EVEN = 1.05  # ratio of standard errors
FORMS = {"offset": "an offset", "factor": "a factor", "line": "a factor and an offset"}


def correction(estimate: Estimate, model: Model, kind: str = "trusted") -> Result:
    """`kind` is what to call rows that were given for the purpose: trusted, or merely new."""
    kind = {"train": "training", "out-of-fold": "validation", "reference": kind}[estimate.source]
    rows = count(len(estimate.rows.actual), f"{kind} row")
    said = _effect(estimate, rows, model)
    meaning = OF_GIVEN_ROWS if estimate.source == "reference" else OF_OWN_LABELS
    found = _numbers(estimate) + Result(
        facts={"Correction": said}, sections={"Correction": [f"Correction: {said}.", meaning]}
    )
    if estimate.source != "reference":
        return found
    course = plot_bias(estimate)
    # A network has learned the labels' bias only along its own inputs.
    of_labels = kind == "trusted" and course.by in (None, *column_names(model.network_plan))
    subject = "Labels" if of_labels else "Uncorrected predictions"
    is_noise = np.all(np.abs(course.too_high) < NOISE * course.standard_error)
    doubt = " That is within noise: there may be no bias at all." if is_noise else ""
    facts = {
        "Bias": f"{subject} {_bias_in_words(estimate.bias.form, course)}{doubt}",
        "More rows": _more_rows(estimate, course, model),
    }
    return _intervals(estimate, rows) + found + Result(facts=facts)


def on_trusted_rows(estimate: Estimate, trusted: UnseenRows, kind: str = "trusted") -> Result:
    """Labels that were declared biased cannot judge the corrected model, so these lead."""
    rows, before = count(len(trusted.labels), f"{kind} row"), number(estimate.rmse_before)
    if math.isnan(estimate.rmse_after):
        verdict = (
            f"The model was corrected on {rows}, where its error (RMSE) was {before}. "
            "More rows are needed to measure the error that is left."
        )
    else:
        mae = np.average(np.abs(estimate.bias.errors), weights=estimate.rows.weights)
        verdict = (
            f"{typical_error(trusted.table.target, mae, estimate.rows.actual)} On {rows}, the "
            f"correction takes the error (RMSE) from {before} to {number(estimate.rmse_after)}. "
            "Each row was scored with a correction made from the other rows."
        )
    found = Result(verdict=verdict, metrics={"trusted_rmse": estimate.rmse_after})
    return headline("trusted_rmse", trusted.hashes, trusted.table.target) + found


def form_in_words(form: Form) -> str:
    if form.by is None:
        return FORMS[form.name]
    what = "one factor, and an offset" if form.name == "line" else FORMS[form.name]
    return (
        f"{what} {'for each' if form.has_levels else 'that drifts with'} {quoted(form.by['name'])}"
    )


def _numbers(estimate: Estimate) -> Result:
    bias, form = estimate.bias, estimate.bias.form
    sizes = ("offset", "factor") if form.name == "line" else (form.name,)
    chosen = {"form": form.name} | ({"by": form.by["name"]} if form.by else {})
    return Result(
        metrics={f"correction_{name}": getattr(bias.correction, name) for name in sizes}
        | {
            "correction_standard_error": bias.standard_error,
            "correction_rmse_before": estimate.rmse_before,
            "correction_rmse_after": estimate.rmse_after,
            "trusted_interval_width": estimate.interval_width,
        },
        tags={f"correction_{name}": value for name, value in chosen.items()}
        | {"correction_applied": str(not estimate.objection).lower()},
        details={"correction": chosen},
    )


def _intervals(estimate: Estimate, rows: str) -> Result:
    if math.isnan(estimate.interval_width):
        return Result()
    said = (
        f"{COVERAGE:.0%} intervals are {number(estimate.interval_width, 3)} wide on average. They "
        f"are sized to fit the {rows}, and include the correction's own uncertainty"
    )
    return Result(facts={"Intervals": said}, sections={"Intervals": [sentence(said)]})


def _effect(estimate: Estimate, rows: str, model: Model) -> str:
    bias, form = estimate.bias, estimate.bias.form
    size = form_in_words(form)
    if form.name != "line" and not form.by:
        size += f" of {_measured(getattr(bias.correction, form.name), bias.standard_error)}"
    if estimate.objection:
        factor = model.correction.factor
        applied = "none" if factor == 1 else f"only a factor of {number(factor)} for the logarithm"
        reason = OBJECTIONS[estimate.objection].format(rows=rows)
        return f"{applied}, since {reason}; the mean residual would give {size}"
    if model.log_target and estimate.source != "reference":
        return f"{size}, from {rows}, since undoing a logarithm tends to predict too low"
    if math.isnan(estimate.rmse_after):
        return f"{size}, from {rows}, which are too few to also check it"
    before, after = number(estimate.rmse_before), number(estimate.rmse_after)
    return f"{size}, from {rows}; their RMSE goes from {before} to {after}"


def _bias_in_words(form: Form, course: BiasPlot) -> str:
    """At the two places where it differs most."""
    too_high, standard_error, unit = course.too_high, course.standard_error, ""
    if form.name == "factor":
        with np.errstate(divide="ignore", invalid="ignore"):
            right = course.prediction - too_high
            too_high = 100 * too_high / right
            standard_error = 100 * np.abs(standard_error * course.prediction) / right**2
        unit = "%"

    def reading(at: int) -> str:
        size = _measured(abs(too_high[at]), standard_error[at], unit)
        return f"{size} too {'high' if too_high[at] > 0 else 'low'}"

    if form.name != "line" and (form.by is None or len(too_high) == 1):
        return f"read {reading(int(np.abs(course.prediction).argmax()))}."
    first, second = (int(too_high.argmax()), int(too_high.argmin())) if course.levels else (0, -1)
    return (
        f"{_place(form, course, first)} read {reading(first)}, "
        f"and {_place(form, course, second)} {reading(second)}."
    )


def _more_rows(estimate: Estimate, course: BiasPlot, model: Model) -> str:
    """A variance falls as one over the rows, so halving a deviation takes three times more."""
    form, errors = estimate.bias.form, np.nan_to_num(course.standard_error)
    halving = f"{3 * len(estimate.rows.actual):,} more rows like these would halve the uncertainty"
    inputs = {column["name"]: column for column in model.network_plan["columns"]}
    known = inputs[course.by].get("levels", []) if course.by in inputs else []
    if absent := [shorten(each or "missing", 30) for each in known if each not in course.levels]:
        return (
            f"{halving}. They would help most at {listing(absent)}: a category with no such row "
            "gets the average correction, and a wider interval."
        )
    if errors.max() <= EVEN * errors.min():
        return f"{halving}."
    return f"{halving}. They would help most {_place(form, course, int(errors.argmax()))}."


def _place(form: Form, course: BiasPlot, at: int) -> str:
    if form.by is None:
        return f"near {number(course.places[at], 3)}"
    if form.by["kind"] == "date":
        return f"around {np.datetime_as_string(course.places[at], 'D')}"
    value = shorten(course.levels[at], 30) if course.levels else number(course.places[at], 3)
    if value and form.by["reading"]["type"] == "text":
        return f"at {value}"
    return f"where {quoted(form.by['name'])} is {value or 'missing'}"


def _measured(value: float, standard_error: float, unit: str = "") -> str:
    """Both to the second digit of the standard error, unless that is lost in rounding."""
    if not 1e-5 * abs(value) < standard_error < math.inf:
        return number(value) + unit
    places = 1 - math.floor(math.log10(standard_error))
    both = (f"{round(each, places) + 0:,.{max(places, 0)}f}" for each in (value, standard_error))
    return " ± ".join(each.replace("-", "−") + unit for each in both)

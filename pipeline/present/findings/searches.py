"""What a search tried, and what won."""

from pipeline.present.result import Result
from pipeline.search.tuning import Tuned
from pipeline.settings import Settings
from pipeline.text import count, heading, number, show

AT_EDGE = "The best learning rate lies at the edge of your range. A wider one may do better."


def search(tuned: Tuned | None) -> Result:
    if tuned is None:
        return Result()
    values, total = tuned.best.values, len(tuned.trials)
    best = ", ".join(f"{name} {show(value)}" for name, value in values.items())
    history = f" ({tuned.reused:,} reused, {total - tuned.reused:,} new)" if tuned.reused else ""
    if total == tuned.reused:
        history = " (all reused from an earlier run)"
    trials = count(total, "trial") + history
    return Result(
        study=tuned.study,
        params={"study": tuned.study, "trials": total}
        | {f"best_{name}": value for name, value in values.items()},
        tags={"optuna.best_trial": tuned.best.number},
        details={"trials": {"finished": total, "reused": tuned.reused}},
        facts={"Search": f"the best of {trials} has {best} (Optuna study {tuned.study})"},
        notes=[AT_EDGE] if tuned.at_edge else [],
    )


def why_no_search(settings: Settings) -> str:
    if settings.wants_search:
        return "No search was run: you gave every value that it would choose."
    return f"No search was run: --effort {settings.effort} skips it. To run one, give --trials."


def best_trial(tuned: Tuned | None, settings: Settings) -> Result:
    """The headline of `tune`, which has no model to score."""
    if tuned is None:
        return Result(verdict=why_no_search(settings))
    score = tuned.best.score
    return Result(
        verdict=f"The best settings found give a {heading(tuned.objective)} of {number(score)}. "
        "No model is kept yet: `pipeline train` makes one with them.",
        metrics={tuned.objective: score},
    )

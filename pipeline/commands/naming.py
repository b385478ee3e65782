"""A run's name leads with what sets it apart, since MLflow's lists show only its start."""

from pathlib import Path

from pipeline.settings import (
    COLUMNS,
    CORRECTION,
    MODEL,
    REPEATS,
    SEARCH,
    TRAINING,
    Settings,
    names_in,
)
from pipeline.task import Task
from pipeline.text import shorten
from pipeline.tracking.runs import as_text

TELLING = (REPEATS, MODEL, TRAINING, COLUMNS, CORRECTION, SEARCH)  # sections, in the name's order
NOT_TELLING = ("model", "target", "storage", "study")
LONGEST_SETTINGS = 90


def run_name(stage: str, task: Task, subject: str) -> str:
    """Such as "mlp epochs=20 (price in houses)", or "tune tabular (price in houses)"."""
    settings = task.settings
    chosen = {
        name: value.name if isinstance(value, Path) else value
        for name in names_in(*TELLING)
        if name not in NOT_TELLING and (value := getattr(settings, name)) != getattr(Settings, name)
    }
    spelt = " ".join(f"{name}={value}" for name, value in as_text(chosen).items())
    words = [stage if stage != "run" else "", settings.model, shorten(spelt, LONGEST_SETTINGS)]
    about = f"({shorten(task.prepared.table.target, 40)} in {subject})"
    return " ".join(filter(None, [*words, about]))

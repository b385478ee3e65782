"""A command that is killed at any moment goes on from there."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import mlflow
import pytest

from tests import samples as tables
from tests.search.records import (
    all_runs,
    assert_in_step,
    assert_predicts,
    finished,
    load_study,
    options,
    statuses,
)
from tests.slow.conftest import LONGEST_WAIT, wait_until

pytestmark = pytest.mark.slow

TRIALS = 96  # three waves
COMMAND = [
    "run",
    "table.csv",
    *options(trials=TRIALS, epochs=60, batch_size=0),
    "--name=line",
    "--json",
]
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT]


def has_written(text):
    journal = Path("optuna.journal")
    return journal.exists() and text in journal.read_text()


# Each part begins with something that can be seen, so that a slow machine shifts no kill out of it.
PARTS = {
    "start": lambda: True,
    "store": lambda: Path("mlflow.db.lock").exists(),
    "search": lambda: has_written("mlflow_run_id"),
    "model": lambda: any(Path("mlruns").rglob("seen.npz")),
}
MOMENTS = ["start"] * 2 + ["store"] * 3 + ["search"] * 11 + ["model"] * 4
lengths = {}


def measure_parts(start):
    process, times = start(*COMMAND), []
    for has_begun in PARTS.values():
        wait_until(has_begun)
        times.append(time.monotonic())
    assert process.wait(LONGEST_WAIT) == 0
    ends = [*times[1:], time.monotonic()]
    lengths.update((part, end - began) for part, began, end in zip(PARTS, times, ends, strict=True))


def begin_afresh():
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    tables.save(tables.line())


def stop_after(start, part, delay, number):
    """The exit status and the errors of the command; it starts over if the signal came too late."""
    while True:
        begin_afresh()
        process = start(*COMMAND)
        wait_until(PARTS[part])
        try:
            process.wait(delay)
        except subprocess.TimeoutExpired:
            # A terminal sends Ctrl-C to the whole group.
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        out, err = process.communicate(timeout=LONGEST_WAIT)
        if not out:
            return process.returncode, err
        delay /= 2


@pytest.mark.parametrize("seed", range(len(MOMENTS)))
def test_a_killed_command_ends_with_the_same_trials_and_a_model(seed, start, cli, monkeypatch):
    if not lengths:
        begin_afresh()
        measure_parts(start)
    part, number = MOMENTS[seed], SIGNALS[seed % len(SIGNALS)]
    status, err = stop_after(start, part, random.Random(seed).random() * lengths[part], number)
    if status != -number:  # as it is before the handlers are in place, too
        assert status == 128 + number, err
        assert err.startswith("Error: stopped.") and err.count("\n") == 1, err
    before = Path("optuna.journal").read_bytes() if has_written("mlflow_run_id") else b""

    result = cli(*COMMAND).json

    monkeypatch.setenv("MLFLOW_TRACKING_URI", result["tracking_uri"])
    client, study = mlflow.MlflowClient(), load_study(result["study"])
    assert_in_step(study, client, TRIALS)
    if before:
        Path("before.journal").write_bytes(before[: before.rfind(b"\n") + 1])
        kept = finished(load_study(result["study"], "before.journal"))
        assert finished(study)[: len(kept)] == kept
        assert result["trials"]["reused"] == len(kept)
    assert set(statuses(client, "run")) <= {"FINISHED", "KILLED"}
    for run in all_runs(client):
        killed = run.data.tags["kind"] == "run" and run.info.run_id != result["run_id"]
        if killed and run.info.status == "FINISHED":  # just before it could say so
            assert "report.html" in {each.path for each in client.list_artifacts(run.info.run_id)}
    versions = [f"/{each.version}" for each in client.search_model_versions()]
    for which in ["@champion", *versions]:
        assert_predicts(f"models:/line{which}")

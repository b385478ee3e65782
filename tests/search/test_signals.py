"""When Ctrl-C takes effect."""

import signal
import threading
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path

import pytest
from mlflow.store.db import utils as tables_of_mlflow

import pipeline
from pipeline import workflow
from pipeline.cli.main import invoke
from pipeline.settings import Settings
from pipeline.signals import heeding_stops, uninterrupted
from pipeline.tables.prediction_files import write_predictions
from pipeline.tracking.runs import get_run, start_run
from pipeline.tracking.store import open_store
from tests.samples import QUICK, fit, line


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    found = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, found) is signal.default_int_handler


def test_it_waits_for_the_outermost_block():
    reached = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
        reached.append("the end")
    assert reached == ["the end"]


def test_a_second_one_does_not_wait():
    reached = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        for count in (1, 2):
            signal.raise_signal(signal.SIGINT)
            reached.append(count)
    assert reached == [1]


def test_it_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr("pipeline.signals.LONGEST_DELAY", 0.01)
    reached = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        reached.append(threading.Event().wait(30))
    assert reached == []


def swallow_a_stop():
    with suppress(BaseException):
        signal.raise_signal(signal.SIGINT)
        threading.Event().wait(30)


def stop_in_disguise(*arguments, **options):
    """As a library does that catches everything, and then fails for want of the result."""
    swallow_a_stop()
    raise OSError("something else")


def after_a_swallowed_stop(function):
    return lambda *arguments: swallow_a_stop() or function(*arguments)


def test_one_that_a_library_swallows_still_ends_the_block():
    with pytest.raises(KeyboardInterrupt), heeding_stops(), suppress(OSError):
        stop_in_disguise()


def test_an_inner_command_does_not_make_it_forgotten():
    with pytest.raises(KeyboardInterrupt), heeding_stops():
        swallow_a_stop()
        with heeding_stops():
            pass


def test_nothing_is_written_after_one_that_was_swallowed():
    reached = []
    with pytest.raises(KeyboardInterrupt), heeding_stops():
        swallow_a_stop()
        with uninterrupted():
            reached.append("the store")
    assert reached == []


def test_tidying_up_goes_on_after_one_that_was_swallowed():
    reached = []
    with pytest.raises(KeyboardInterrupt), heeding_stops():
        try:
            stop_in_disguise()
        finally:
            with uninterrupted():
                reached.append("the store")
    assert reached == ["the store"]


def test_it_is_no_failure_of_a_store_that_was_being_made(monkeypatch):
    monkeypatch.setattr("pipeline.signals.LONGEST_DELAY", 0.01)
    monkeypatch.setattr(tables_of_mlflow, "_initialize_tables", stop_in_disguise)
    with pytest.raises(KeyboardInterrupt), heeding_stops():
        open_store()


@pytest.mark.parametrize("library", [swallow_a_stop, stop_in_disguise])
def test_its_run_is_killed_whatever_a_library_makes_of_it(library, client):
    store = open_store()
    started = partial(start_run, store, "houses", "first", "run")
    with pytest.raises(KeyboardInterrupt), heeding_stops(), started() as run:
        library()
    assert get_run(store, run.id).status == "KILLED"


def test_from_python_it_ends_that_call_and_no_later_one(monkeypatch, client):
    rows = line()
    with monkeypatch.context() as patched:
        patched.setattr(workflow, "train", after_a_swallowed_stop(workflow.train))
        with pytest.raises(KeyboardInterrupt):
            pipeline.run(rows, "y", name="line", **QUICK)
        with pytest.raises(KeyboardInterrupt):
            pipeline.Regressor(**QUICK).fit(rows[["x"]], rows["y"])
    assert not client.search_model_versions()
    assert open_store().uri  # the stop is not raised again


def test_predictions_replace_no_file_after_one_that_was_swallowed():
    model, output = fit(line(), **QUICK).model, Path("earlier.csv")
    output.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), heeding_stops():
        swallow_a_stop()
        predict = partial(model.predict, coverage=0.9)
        write_predictions(line(), output, model.plan, Settings(), predict, False, BytesIO())
    assert output.read_text() == "earlier"


def test_a_command_does_not_report_the_error_that_follows(monkeypatch, capsys):
    monkeypatch.setattr("pipeline.cli.main.cli.main", stop_in_disguise)
    with pytest.raises(KeyboardInterrupt):
        invoke(["run"])
    assert capsys.readouterr().err == ""

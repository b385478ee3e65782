"""When Ctrl-C takes effect."""

import signal
import threading
from contextlib import suppress

import pytest
from mlflow.store.db import utils as tables_of_mlflow

from pipeline.cli.main import invoke
from pipeline.signals import heeding_stops, uninterrupted
from pipeline.tracking.store import open_store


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


def stop_in_disguise(*arguments, **options):
    """As a library does that catches everything, and then fails for want of the result."""
    with suppress(BaseException):
        signal.raise_signal(signal.SIGINT)
        threading.Event().wait(30)
    raise OSError("something else")


def test_one_that_a_library_swallows_still_ends_the_block():
    with pytest.raises(KeyboardInterrupt), heeding_stops(), suppress(OSError):
        stop_in_disguise()


def test_nothing_is_written_after_one_that_was_swallowed():
    reached = []
    with pytest.raises(KeyboardInterrupt), heeding_stops():
        with suppress(OSError):
            stop_in_disguise()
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
    with pytest.raises(KeyboardInterrupt):
        open_store()


def test_a_command_does_not_report_the_error_that_follows(monkeypatch, capsys):
    monkeypatch.setattr("pipeline.cli.main.cli.main", stop_in_disguise)
    with pytest.raises(KeyboardInterrupt):
        invoke(["run"])
    assert capsys.readouterr().err == ""

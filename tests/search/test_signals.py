"""When Ctrl-C takes effect."""

import signal
import threading

import pytest

from pipeline.signals import uninterrupted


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

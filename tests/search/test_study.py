"""Who may open a study, and what its journal survives."""

import threading
from pathlib import Path

import optuna
import pytest

from pipeline.engine.job import Outcome
from pipeline.errors import PipelineError
from pipeline.search.space import Range
from pipeline.search.study import own_study
from tests.search.records import finished, load_study

JOURNAL = "optuna.journal"
SPACE = {"lr": lambda values: Range(0.001, 1.0)}


def finish(study, wave):
    scores = {asked.number: asked.values["lr"] for asked in wave}
    study.tell({n: Outcome(score=each, train_losses=[(0, each)]) for n, each in scores.items()})


@pytest.mark.parametrize("storage", [JOURNAL, "sqlite:///optuna.db"])
def test_a_second_driver_is_refused_and_leaves_live_trials_alone(storage):
    with own_study(storage, "s", {}) as study:
        wave = study.ask(SPACE, 0, [None])
        with pytest.raises(PipelineError, match="another process"), own_study(storage, "s", {}):
            pass
        finish(study, wave)
    with own_study(storage, "s", {}) as study:
        assert (len(study.trials), study.interrupted) == (1, [])


def test_another_command_that_needs_the_same_study_waits_for_it():
    found = []

    def second():
        with own_study(JOURNAL, "s", {}, claim="b") as study:
            found.extend(study.trials)

    with own_study(JOURNAL, "s", {}, claim="a") as study:
        (waiting := threading.Thread(target=second)).start()
        finish(study, study.ask(SPACE, 0, [None] * 3))
    waiting.join()
    assert len(found) == 3


def test_two_studies_take_turns_in_one_journal():
    with own_study(JOURNAL, "a", {}) as a, own_study(JOURNAL, "b", {}) as b:
        of_a, of_b = a.ask(SPACE, 0, [{"lr": 0.1}]), b.ask(SPACE, 0, [{"lr": 0.2}, {"lr": 0.3}])
        finish(b, of_b)
        finish(a, of_a + a.ask(SPACE, 0, [{"lr": 0.4}]))
    assert [trial.value for trial in load_study("a").trials] == [0.1, 0.4]
    assert [trial.value for trial in load_study("b").trials] == [0.2, 0.3]


def test_a_journal_that_was_cut_anywhere_can_be_resumed():
    with own_study(JOURNAL, "s", {}) as study:
        finish(study, study.ask(SPACE, 0, [{"lr": 0.1}, {"lr": 0.2}]))
    whole, kept = Path(JOURNAL).read_bytes(), []
    for length in [*range(3, len(whole), 97), len(whole)]:
        Path(JOURNAL).write_bytes(whole[:length])
        with own_study(JOURNAL, "s", {}) as study:
            kept.append(len(study.trials))
            finish(study, study.ask(SPACE, 0, [{"lr": 0.5}] * (2 - kept[-1])))
        stored = load_study("s")
        assert len(finished(stored)) == 2
        assert all(trial.state.is_finished() for trial in stored.trials)
    assert kept == sorted(kept)
    assert set(kept) == {0, 1, 2}


def test_a_file_that_is_no_journal_is_refused_and_left_as_it_is():
    Path("notes.txt").write_text("no line end")
    with (
        pytest.raises(PipelineError, match="not an Optuna journal"),
        own_study("notes.txt", "s", {}),
    ):
        pass
    assert Path("notes.txt").read_text() == "no line end"


@pytest.mark.parametrize("address", ["redis://127.0.0.1", "sqlite://", "postgresql://h:port/db"])
def test_other_storages_are_refused(address):
    with pytest.raises(PipelineError, match="--storage cannot be"), own_study(address, "s", {}):
        pass


def test_a_study_of_another_program_or_a_later_version_is_refused():
    address = "sqlite:///optuna.db"
    optuna.create_study(storage=address, study_name="theirs", direction="maximize")
    later = optuna.create_study(storage=address, study_name="later")
    later.set_user_attr("pipeline", {"format": 99})
    for name, message in [("theirs", "another program's"), ("later", "format 99")]:
        with pytest.raises(PipelineError, match=message), own_study(address, name, {}):
            pass

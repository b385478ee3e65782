"""A journal is shared with plain Optuna, and a database that is not Optuna's is left alone."""

import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalFileSymlinkLock

from pipeline.errors import PipelineError
from pipeline.search.journal import SIGNATURE
from pipeline.search.storage import Storage

JOURNAL = "optuna.journal"


def open_study(storage):
    with storage.session():
        return optuna.create_study(storage=storage.optuna, study_name="ours")


@pytest.mark.parametrize("lock", [JournalFileSymlinkLock, JournalFileOpenLock])
def test_plain_optuna_waits_for_a_batch_and_each_keeps_its_own_values(lock):
    storage = Storage(JOURNAL)
    ours = open_study(storage)
    plain = JournalStorage(JournalFileBackend(JOURNAL, lock(JOURNAL)))
    theirs = optuna.create_study(storage=plain, study_name="theirs")
    beside = threading.Thread(target=lambda: theirs.ask().suggest_float("theirs", 0, 1))
    with storage.session():
        ours.ask().suggest_float("ours", 0, 1)
        beside.start()
        beside.join(0.3)
    beside.join()
    stored = JournalStorage(JournalFileBackend(JOURNAL))
    for name in ("ours", "theirs"):
        trials = optuna.load_study(study_name=name, storage=stored).trials
        assert [list(trial.params) for trial in trials] == [[name]]


@pytest.mark.parametrize("lock", [JournalFileSymlinkLock, JournalFileOpenLock])
def test_a_batch_waits_for_plain_optuna(lock):
    Path(JOURNAL).touch()
    (held := lock(JOURNAL)).acquire()
    beside = threading.Thread(target=open_study, args=[Storage(JOURNAL)])
    beside.start()
    beside.join(0.3)
    written_meanwhile = Path(JOURNAL).read_bytes()
    held.release()
    beside.join()
    assert not written_meanwhile and b"ours" in Path(JOURNAL).read_bytes()


def test_the_lock_of_a_killed_command_is_not_waited_for(monkeypatch):
    Path(f"{JOURNAL}.lock").write_bytes(SIGNATURE)
    monkeypatch.setattr("time.sleep", None)
    open_study(Storage(JOURNAL))
    assert not Path(f"{JOURNAL}.lock").exists()


def test_a_batch_whose_lock_was_broken_writes_nothing():
    storage = Storage(JOURNAL)
    ours = open_study(storage)
    with pytest.raises(PipelineError, match="another process wrote"), storage.session():
        ours.ask()
        Path(f"{JOURNAL}.lock").unlink()
        optuna.create_study(storage=JournalStorage(JournalFileBackend(JOURNAL)))
        before = Path(JOURNAL).read_bytes()
    assert Path(JOURNAL).read_bytes() == before


def test_mlflows_database_gets_no_tables_of_optunas(blank_store):
    before = Path(shutil.copyfile(blank_store, "other.db")).read_bytes()
    with pytest.raises(PipelineError, match="a database of its own"):
        open_study(Storage("sqlite:///other.db"))
    assert Path("other.db").read_bytes() == before


def test_an_older_optunas_database_is_left_as_it_is():
    optuna.storages.RDBStorage("sqlite:///old.db").engine.dispose()
    with closing(sqlite3.connect("old.db")) as old:
        old.executescript(
            "UPDATE alembic_version SET version_num = 'v1.3.0.a'; DROP TABLE trial_heartbeats"
        )
    before = Path("old.db").read_bytes()
    with pytest.raises(PipelineError, match="optuna storage upgrade"):
        open_study(Storage("sqlite:///old.db"))
    assert Path("old.db").read_bytes() == before

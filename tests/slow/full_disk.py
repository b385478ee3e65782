"""Run in a folder on a small disk: it fills the disk during a search, then during training."""

import shlex
from contextlib import suppress
from pathlib import Path

import pytest

from pipeline.cli.main import invoke
from pipeline.errors import PipelineError
from pipeline.tracking.store import open_store
from tests import samples as tables
from tests.search.records import assert_in_step, assert_predicts, load_study, once, run_with

FILLER = Path("filler")


def fill():
    with FILLER.open("wb", buffering=0) as file, suppress(OSError):
        for _ in range(10_000):
            file.write(bytes(4096))


def main():
    data = tables.save(tables.line())
    with pytest.raises(PipelineError, match=r"space.*run the same command again"):
        run_with(once("Searching", fill, past=0.5), data, study="full")
    FILLER.unlink()

    with pytest.raises(PipelineError, match=r"space.*The trained model is kept in") as raised:
        run_with(once("Training", fill), data, study="full", name="line")
    FILLER.unlink()
    assert not list(Path().glob("kept-model-*"))
    assert invoke(shlex.split(str(raised.value).partition("with: pipeline ")[2])) == 0
    assert_predicts("models:/line@champion")

    assert run_with(lambda label, done: None, data, study="full").details["trials"]["reused"] == 6
    assert_in_step(load_study("full"), open_store().client, 6)


if __name__ == "__main__":
    main()

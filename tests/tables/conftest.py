from pathlib import Path

import pytest

from pipeline.settings import Settings
from pipeline.tables.reading.reader import read_table


@pytest.fixture
def read():
    """Reads text, bytes or a frame as a table, by default with the target y."""

    def read(content, name="table.csv", **options):
        if isinstance(content, str | bytes):
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
            content = Path(name)
        return read_table(content, Settings(**{"target": "y", **options}))

    return read


@pytest.fixture
def small_batches(monkeypatch):
    """So that a few thousand rows cross the borders that a real file meets after 50,000."""
    monkeypatch.setattr("pipeline.tables.reading.delimited.BLOCK", 1 << 14)
    monkeypatch.setattr("pipeline.tables.reading.batches.CELLS_AT_ONCE", 1)

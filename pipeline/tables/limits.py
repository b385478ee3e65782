"""How large a table may be, and whether a job fits in memory."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from pipeline.errors import PipelineError

MAX_ROWS = 100_000_000  # to train or score on; prediction streams any number
MAX_COLUMNS = 10_000
MAX_FEATURES = 20_000  # once categories and dates are encoded

SMALLER = "Use fewer rows or columns, or a machine with more memory."

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# By version: the folder, the files of the limit and the use, and the cache's name in memory.stat.
CGROUP_FILES = (
    ("", "memory.max", "memory.current", "file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
)


def require_rows(count: int, table: str) -> None:
    if count > MAX_ROWS:
        raise PipelineError(f"{table} has over {MAX_ROWS:,} rows, the limit. Use a sample of them.")


def require_columns(count: int, table: str) -> None:
    if count > MAX_COLUMNS:
        raise PipelineError(
            f"{table} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Remove some."
        )


def require_memory(needed_bytes: int, what: str, advice: str) -> None:
    """Refuse now what the system would kill later. `advice` is a sentence with the next step."""
    if needed_bytes > (free := free_memory()):
        raise PipelineError(
            f"{what} needs about {_size(needed_bytes)} of memory, "
            f"and {_size(max(free, 0))} is free. {advice}"
        )


def free_memory() -> int:
    return min([psutil.virtual_memory().available, *_address_space_left(), *_cgroups_left()])


def _address_space_left() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms


def _cgroups_left() -> Iterator[int]:
    """A limit may be set on this process's group or on any above it."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    groups = {Path(line.split(":", 2)[-1].lstrip("/")) for line in lines}
    for group in {above for each in groups for above in (each, *each.parents)}:
        for controller, limit, use, cache in CGROUP_FILES:
            folder = CGROUP / controller / group
            with suppress(OSError, ValueError, KeyError):  # no such group, or a limit of "max"
                left = int((folder / limit).read_text()) - int((folder / use).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield left + int(stats[cache])  # the kernel drops cached files before it kills


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"

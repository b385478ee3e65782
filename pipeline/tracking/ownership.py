"""Which process owns a run, so that a later command can end the runs of one that was killed."""

import hashlib
import platform
from pathlib import Path

import psutil

from pipeline.tracking.runs import end_if_running, running_runs
from pipeline.tracking.store import Store

MACHINE, PROCESS = "owner.machine", "owner.process"


def owner_tags() -> dict[str, str]:
    """By these, a later command knows a run whose process was killed."""
    # Containers may share a host name, and yet not see each other's processes.
    namespace = Path("/proc/self/ns/pid")
    where = f"{platform.node()} {namespace.readlink() if namespace.is_symlink() else ''}"
    machine = hashlib.sha256(where.encode()).hexdigest()[:12]
    return {MACHINE: machine, PROCESS: _identify(psutil.Process())}


def end_abandoned(store: Store, experiment: str) -> None:
    for run_id, tags in running_runs(store, experiment, MACHINE, owner_tags()[MACHINE]).items():
        if not _is_alive(tags[PROCESS]):
            end_if_running(store, run_id)  # it may have finished since it was listed


def _identify(process: psutil.Process) -> str:
    """An ID alone may be given out again. Time since boot is proof against a change of clock."""
    return f"{process.pid} {process.create_time() - psutil.boot_time():.0f}"


def _is_alive(owner: str) -> bool:
    number, started = map(int, owner.split())
    try:
        process = psutil.Process(number)
        same = abs(int(_identify(process).split()[1]) - started) <= 1
        return same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True

"""Records what a run was asked, and with what data and code: all that repeating it takes."""

import subprocess
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from pipeline.commands import users_code
from pipeline.commands.handoff import stored_settings
from pipeline.commands.recording import Recording, versions
from pipeline.present.result import Result
from pipeline.settings import Generator
from pipeline.tables.identity import digest
from pipeline.task import Task
from pipeline.tracking.runs import GIT_TAGS
from pipeline.tracking.store import Store

FORMAT = 1
REQUEST = "request.json"


def describe_request(tasks: Mapping[str, Task], store: Store) -> Result:
    """`tasks` are the variants by name, or one named "". Paths stay out of the report and model."""
    stored = {
        "format": FORMAT,
        "working_folder": Path.cwd(),
        "store_folder": store.file and store.file.parent,
        "environment": environment(),
        "tasks": {name: _stored_task(task) for name, task in tasks.items()},
    }
    return Result(files={REQUEST: stored}, tags=git_tags())


def log_code(task: Task, recording: Recording) -> Result:
    for name, source in users_code.sources(task.settings).items():
        (file := recording.artifacts / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source, encoding="utf-8")
    return Result(params={"code_digest": users_code.code_digest(task.settings)})


def environment() -> dict[str, Any]:
    """Rounding depends on the thread count, since a cohort's members are dealt among threads."""
    return versions() | {"threads": torch.get_num_threads()}


def inputs_of(task: Task) -> dict[str, Any]:
    return {
        "data_digest": task.prepared.split.digest,
        "rows": len(task.prepared.table.frame),
        "reference_digest": task.reference and digest(task.reference.hashes),
        "code": users_code.digests(task.settings),
    }


def git_tags() -> dict[str, str]:
    """Of the working folder. It is dirty if a tracked file differs from the commit."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):  # no git, or no repository
        return {}
    lines = printed.decode(errors="replace").splitlines()
    header = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    if header["branch.oid"] == "(initial)":
        return {}
    is_dirty = str(len(lines) > len(header)).lower()
    return dict(zip(GIT_TAGS, (header["branch.oid"], header["branch.head"], is_dirty), strict=True))


def _stored_task(task: Task) -> dict[str, Any]:
    request = task.request
    return {
        "data": _stored_data(request.data),
        "settings": stored_settings(task.handoff.given),
        "ranges": dict(request.ranges),
        "searches": task.searches or bool(task.handoff.values),  # or had one done for it
        "experiment_file": request.file and request.file.absolute(),
        **inputs_of(task),
    }


def _stored_data(data: object) -> dict[str, Any]:
    if isinstance(data, Generator):
        return {"generate": asdict(data)}
    if isinstance(data, dict):  # written out in an experiment file
        return {"columns": data}
    if isinstance(data, Path) and not data.is_relative_to("/dev") and not data.is_fifo():
        return {"path": data.absolute()}
    return {"not_kept": "standard input" if isinstance(data, str | Path) else "a table in Python"}

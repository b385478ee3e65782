"""Runs a program as a user would, and measures its time and its memory."""

import compileall
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psutil

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("PIPELINE_DATA", ROOT.parent / "shared" / "data")).absolute()
PIPELINE = Path(sys.executable).with_name("pipeline")

# As pip does for the peers. Under PYTHONDONTWRITEBYTECODE, each command would compile its source.
compileall.compile_dir(ROOT / "pipeline", quiet=1)


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int  # resident, summed over its processes, so shared pages count twice; else 0
    printed: bytes

    @property
    def json(self) -> dict[str, Any]:
        return json.loads(self.printed)


def measure(*command: object, folder: Path = Path(), memory: bool = False) -> Measured:
    """Its store is mlflow.db in the folder, whatever the caller's is.

    Watching its `memory` takes processor time from it.
    """
    environment = {name: value for name, value in os.environ.items() if "MLFLOW" not in name}
    environment |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_DISABLE_AGENT_HINT": "true"}
    with TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, cwd=folder, env=environment)
        while memory and not _ends_soon(process):
            with suppress(psutil.Error):
                family = [process, *process.children()]
                peak = max(peak, sum(each.memory_info().rss for each in family))
        process.wait()
        seconds = time.perf_counter() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        return Measured(seconds, peak, output.read())


def quickest(*command: object, repeats: int = 3) -> float:
    return min(measure(*command).seconds for _ in range(repeats))


def _ends_soon(process: psutil.Popen) -> bool:
    with suppress(psutil.TimeoutExpired):
        process.wait(0.05)
        return True
    return False

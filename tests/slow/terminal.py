"""Programs as a user starts them, with an environment activated."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
# No downloads, and no pool of job runners.
QUIET_SERVER = {"MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def activated(programs=BIN, **more):
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    return os.environ | QUIET_SERVER | {"PATH": path, **more}


@contextmanager
def started(*command, env=None, **options):
    """At the end of the block, so does whatever it has started."""
    process = subprocess.Popen(
        list(map(str, command)),
        env=env or activated(),
        start_new_session=True,
        text=True,
        **options,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def call(*command, **options):
    """Its output, provided that it succeeds. A file, as a server left running would hold a pipe."""
    with Path("printed.txt").open("w+") as printed:
        with started(*command, stdout=printed, **options) as process:
            status = process.wait(timeout=900)
        printed.seek(0)
        output = printed.read()
    assert status == 0, output
    return output


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(*command, **options):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with started(*command, "--host", "127.0.0.1", "--port", port, **options) as process:
        deadline = time.monotonic() + 120
        while not _answers(url):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.3)
        yield url


def _answers(url):
    try:
        urllib.request.urlopen(url, timeout=5).close()
    except urllib.error.HTTPError:
        return True
    except OSError:
        return False
    return True


def code_blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)

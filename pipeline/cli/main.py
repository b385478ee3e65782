"""The process around a command: signals, errors and the exit status."""

import gc
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

import click

from pipeline.cli.app import cli
from pipeline.commands.background import SIDE_PROCESS_DIED
from pipeline.errors import PipelineError
from pipeline.present.terminal import spell_in_any_encoding
from pipeline.redaction import redact
from pipeline.signals import STOPPING, Stopped, heeding_stops


def main(arguments: list[str] | None = None) -> None:
    # The imports make millions of lasting objects, and searching them for cycles costs a second.
    gc.set_threshold(200_000, 50, 100)
    spell_in_any_encoding()
    try:
        with _stoppable():
            status = invoke(arguments)
    except Stopped as stopped:
        message = "stopped. Run the same command again to go on: any finished trials are kept."
        status = _fail(message, 128 + stopped.args[0])
    gc.freeze()
    sys.exit(status)


def invoke(arguments: list[str] | None) -> int:
    """Run a command, and give its exit status."""
    try:
        with heeding_stops():
            return cli.main(arguments, "pipeline", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "pipeline"
        return _fail(f"{error.format_message()} See `{command} --help`.", error.exit_code)
    except PipelineError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("the memory ran out. Use fewer rows or columns, or a smaller network.")
    except BrokenExecutor:
        return _fail(f"{SIDE_PROCESS_DIED} Free some, and run the same command again.")
    except OSError as error:
        return _fail(f"{error}. Fix that, and run the same command again.")


@contextmanager
def _stoppable() -> Iterator[None]:
    def stop(number: int, frame: Any) -> None:
        raise Stopped(number)

    try:
        for number in STOPPING:
            signal.signal(number, stop)
        yield
    finally:
        for number in STOPPING:  # all that is left is to exit
            signal.signal(number, signal.SIG_DFL)


def _fail(message: str, status: int = 1) -> int:
    click.echo(f"Error: {' '.join(redact(message).split())}", err=True)
    return status

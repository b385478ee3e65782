"""The process around a command: signals, errors and the exit status."""

import gc
import signal
import sys
from typing import Any

import click

from pipeline.cli.commands import cli
from pipeline.errors import PipelineError
from pipeline.redaction import redact


class Stopped(BaseException):
    """Not a KeyboardInterrupt, which Click would turn into a bare "Aborted!"."""


def main(arguments: list[str] | None = None) -> None:
    # The imports make millions of lasting objects, and searching them for cycles costs a second.
    gc.set_threshold(200_000, 50, 100)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    status = invoke(arguments)
    gc.freeze()
    sys.exit(status)


def invoke(arguments: list[str] | None) -> int:
    """Run a command, and give its exit status."""
    try:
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
    except OSError as error:
        return _fail(f"{error}. Mend that, and run the same command again.")
    except Stopped as stopped:
        message = "stopped. Run the same command again to go on: finished trials are kept."
        return _fail(message, 128 + stopped.args[0])


def _stop(number: int, frame: Any) -> None:
    raise Stopped(number)


def _fail(message: str, status: int = 1) -> int:
    click.echo(f"Error: {' '.join(redact(message).split())}", err=True)
    return status

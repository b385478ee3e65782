"""All that the command prints."""

import json
import os
import shlex
import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from pipeline.commands.result import Result, Summary
from pipeline.present.text import shorten, show, width

MOST_TABLE_ROWS = 60
PATIENCE_SECONDS = 0.5  # work shorter than this gets no bar
CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")  # a name must not steer a terminal


class ProgressBar:
    """On standard error, and only if that is a terminal."""

    def __init__(self) -> None:
        self._open, self._bar, self._done, self._label = ExitStack(), None, 0.0, ""
        self._since = time.monotonic()

    def __call__(self, label: str, done: float) -> None:
        if label != self._label or done < self._done:
            self.close()
            self._label, self._since = label, time.monotonic()
        self._done = done
        if self._bar is None:
            if not sys.stderr.isatty() or time.monotonic() - self._since < PATIENCE_SECONDS:
                return
            bar: Any = click.progressbar(length=100, label=f"{label:9}", file=sys.stderr, width=30)
            self._bar = self._open.enter_context(bar)
        self._bar.update(round(100 * done) - self._bar.pos)

    def close(self) -> None:
        self._open.close()
        self._bar = None


def print_result(result: Result, as_json: bool, to_stderr: bool = False) -> None:
    if as_json:
        click.echo(json.dumps(result.to_dict()))
    else:
        click.echo("\n\n".join(filter(None, _paragraphs(result.summary))), err=to_stderr)


def _paragraphs(summary: Summary) -> list[str]:
    column = max(map(len, summary.facts), default=0)
    return [
        click.style(_safe(summary.verdict), bold=True) if summary.verdict else "",
        *(_table(caption, rows) for caption, rows in summary.tables if rows),
        "\n".join(f"{name:{column}}  {_safe(fact)}" for name, fact in summary.facts.items()),
        "\n".join(f"{click.style('Note:', fg='yellow')} {_safe(note)}" for note in summary.notes),
        "\n  ".join(["Next:", *map(_pastable, summary.commands)]) if summary.commands else "",
    ]


def _table(caption: str, rows: list[dict[str, Any]]) -> str:
    keys = list(rows[0])
    lines = [keys] + [[shorten(_safe(show(row[key])), 48) for key in keys] for row in rows]
    lines, hidden = lines[: MOST_TABLE_ROWS + 1], len(rows) - MOST_TABLE_ROWS
    for place, key in enumerate(keys):
        widest = max(width(line[place]) for line in lines)
        is_text = any(isinstance(row[key], str) for row in rows)
        for line in lines:
            padding = " " * (widest - width(line[place]))
            line[place] = line[place] + padding if is_text else padding + line[place]
    body = ["  " + "  ".join(line).rstrip() for line in lines]
    more = [f"  … and {hidden:,} more, which --json gives"] if hidden > 0 else []
    return "\n".join([f"{_safe(caption)}:", *body, *more])


def _pastable(command: list[str]) -> str:
    """The environment need not be active, so a program that is not on the path gets its own."""
    program, *arguments = command
    installed = Path(sys.executable).with_name(program)
    found = shutil.which(program)
    if installed.exists() and not (found and installed.samefile(found)):
        inside = installed.is_relative_to(Path.cwd())
        program = os.path.relpath(installed) if inside else str(installed)
    return shlex.join([program, *arguments])


def _safe(text: str) -> str:
    return text.translate(CONTROLS)

"""A result as the command prints it."""

import codecs
import io
import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import click

from pipeline.present.result import Listing, Result
from pipeline.text import shorten, show, width

MOST_TABLE_ROWS = 60
CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")  # a name must not steer a terminal
ASCII_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "×": "x", "÷": "/", "±": "+/-", "²": "^2", "…": "...", "∞": "inf"}
)


def spell_in_any_encoding() -> None:
    """Where the output cannot hold a sign, as in Windows' code pages, it gets the nearest ASCII."""

    def respell(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        signs = error.object[error.start : error.end].translate(ASCII_SIGNS)
        return signs.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("nearest_ascii", respell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="nearest_ascii")


def print_result(result: Result, as_json: bool, to_stderr: bool = False) -> None:
    if as_json:
        click.echo(json.dumps(result.to_dict()))
    else:
        click.echo("\n\n".join(filter(None, _paragraphs(result))), err=to_stderr)


def _paragraphs(result: Result) -> list[str]:
    column = max(map(len, result.facts), default=0)
    return [
        click.style(_safe(result.verdict), bold=True) if result.verdict else "",
        *(_table(*each) for each in (_scores(result), *result.listings) if each.rows),
        "\n".join(f"{name:{column}}  {_safe(fact)}" for name, fact in result.facts.items()),
        "\n".join(f"{click.style('Note:', fg='yellow')} {_safe(note)}" for note in result.notes),
        "\n  ".join(["Next:", *map(_pastable, result.commands)]) if result.commands else "",
    ]


def _scores(result: Result) -> Listing:
    rows = [
        {"": label, "MAE": each.mae, "RMSE": each.rmse, "R²": round(each.r2, 4)}
        | {"mean residual": each.mean_residual}
        for label, each in result.scores.items()
    ]
    return Listing(f"On {result.scored_rows}", rows)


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

"""The entry for `mlflow run`: python -m pipeline.cli.launched COMMAND FOLDER [--name value]…

MLproject declares only the caller's folder, so no default of its own can pass for the user's
choice. Each `-P a_b=x` arrives here as `--a_b x`.
"""

import os
import sys

import click

from pipeline.cli.app import cli
from pipeline.cli.main import main
from pipeline.settings import option


def translate(name: str, pairs: list[str]) -> list[str]:
    """The arguments as the command takes them."""
    given = {option(key[2:]): value for key, value in zip(pairs[::2], pairs[1::2], strict=True)}
    options, positional = [], []
    for each in cli.commands[name].params:
        is_option = isinstance(each, click.Option)
        flag = each.opts[0] if is_option else option(each.opts[0])
        if (value := given.pop(flag, None)) is None:
            continue
        if not is_option:
            positional.append(value)
        elif getattr(each, "is_flag", False) and value.lower() in ("true", "false"):
            options += each.opts[:1] if value.lower() == "true" else each.secondary_opts
        else:  # -P takes a key only once, so a list has commas
            options += [
                f"{flag}={part}" for part in (value.split(",") if each.multiple else [value])
            ]
    unknown = [f"{flag}={value}" for flag, value in given.items()]
    return [name, *options, *unknown, "--", *positional]


if __name__ == "__main__":
    name, folder, *pairs = sys.argv[1:]
    os.chdir(folder)  # the caller's store and paths are relative to it
    main(translate(name, pairs))

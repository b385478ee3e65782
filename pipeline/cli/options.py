"""Click options, made from the one declaration of the settings."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from pipeline.errors import PipelineError
from pipeline.settings import Rule, option, rules

METAVARS = {int: "N", float: "X", str: "TEXT", Path: "FILE"}


class Setting(click.Option):
    """Its value stays as typed, and None unless it was: the declaration checks and defaults it."""

    def __init__(self, name: str, rule: Rule, default: Any) -> None:
        self.rule = rule
        flag = option(name)
        if rule.kind is bool:
            flag += f"/--no-{flag[2:]}"
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        if rule.kind is bool:
            shown = "on" if default else "off"
        super().__init__(
            [flag, name],
            default=None,
            multiple=rule.many,
            metavar="|".join(rule.choices) or METAVARS.get(rule.kind),
            help=rule.help + ("" if shown in (None, "") else f" Default: {shown}."),
        )

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        if self.rule.kind is Path:
            return [CompletionItem(incomplete, type="file")]
        return [CompletionItem(each) for each in self.rule.choices if each.startswith(incomplete)]

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        if not self.rule.many:
            return super().type_cast_value(ctx, value)
        if not value or not isinstance(value, tuple | list):
            return None
        return tuple(value) if self.rule.kind is str else ",".join(value)


class Command(click.Command):
    """Lists the options by section."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (entry := each.get_help_record(ctx)):
                title = each.rule.section if isinstance(each, Setting) else "Options"
                sections.setdefault(title, []).append(entry)
        for title, entries in sections.items():
            with formatter.section(title):
                formatter.write_dl(entries)


def settings(declaration: type, *chosen: str) -> list[click.Parameter]:
    """The options of whole sections, or of single settings."""
    defaults = {each.name: each.default for each in fields(declaration)}
    return [
        Setting(name, rule, defaults[name])
        for name, rule in rules(declaration).items()
        if name in chosen or rule.section in chosen
    ]


class Data(click.Path):
    """A file, or "-" for standard input."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-":
            return value
        if not (path := Path(value)).exists():
            raise PipelineError(f'there is no file "{value}". Check the path.')
        return path

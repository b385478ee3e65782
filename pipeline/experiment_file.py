"""Reads an experiment file: TOML with data, settings, search ranges and variants."""

import itertools
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline import keywords
from pipeline.errors import PipelineError, require_format, suggest
from pipeline.request import Request
from pipeline.settings import SEARCHABLE, Generator, Settings, is_range, parse, rules

FORMAT = 1
PARTS = ("format", "data", "generate", "search", "variants")
MOST_VARIANTS = 200
TomlTable = Mapping[str, Any]


def build_request(data: Any, config: Path | None, values: Mapping[str, Any]) -> Request:
    given = parse(Settings, values)
    return (read_experiment(config) if config else Request()).overruled(data, given)


def read_experiment(path: Path) -> Request:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise PipelineError(f"cannot read {path} ({error.strerror}). Check --config.") from None
    except UnicodeDecodeError:
        raise PipelineError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise PipelineError(f"{path} is not valid TOML: {error}. Fix that line.") from None
    try:
        return _interpret(content, path)
    except PipelineError as error:
        raise PipelineError(f"{path}: {error}") from None


def _interpret(content: TomlTable, path: Path) -> Request:
    shared = _with_known_keys(content, PARTS)
    require_format(_typed(shared.pop("format", FORMAT), int, "format"), FORMAT, "it")
    named = _typed(shared.pop("variants", {}), dict, "variants")
    variants = {}
    for name, own in (named or {"": {}}).items():
        own = _with_known_keys(_typed(own, dict, f"variants.{name}"), PARTS[1:-1])
        merged = _merged(shared, own)
        lists = {key: value for key, value in merged.items() if _lists_variants(key, value)}
        if single := sorted({"name", "experiment", "repeats"} & {*own, *lists}):
            raise PipelineError(
                f'all variants must share one "{single[0]}". Give it at the top of the file.'
            )
        for values in itertools.product(*lists.values()):
            request = _request(merged | dict(zip(lists, values, strict=True)), path)
            request = replace(request, stem=name, shown=tuple(lists))
            variants[request.label] = request
            if len(variants) > MOST_VARIANTS:
                raise PipelineError(f"it has more than {MOST_VARIANTS} variants. Split it up.")
    if list(variants) == [""]:
        return variants[""]
    common = {key: value for key, value in shared.items() if not _lists_variants(key, value)}
    return replace(_request(common, path), variants=variants)


def _merged(shared: TomlTable, own: TomlTable) -> dict[str, Any]:
    """A variant's value beats a shared value or range, and so does its range."""
    ranges, own_ranges = _searched(shared), _searched(own)
    merged = {key: value for key, value in shared.items() if key not in own_ranges} | dict(own)
    outer, inner = (keywords.spell(each.get("model_arg", ())) for each in (shared, own))
    if outer:
        open_ones = keywords.searched(own_ranges)
        kept = {key: value for key, value in keywords.read(outer).items() if key not in open_ones}
        merged["model_arg"] = kept | keywords.read(inner)
    fixed = {*own, *keywords.range_names(inner)}
    merged["search"] = {key: span for key, span in ranges.items() if key not in fixed} | own_ranges
    if "data" in own:
        merged.pop("generate", None)
    elif "generate" in own:
        merged.pop("data", None)
        merged["generate"] = _part(shared, "generate") | _part(own, "generate")
    return merged


def _request(content: TomlTable, path: Path) -> Request:
    given = parse(Settings, {key: value for key, value in content.items() if key not in PARTS})
    if "reference" in given:
        given["reference"] = path.parent / given["reference"].expanduser()
    searched = _searched(content)
    if both := sorted(
        searched.keys() & {*given, *keywords.range_names(given.get("model_arg", ()))}
    ):
        raise PipelineError(f'"{both[0]}" has both a value and a search range. Keep one.')
    ranges = {name: _range(name, span) for name, span in searched.items()}
    return Request(_data(content, path), given, ranges, file=path)


def _data(content: TomlTable, path: Path) -> Any:
    data = content.get("data")
    if "generate" in content:
        if data is not None:
            raise PipelineError("it has both data and [generate]. Keep one.")
        return Generator(**parse(Generator, _part(content, "generate")))
    if data is None:
        return None
    if isinstance(data, str):
        return path.parent / Path(data).expanduser()
    inline = _with_known_keys(_typed(data, dict, "data"), (), ("columns", "rows"))
    columns, rows = (_typed(inline.get(key), list, f"data.{key}") for key in ("columns", "rows"))
    if len({_typed(name, str, "a column's name") for name in columns}) < len(columns):
        raise PipelineError("data.columns has a name twice. Rename one.")
    for number, row in enumerate(rows, start=1):
        if len(_typed(row, list, f"row {number}")) != len(columns):
            raise PipelineError(f"row {number} has {len(row)} values for {len(columns)} columns.")
    return {name: [row[place] for row in rows] for place, name in enumerate(columns)}


def _searched(content: TomlTable) -> dict[str, Any]:
    """[search], with each of a factory's keywords under a name of its own."""
    table = _part(content, "search")
    found = {key: span for key, span in table.items() if key.startswith(keywords.PREFIX)}
    rest = {key: span for key, span in table.items() if key not in found}
    hint = " A keyword of your own network is searched as model_arg.NAME."
    found |= _with_known_keys(rest, ("model_arg",), SEARCHABLE, hint)
    nested = _typed(found.pop("model_arg", {}), dict, "search.model_arg")
    return found | {keywords.PREFIX + key: span for key, span in nested.items()}


def _range(name: str, span: Any) -> tuple[Any, ...]:
    values = tuple(_typed(span, list, f"search.{name}"))
    if name.startswith(keywords.PREFIX):
        takes_options = not is_range(values)
        if not all(isinstance(each, str | int | float) for each in values):
            raise PipelineError(f"search.{name} takes numbers, text, or true and false.")
    else:
        rule = rules(Settings)["hidden" if name == "width" else name]
        lowest = 1 if name == "batch_size" else rule.at_least  # a batch of 0 is the largest
        values = replace(rule, many=True, at_least=lowest).parse(name, values)
        takes_options = bool(rule.choices) or (name == "batch_size" and len(values) > 2)
    if takes_options and values:
        return tuple(dict.fromkeys(values)) if isinstance(values[0], str) else values
    if len(values) != 2 or values[0] >= values[1]:
        wanted = "a list of options" if takes_options else "[low, high]"
        raise PipelineError(f"search.{name} must be {wanted}, not {span}.")
    return values


def _lists_variants(key: str, value: Any) -> bool:
    """For a setting that is itself a list, such as hidden, that takes a list of lists."""
    if key in PARTS or not isinstance(value, list):
        return False
    if rules(Settings)[key].many:
        return any(isinstance(each, list) for each in value)
    if not value:
        raise PipelineError(f'"{key}" is an empty list. Give a value, or leave it out.')
    return True


def _with_known_keys(
    table: TomlTable,
    parts: tuple[str, ...],
    keys: tuple[str, ...] = tuple(rules(Settings)),
    hint: str = "",
) -> dict[str, Any]:
    spelt = {key.replace("-", "_"): value for key, value in table.items()}
    for key in spelt:
        if key in parts + keys:
            continue
        if key in rules(Settings):
            raise PipelineError(
                f'"{key}" does not belong in that table. Move it above the first [table] line.'
            )
        raise PipelineError(f'there is no key "{key}". {suggest(key, parts + keys)}{hint}')
    return spelt


def _part(content: TomlTable, name: str) -> dict[str, Any]:
    return _typed(content.get(name, {}), dict, name)


def _typed(value: Any, kind: type, name: str) -> Any:
    if not isinstance(value, kind):
        wanted = {dict: "a [table]", list: "a list", int: "a whole number", str: "text"}[kind]
        raise PipelineError(f"{name} must be {wanted}, not {value!r}.")
    return value

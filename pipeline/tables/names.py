"""Matches column names as people type them."""

import re
from collections.abc import Collection, Sequence

from pipeline.errors import PipelineError, suggest
from pipeline.serving.spelling import fold


def bare(name: str) -> str:
    """What "Sale Price", "sale_price" and "salePrice" have in common."""
    return re.sub(r"[ _]|(?<=\w)-(?=\w)|^#(?=.)", "", fold(name))


def quoted(text: object) -> str:
    """A name or a value for a one-line message."""
    shown = " ".join(str(text).split())
    shown = "".join(letter if letter.isprintable() else "\ufffd" for letter in shown)
    return f'"{shown if len(shown) <= 80 else shown[:79] + "…"}"'


def find_name(typed: str, names: Collection[str], table: str) -> str | None:
    if typed in names:
        return typed
    for simplify in (str.strip, fold, bare):
        wanted = simplify(typed)
        found = [name for name in names if simplify(name) == wanted]
        if len(found) > 1:
            raise PipelineError(
                f"{quoted(typed)} could be {' or '.join(map(quoted, found))} in {table}. "
                "Spell it exactly."
            )
        if found:
            return found[0]
    return None


def find_names(wanted: Sequence[str], names: Collection[str], table: str) -> dict[str, str]:
    """The table's name for each wanted one that it has. No column stands in for two."""
    free = dict.fromkeys(names)
    found = {name: name for name in wanted if free.pop(name, False) is None}
    for name in wanted:
        if name not in found and (match := find_name(name, free, table)) is not None:
            found[name] = match
            del free[match]
    return found


def require_names(wanted: Sequence[str], names: Collection[str], table: str) -> dict[str, str]:
    found = find_names(wanted, names, table)
    absent = [name for name in wanted if name not in found]
    if not absent:
        return found
    listed = ", ".join(map(quoted, absent[:12])) + (", …" if len(absent) > 12 else "")
    spare = [quoted(name)[1:-1] for name in names if name not in found.values()]
    advice = suggest(absent[0], spare) if spare else "Add it to the table."
    if len(wanted) > 1 and (len(absent) > 1 or not advice.startswith("Did")):
        advice = (
            f"The model needs {'them' if len(absent) > 1 else 'it'}, though cells may be empty."
        )
    raise PipelineError(f"{table} has no column{'s' * (len(absent) > 1)} {listed}. {advice}")

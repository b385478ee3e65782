"""What the MLflow UI shows as the description of a run, a model or a version: Markdown."""

import re
from typing import Any

from pipeline.present.result import Listing, Result
from pipeline.serving.encoding import Column
from pipeline.text import shorten, show
from pipeline.tracking.example import made_up_row

LONGEST = 5000  # characters, which is what a version's description may have
MOST_TABLE_ROWS = 30
# Signs that would start a tag, a link, a mention, emphasis or a table's cell.
MARKUP = re.compile(r"[\\`*\[\]<>|~#&@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
ADDRESS = re.compile(r"(runs:/[0-9a-f]{32}|models:/m-[0-9a-f]{32}|models:/[\w.-]+/\d+)")


def of_run(result: Result) -> str:
    """The outcome and the warnings come first, since the UI folds away all but a few lines."""
    failed = [f"**Failed:** {_text(result.failure)}"] if result.failure else []
    links_first = sorted(result.facts.items(), key=lambda item: "runs:/" not in item[1])
    facts = [f"- **{_text(label)}:** {_text(fact)}" for label, fact in links_first]
    return _page([*failed, *_outcome(result), *map(_table, result.listings), "\n".join(facts)])


def of_model(result: Result) -> str:
    """The signature calls every input "any", so that it refuses none. This says what each is."""
    assert result.model
    plan, example = result.model.plan, made_up_row(result.model.plan)
    inputs = [
        {"input": name, "type": _type_of(column), "made-up example": str(example[name])}
        for name, column in {column["name"]: column for column in plan["columns"]}.items()
    ]
    made = "Corrected on" if "corrected_from" in result.tags else "Trained on"
    origin = f" {made} {result.params['data']}." if "data" in result.params else ""
    purpose = _text(f'Predicts "{plan["target"]}".{origin}')
    return _page([*_outcome(result), purpose, _table(Listing("Inputs", inputs))])


def of_registered_model(name: str, target: str) -> str:
    return _text(
        f'Predicts "{target}". Load models:/{name}@champion. A new version becomes the champion '
        "only if it wins a comparison, whose outcome is in that version's gate tags."
    )


def _outcome(result: Result) -> list[str]:
    notes = [note for note in dict.fromkeys(result.notes) if note != result.failure]
    return [_text(result.verdict), *(f"**Warning:** {_text(note)}" for note in notes)]


def _type_of(column: Column) -> str:
    if column["reading"]["type"] == "boolean":
        return "true or false"
    unit = column["reading"]["unit"]
    return column["kind"] + (f" ({unit})" if unit else "")


def _table(listing: Listing) -> str:
    def line(cells: list[Any]) -> str:
        # The UI puts no space between columns.
        return "".join(f"| {_text(shorten(show(cell), 60))}&emsp;" for cell in cells) + "|"

    if not listing.rows:
        return ""
    keys, hidden = list(listing.rows[0]), len(listing.rows) - MOST_TABLE_ROWS
    body = [line([row[key] for key in keys]) for row in listing.rows[:MOST_TABLE_ROWS]]
    more = ["", f"… and {hidden:,} more."] if hidden > 0 else []
    caption = f"**{_text(listing.caption)}**"
    return "\n".join([caption, "", line(keys), "| --- " * len(keys) + "|", *body, *more])


def _page(blocks: list[str]) -> str:
    """As many whole lines as fit."""
    page, cut = "\n\n".join(filter(None, blocks)), "\n\n…"
    return page if len(page) <= LONGEST else page[: LONGEST - len(cut)].rsplit("\n", 1)[0] + cut


def _text(text: str) -> str:
    """A user's names stay text. Only the address of a run or a version becomes a link."""
    parts = ADDRESS.split(" ".join(text.split()))  # text, address, text, …
    return "".join(
        _link(part) if place % 2 else MARKUP.sub(lambda sign: f"&#{ord(sign[0])};", part)
        for place, part in enumerate(parts)
    )


def _link(address: str) -> str:
    match address.split("/"):
        case ["runs:", run]:
            return f"[{address}](#/runs/{run})"
        case ["models:", name, version]:
            return f"[{address}](#/models/{name}/versions/{version})"
    return address

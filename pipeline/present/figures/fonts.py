"""Finds a font for a user's words, so that no figure shows boxes in place of letters."""

from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import get_data_path
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path

from pipeline.present.text import shorten, width

BUNDLED = Path(get_data_path(), "fonts", "ttf")
REGULAR, BOLD = BUNDLED / "DejaVuSans.ttf", BUNDLED / "DejaVuSans-Bold.ttf"
POINT = 0.75  # points to a pixel
OWN_SYMBOLS = "−…"  # what a label may add to a name


def legible(name: str, generic: str, limit: int = 28) -> str:
    """The name, shortened; or the generic word, if no installed font can draw it."""
    short = shorten(name, limit)
    return short if short and _font_for(short) else generic


def lettering(text: str, size: float, bold: bool = False) -> dict[str, Any]:
    """Arguments that make Matplotlib draw this text as it is written, `size` pixels high."""
    path = BOLD if bold and _covers(BOLD, text) else _font_for(text) or REGULAR
    font = FontProperties(fname=path, size=size * POINT)
    return {"fontproperties": font, "parse_math": False, "usetex": False}


def length(text: str, size: float) -> float:
    """In pixels."""
    font = lettering(text, size)["fontproperties"]
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / POINT


def fitted(text: str, room: float, size: float) -> str:
    """The text, shortened until it is at most `room` pixels long."""
    limit = width(text)
    while limit > 3 and limit * size > room and length(shorten(text, limit), size) > room:
        limit -= 1 + limit // 12
    return shorten(text, limit)


def _font_for(text: str) -> Path | None:
    if _covers(REGULAR, text):
        return REGULAR
    return next((path for path in _installed() if _covers(path, text + OWN_SYMBOLS)), None)


def _covers(path: Path, text: str) -> bool:
    if text.isascii() and text.isprintable() and path in (REGULAR, BOLD):
        return True
    try:
        font = FT2Font(str(path))
    except (OSError, RuntimeError):  # removed since Matplotlib listed it
        return False
    return font.scalable and all(font.get_char_index(ord(letter)) for letter in text)


@cache
def _installed() -> list[Path]:
    """Plain sans-serif faces first. A "last resort" font has a box for every letter."""
    faces = sorted(
        (
            face
            for face in fontManager.ttflist
            if "lastresort" not in face.name.replace(" ", "").lower()
        ),
        key=lambda face: (face.style != "normal", face.weight != 400, "Sans" not in face.name),
    )
    return list(dict.fromkeys(Path(face.fname) for face in faces))

"""A user's names in a figure, which never shows boxes in place of letters."""

import string
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

from pipeline.text import shorten

OWN_LETTERS = string.ascii_letters + string.digits + " (),.:−…"  # what a label adds to a name


def legible(name: str, generic: str, limit: int = 22) -> str:
    """The name, shortened; or the generic word, if no installed font can draw it."""
    short = shorten(name, limit)
    return short if short and _font_for(short) else generic


def choose_fonts(figure: Figure) -> None:
    """Give each text that is not plain ASCII a font that has all of its letters."""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.get_fontproperties().set_file(_font_for(text.get_text()))


@cache
def _font_for(text: str) -> str | None:
    """The file of the default font if that will do, or else of the plainest font that will."""
    faces = sorted(
        fontManager.ttflist,
        key=lambda face: (face.style != "normal", face.weight != 400, "Sans" not in face.name),
    )
    # A "last resort" font claims every letter, and draws a box for it.
    others = [
        face.fname for face in faces if "lastresort" not in face.name.replace(" ", "").lower()
    ]
    for file in [findfont(FontProperties(family=["DejaVu Sans"])), *others]:
        try:
            font = get_font(file)
        except (OSError, RuntimeError):  # removed since Matplotlib listed it
            continue
        if all(font.get_char_index(ord(letter)) for letter in text + OWN_LETTERS):
            return file
    return None

"""The errors that a user can mend. Any other exception is a fault of ours."""

from collections.abc import Iterable
from difflib import get_close_matches


class PipelineError(ValueError):
    """One line that names the cause and the next step."""


class DivergedError(PipelineError):
    """Training left no usable model."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence with the nearest match for a mistyped name, or else the names to choose from."""
    names = {name.casefold(): name for name in known}
    if nearest := get_close_matches(typed.casefold(), names, n=1):
        return f'Did you mean "{names[nearest[0]]}"?'
    shown = ", ".join(f'"{name}"' for name in list(names.values())[:12])
    return f"Choose from {shown}{', …' if len(names) > 12 else '.'}"


def require_format(found: int, newest: int, what: str) -> None:
    if found > newest:
        raise PipelineError(
            f"{what} has format {found}, and this version reads up to {newest}. "
            "Upgrade regression-pipeline."
        )

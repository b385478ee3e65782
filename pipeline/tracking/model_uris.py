"""The ways to name a model in a store. Each function gives None for a URI of another form."""

import re


def version_in(uri: str) -> tuple[str, str] | None:
    """The name and "1", "latest" or "@alias", of models:/NAME/1 and the like."""
    found = re.fullmatch(r"models:/([^/@]+)(?:/([^/]+)|(@[^/]+))/?", uri)
    return (found[1], found[2] or found[3]) if found else None


def model_id_in(uri: str) -> str | None:
    found = re.fullmatch(r"models:/(m-[\w-]+)/?", uri)
    return found[1] if found else None


def run_id_in(uri: str) -> str | None:
    """Of runs:/ID, which stands for the latest model that the run logged."""
    found = re.fullmatch(r"runs:/+([^/]+)(?:/model)?/?", uri)
    return found[1] if found else None

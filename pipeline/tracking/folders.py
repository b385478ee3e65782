"""Where a store keeps files on this machine, and how MLflow spells such a place."""

from pathlib import Path
from urllib.parse import unquote, urlparse
from urllib.request import url2pathname


def local_path(location: str) -> Path | None:
    """None for a place on a server. MLflow decodes "%20" even in a plain path."""
    if location.startswith("file:"):
        return Path(url2pathname(urlparse(location).path))
    return Path(unquote(location)) if Path(location).is_absolute() else None


def has_file_store(folder: Path) -> bool:
    """Whether its mlruns/ is a store of MLflow's older kind, with no database."""
    return any((folder / "mlruns").glob("*/meta.yaml"))


def artifact_root(database: Path) -> Path:
    """Where new experiments go. A file store would take each folder in it for one of its own."""
    folder = database.resolve().parent
    return folder / ("mlartifacts" if has_file_store(folder) else "mlruns")

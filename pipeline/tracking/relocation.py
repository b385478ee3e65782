"""Points a SQLite store at its own files, after its folder was copied or moved.

MLflow records absolute paths, and nothing of where the database was. So the old folder is worked
out from the paths: if /old/mlruns/houses is recorded, and mlruns/houses beside the database holds
that experiment's runs, then /old has become the database's folder.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from pipeline.tracking.folders import local_path

Moves = Mapping[Path, Path]  # from an old folder to the one that has taken its place

# Where MLflow keeps paths: the table, the column, and which rows.
PATHS = (
    ("experiments", "artifact_location", "TRUE"),
    ("runs", "artifact_uri", "TRUE"),
    ("logged_models", "artifact_location", "TRUE"),
    ("model_versions", "source", "TRUE"),
    ("model_versions", "storage_location", "TRUE"),
    ("trace_tags", "value", "key = 'mlflow.artifactLocation'"),
)
# Each experiment's folder, now and when its runs were made, and the IDs of what it holds.
CONTENTS = """
    SELECT folder, group_concat(id) FROM (
        SELECT artifact_location AS folder, NULL AS id FROM experiments
        UNION ALL
        SELECT replace(artifact_uri, '/' || run_uuid || '/artifacts', ''), run_uuid FROM runs
        UNION ALL
        SELECT replace(artifact_location, '/models/' || model_id || '/artifacts', ''), model_id
        FROM logged_models
    ) WHERE folder IS NOT NULL GROUP BY folder
"""


def find_moves(connection: sqlite3.Connection, database: Path) -> Moves:
    """`database` is the resolved path of the store that `connection` reads."""
    born = _birth_of(connection)
    moves: dict[Path, Path] = {}
    for location, ids in connection.execute(CONTENTS).fetchall():
        folder = local_path(location)
        if folder and (move := _find_move(folder, set((ids or "").split(",")), database, born)):
            moves.setdefault(*move)
    return moves


def apply_moves(connection: sqlite3.Connection, database: Path, moves: Moves) -> None:
    """In one transaction. A store with nothing to change is not written to."""
    if moves:
        changes = list(_changes(connection, database, moves, PATHS))
    else:  # a guess may say where new files go, but never where old ones are
        changes = list(_changes(connection, database, _guess_move(connection, database), PATHS[:1]))
    with connection:
        for statement, *values in changes:
            connection.execute(statement, values)


def current_path(recorded: Path, database: Path, moves: Moves) -> Path:
    """Files that were left behind are still read where they are."""
    moved = _moved(recorded, database, moves)
    return moved if _exists(moved) or not _exists(recorded) else recorded


def _find_move(
    folder: Path, ids: set[str], database: Path, born: int | None
) -> tuple[Path, Path] | None:
    """Tries the nearest folders first. The database may lie deeper, as in project/db/mlflow.db."""
    for new in database.parents:
        for old in folder.parents:
            original = old / database.relative_to(new)
            if _is_same(old, new) or _is_same(original, database):
                return None
            here = new / folder.relative_to(old)
            if here.resolve() == folder:  # only a link to it
                return None
            if born and _birth(original) == born:
                return old, new
            # Further up, a folder with the same runs may be a backup of one that is still in use.
            if (new == database.parent or not _exists(folder)) and _holds(here, ids):
                return old, new
    return None


def _changes(
    connection: sqlite3.Connection, database: Path, moves: Moves, paths: Sequence[tuple[str, ...]]
) -> Iterator[tuple[str, str, int]]:
    for table, column, condition in paths:
        # An experiment's path says where new files go, which is never into the original.
        follow = _moved if table == "experiments" else current_path
        rows = connection.execute(f"SELECT rowid, {column} FROM {table} WHERE {condition}")
        for row, location in rows.fetchall():
            old = local_path(location or "")
            if old and (new := follow(old, database, moves)) != old:
                yield f"UPDATE {table} SET {column} = ? WHERE rowid = ?", new.as_uri(), row


def _moved(path: Path, database: Path, moves: Moves) -> Path:
    for above in path.parents:
        if above == database.parent or above in moves.values():  # a copy may be in its original
            break
        if above in moves:
            return moves[above] / path.relative_to(above)
    return path


def _guess_move(connection: sqlite3.Connection, database: Path) -> Moves:
    """For a store with no models to go by: the folder in which MLflow made it, if that is gone."""
    query = """
        SELECT artifact_location FROM experiments
        WHERE artifact_location LIKE '%/mlruns/0' AND NOT EXISTS (SELECT 1 FROM logged_models)
    """
    folders = (local_path(location) for (location,) in connection.execute(query))
    homes = (folder.parent.parent for folder in folders if folder)
    return {home: database.parent for home in homes if not _exists(home)}


def _holds(folder: Path, ids: set[str]) -> bool:
    inside = (each for each in (folder, folder / "models") if _exists(each) and each.is_dir())
    return any(entry.name in ids for each in inside for entry in each.iterdir())


def _exists(path: Path) -> bool:
    """For this user. `Path.exists` raises in a folder that is closed, such as another's home."""
    return os.access(path, os.R_OK)


def _is_same(one: Path, other: Path) -> bool:
    return _exists(one) and _exists(other) and one.samefile(other)


def _birth(database: Path) -> int | None:
    if not _exists(database):
        return None
    try:  # as immutable, it is read with no lock, and with no file made beside it
        with closing(sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)) as connection:
            return _birth_of(connection)
    except sqlite3.Error:
        return None


def _birth_of(connection: sqlite3.Connection) -> int | None:
    """The millisecond in which a store was made, which only its copies share."""
    query = "SELECT min(creation_time) FROM experiments WHERE experiment_id = 0"
    return connection.execute(query).fetchone()[0]

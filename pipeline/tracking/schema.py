"""Refuses a database of another MLflow version, which MLflow's client would migrate in place."""

import shlex
from functools import cache
from importlib import resources

import mlflow
import sqlalchemy
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from pipeline.redaction import redact
from pipeline.tracking.failures import StoreError


def has_current_tables(engine: sqlalchemy.Engine, uri: str) -> bool:
    """False for a database in which MLflow has no tables yet. It only reads."""
    with engine.connect() as connection:
        revisions = MigrationContext.configure(connection).get_current_heads()
        tables = sqlalchemy.inspect(connection).get_table_names()
    shown, installed = redact(uri), f"the installed MLflow {mlflow.__version__}"
    if not {"experiments", "runs", "metrics"} <= set(tables):
        if revisions or (tables and engine.name == "sqlite"):
            raise StoreError(
                f"{shown} holds another program's tables, and is not an MLflow store. "
                "Set MLFLOW_TRACKING_URI to a database of its own."
            )
        return False
    known = _known_revisions()
    if revisions == known[:1]:
        return True
    if not set(revisions) <= set(known):
        raise StoreError(
            f"the MLflow store {shown} was made by a newer MLflow than {installed}. "
            "Install the version that made it, such as with: pip install --upgrade mlflow"
        )
    raise StoreError(
        f"the MLflow store {shown} was made by an older MLflow than {installed}, and is left as "
        "it is. Install the version that made it, or set MLFLOW_TRACKING_URI to another store. "
        "Or upgrade it, after which the older MLflow cannot open it: make a backup "
        f"({_backup_advice(uri)}), then run: mlflow db upgrade {shlex.quote(shown)}"
    )


@cache
def _known_revisions() -> tuple[str, ...]:
    """Of the installed MLflow's migrations, newest first."""
    scripts = ScriptDirectory(str(resources.files("mlflow") / "store" / "db_migrations"))
    return tuple(script.revision for script in scripts.walk_revisions())


def _backup_advice(uri: str) -> str:
    url = sqlalchemy.make_url(uri)
    if url.get_backend_name() == "sqlite":
        return shlex.join(["cp", str(url.database), f"{url.database}.backup"])
    return "with pg_dump" if url.get_backend_name() == "postgresql" else "a dump of the database"

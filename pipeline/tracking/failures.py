"""What went wrong with the store, in one line, and whether waiting could mend it."""

import re
import traceback

from pipeline.errors import PipelineError
from pipeline.redaction import redact


class StoreError(PipelineError):
    """The store could not be reached, or refused a request."""


class MissingError(StoreError):
    """The store has no such experiment, run or model."""


class TakenError(StoreError):
    """The store already has an experiment or model of that name."""


class ReadOnlyError(StoreError):
    """The store can be read, but not written."""


class AwayError(StoreError):
    """The store does not answer, but may come back."""


def read_only_error(uri: str) -> ReadOnlyError:
    return ReadOnlyError(
        f"the MLflow store {uri} is read-only. "
        "Make it writable, or set MLFLOW_TRACKING_URI to another."
    )


def explain(error: Exception, address: str) -> StoreError:
    """The error to show for one that a call to the store raised.

    It may be of any class: MLflow passes on those of each artifact store's own library.
    """
    uri = redact(address)
    chain: list[BaseException] = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    code = getattr(error, "error_code", None)
    known = {"RESOURCE_DOES_NOT_EXIST": MissingError, "RESOURCE_ALREADY_EXISTS": TakenError}
    if code in known:
        return known[code](f"{_one_line(error, address)}, in the MLflow store {uri}.")

    reason = _one_line(chain[-1], address)
    if re.search("disk is full|No space left|quota exceeded", reason):
        return StoreError(f"no disk space is left for the MLflow store {uri}. Free some.")
    if re.search("must be in the 'active' state. Current state is deleted", reason):
        return StoreError(
            f"the run, or its experiment, was deleted from the MLflow store {uri}. "
            "Restore it, or choose another with --experiment."
        )
    if re.search("readonly database|read-only transaction|permission denied for table", reason):
        return read_only_error(uri)
    # SQLite has no connection to lose: of its operational errors, only a lock passes.
    can_pass = not uri.startswith("sqlite:") or "is locked" in reason
    # A server answers 500 for its own artifact store, which it has already tried again.
    of_files = _is_from_artifact_store(error)
    if of_files and re.search("too many 500 error|500 Server Error", reason):
        return StoreError(
            f"the artifact store behind the MLflow server {uri} failed. The server's log has the "
            "cause: check its credentials, and that it has room."
        )
    if can_pass and any(map(_is_outage, chain)):
        return AwayError(
            f"the MLflow store {uri} is not available ({reason}). "
            "Check that it is running, and that MLFLOW_TRACKING_URI is right."
        )
    if isinstance(chain[-1], ModuleNotFoundError):
        return StoreError(
            f'the MLflow store {uri} needs the Python package "{chain[-1].name}". Install it.'
        )
    if of_files:
        return StoreError(
            f"the artifact store that holds the files of {uri} failed ({reason}). "
            "Check that it can be reached and written to, and that its credentials are valid."
        )
    if code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
        return StoreError(
            f"the MLflow store {uri} refused access. Check MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        )
    return StoreError(
        f"the MLflow store {uri} failed ({reason}). Fix that, or set MLFLOW_TRACKING_URI."
    )


def _is_from_artifact_store(error: Exception) -> bool:
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    return any(module.startswith("mlflow.store.artifact") for module in modules)


def _is_outage(error: BaseException) -> bool:
    """Of the network, of the database, or of what lies behind a server or a proxy."""
    from requests import exceptions as network
    from sqlalchemy.exc import OperationalError

    dropped = (network.ConnectionError, network.Timeout, network.ChunkedEncodingError)
    return (
        isinstance(error, (*dropped, network.RetryError, OperationalError))
        or getattr(error, "error_code", 0) in ("TEMPORARILY_UNAVAILABLE", "REQUEST_LIMIT_EXCEEDED")
        or bool(
            re.search(r"error code (429|50[234]) |^(429 Client|50[234] Server) Error", str(error))
        )
    )


def _one_line(error: BaseException, address: str) -> str:
    text = re.sub(r"\s+", " ", redact(str(error), like=address))
    return text[:400].strip(" .") or type(error).__name__

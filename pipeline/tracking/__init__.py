"""Everything that touches MLflow: the store, runs, the packaged model and the registry."""

import os

# MLflow reads both as it is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "true")

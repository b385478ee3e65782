"""MLflow: the store, runs, the packaged model and the registry."""

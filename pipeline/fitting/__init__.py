"""The steps from a table to a model. They report to a listener and know nothing of MLflow."""

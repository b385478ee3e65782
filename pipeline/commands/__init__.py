"""One file a stage. Each does its work and puts it on record in MLflow."""

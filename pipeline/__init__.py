"""A table in, a tuned, bias-corrected PyTorch regression model in the MLflow registry out."""

__version__ = "0.1.0"

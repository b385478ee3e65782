"""The Optuna study, and where its cohorts run."""

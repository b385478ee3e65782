"""Raw rows to predictions. These are exactly the files that are copied into each model.

They run where this project is not installed, so they import each other by relative names.
"""

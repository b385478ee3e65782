"""Scalers, networks, optimizers and the cohort, on torch and NumPy alone.

Tensors are laid out (member, row, feature) throughout.
"""

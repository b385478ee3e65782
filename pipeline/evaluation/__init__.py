"""Scores, the correction, intervals, drift and the gate."""

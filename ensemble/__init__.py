"""Combining out-of-fold predictions, and scoring the result honestly."""

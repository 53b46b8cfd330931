"""Stackyard."""

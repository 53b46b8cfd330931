"""A fitted ensemble: predict, save and load."""

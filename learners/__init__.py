"""Base models: feature views, search spaces, cross-validation and saving."""

"""What is predicted: tables, schema, labels, folds and metrics."""

"""From a table to runs, a final model and its test."""

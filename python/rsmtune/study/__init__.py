"""Joins a strategy to a model or an objective: evaluation, the journal, workers, results."""

"""Strategies. Each proposes batches of trials and is told their outcomes; none knows a model."""

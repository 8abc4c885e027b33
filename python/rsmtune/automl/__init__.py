"""The combined choice of preprocessing, model and settings, and ensembles of the best."""

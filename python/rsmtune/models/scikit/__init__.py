"""Working with scikit-learn: its estimators as models, and its scorers as callers."""

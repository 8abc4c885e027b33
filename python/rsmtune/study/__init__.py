"""The public studies, `tune`, `factorial_cv` and `minimize`, and their results."""

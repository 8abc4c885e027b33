"""The default strategy inside other tuning frameworks."""

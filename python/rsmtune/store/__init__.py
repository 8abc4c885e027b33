"""The study folder, and each format in it."""

"""`python -m rsmtune`."""

from rsmtune.cli import app

app(prog_name="rsmtune")

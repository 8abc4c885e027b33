"""The `rsmtune` command. Heavy imports wait until a command runs."""

from rsmtune.cli.commands import app

__all__ = ["app"]

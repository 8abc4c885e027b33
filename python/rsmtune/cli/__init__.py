"""The `rsmtune` command. Heavy imports wait until a command runs."""

from importlib import import_module

from rsmtune.cli.application import app

# Importing a module adds its commands, in the order in which the help lists them.
for _name in ("studies", "pricing"):
    import_module(f"rsmtune.cli.{_name}")

__all__ = ["app"]

"""The errors that users meet. Each becomes a condition class of the same kind in R."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class RsmtuneError(Exception):
    """Base class of every error that rsmtune raises on purpose."""


class InputError(RsmtuneError, ValueError):
    """An argument, a column or a file breaks a rule."""


class SetupError(RsmtuneError):
    """The machine lacks something: a package, a GPU or a data set."""


class MissingPackageError(SetupError):
    """A Python package that this call needs is not installed. R then installs it."""

    def __init__(self, package: str) -> None:
        super().__init__(package)
        self.package = package

    def __str__(self) -> str:
        return f"The Python package {self.package} is not installed: pip install {self.package}"


class StudyError(RsmtuneError):
    """A study cannot go on: its folder belongs to another study, or no run succeeded."""


class DivergedError(RsmtuneError):
    """A fit did not converge, or ended far worse than one flat rate."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in reading a stored file as damage to that file."""
    try:
        yield
    except RsmtuneError:
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise StudyError(
            f"{path} is damaged or missing ({type(error).__name__}: {error}). Restore it from a "
            "copy, or delete summary.json and repeat the study's command to fit the model again."
        ) from error

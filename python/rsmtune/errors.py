"""The errors that users meet. Each becomes a condition class of the same kind in R."""


class RsmtuneError(Exception):
    """Base class of every error that rsmtune raises on purpose."""


class InputError(RsmtuneError, ValueError):
    """An argument, a column or a file breaks a rule."""


class SetupError(RsmtuneError):
    """The machine lacks something: a package, a GPU or a data set."""


class StudyError(RsmtuneError):
    """A study cannot go on: its folder belongs to another study, or no run succeeded."""


class DivergedError(RsmtuneError):
    """Training gave values that are not finite."""

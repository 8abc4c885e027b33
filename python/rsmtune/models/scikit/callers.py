"""Refusing the uses of an estimator in which scikit-learn would drop its exposure.

Its scorers call ``predict(X)`` alone, and so would compare annual rates with claim counts. An
estimator is not told who calls it, so the call stack is the only place to find that out.
"""

import inspect
from collections.abc import Iterator
from types import FrameType

from sklearn import get_config

from rsmtune.errors import InputError


def _callers(module: str) -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == module:
            yield frame


def _refuse(vector: str) -> None:
    raise InputError(
        f"scikit-learn's scorers call `predict` without the {vector}, and would score the wrong "
        f"values. Keep it as a column of X and name it, as in GLM({vector}='Column'); or search "
        "with RSMSearchCV, which passes it on."
    )


def refuse_fit_for_scorer(vector: str) -> None:
    """Refuse a fit whose score will lack `vector`. An error in scoring would only become NaN."""
    for frame in _callers("sklearn.model_selection._validation"):
        given = frame.f_locals.get("scorer")
        scorers = getattr(given, "_scorers", {"": given}).values()
        is_own = any(type(scorer).__module__.startswith("sklearn.") for scorer in scorers)
        if is_own and not get_config()["enable_metadata_routing"]:
            _refuse(vector)


def refuse_prediction_for_scorer(vector: str) -> None:
    """Refuse a prediction that one of scikit-learn's scorers asked for without `vector`."""
    if any(f.f_code.co_name == "_cached_call" for f in _callers("sklearn.metrics._scorer")):
        _refuse(vector)

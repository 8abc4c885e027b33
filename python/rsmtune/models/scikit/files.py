"""Storing a scikit-learn estimator with skops, so that opening it runs no unknown code."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from rsmtune.errors import InputError

# What ordinary estimators hold, beyond the types that skops itself trusts.
_TRUSTED_NAMES = {
    "catboost.core.CatBoostClassifier",
    "catboost.core.CatBoostRegressor",
    "collections.OrderedDict",
    "functools.partial",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "numpy.mean",
    "scipy.interpolate._bsplines.BSpline",
    "scipy.interpolate._bsplines._BSpline",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
}
# These modules only compute. What they define is trusted, and what they merely import is not.
_TRUSTED_MODULES = {
    "sklearn._loss._loss",
    "sklearn._loss.link",
    "sklearn._loss.loss",
    "sklearn.calibration",
    "sklearn.compose._column_transformer",
    "sklearn.ensemble._hist_gradient_boosting.binning",
    "sklearn.ensemble._hist_gradient_boosting.predictor",
    "sklearn.feature_selection._mutual_info",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.gaussian_process._gpc",
    "sklearn.gaussian_process.kernels",
    "sklearn.impute._iterative",
    "sklearn.metrics._dist_metrics",
    "sklearn.metrics._regression",
    "sklearn.model_selection._split",
    "sklearn.neighbors._ball_tree",
    "sklearn.neighbors._kd_tree",
    "sklearn.neural_network._stochastic_optimizers",
    "sklearn.tree._tree",
}


def is_trusted(name: str) -> bool:
    """Whether a type or function, given by its full name, may be loaded without asking."""
    module, _, attribute = name.rpartition(".")
    if module not in _TRUSTED_MODULES:
        return name in _TRUSTED_NAMES
    defined_in = getattr(getattr(import_module(module), attribute, None), "__module__", None)
    # A compiled module may know itself by its last name alone.
    return defined_in in (module, module.rpartition(".")[2])


def unusual_types(estimator: Any) -> list[str]:
    """The types and functions in an estimator that skops does not trust by itself."""
    from skops.io import dumps, get_untrusted_types

    return list(get_untrusted_types(data=dumps(estimator)))


def refuse_unstorable(estimator: Any) -> None:
    """Refuse an estimator that could be written, but never read again."""
    from skops.io import dumps, get_untrusted_types, loads

    try:
        data = dumps(estimator)
        loads(data, trusted=get_untrusted_types(data=data))
    except Exception as error:  # skops passes on whatever the lookup of a name raises
        raise InputError(
            f"This {type(estimator).__name__} cannot be stored: {error}. A stored model holds no "
            "code, so replace each lambda or local function by one at the top level of a module."
        ) from error


def write_estimator(estimator: Any, path: Path) -> None:
    """Write a fitted estimator."""
    from skops.io import dump

    refuse_unstorable(estimator)
    dump(estimator, path)


def read_estimator(path: Path, trusted: Sequence[str]) -> Any:
    """Read an estimator whose types are all known, or named in `trusted`."""
    from skops.io import get_untrusted_types, load

    types = get_untrusted_types(file=path)
    if unknown := [name for name in types if not is_trusted(name) and name not in trusted]:
        raise InputError(
            f"The stored model holds {', '.join(unknown)}, which could run code. If you know "
            "these types, list them in `trusted`, or give the command --trusted."
        )
    for name in set(types) & set(trusted):
        module, _, attribute = name.rpartition(".")
        try:
            getattr(import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"The stored model needs {name}, which is not defined here."
            ) from error
    return load(path, trusted=types)

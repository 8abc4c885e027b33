"""Tune insurance pricing models by designed experiments and response surfaces.

Names are imported on first use, so that `import rsmtune` and `rsmtune --help` are instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "automl.auto": ["auto"],
    "io.datasets": ["load"],
    "data.simulate": ["simulate_portfolio"],
    "io.tables": ["read_table"],
    "doe.coding": ["to_coded", "to_natural", "with_coding"],
    "doe.desirability": ["best_compromise"],
    "doe.growing": ["add_foldover", "add_replicate", "add_star", "join_designs"],
    "doe.precision": ["composite_choices", "prediction_variance"],
    "doe.effects": ["effect_intervals"],
    "doe.factors": ["Choice", "Integer", "Real"],
    "doe.optimal": ["compare_out_of_range", "d_criterion"],
    "doe.second_order": ["box_behnken", "central_composite", "definitive_screening"],
    "doe.surface": ["fit_surface"],
    "doe.two_level": ["aliases", "factorial"],
    "errors": ["InputError", "RsmtuneError", "SetupError", "StudyError"],
    "integrations.optuna": ["RSMSampler"],
    "integrations.ray": ["RSMSearcher"],
    "integrations.sklearn": ["RSMSearchCV"],
    "models.estimators": ["CANN", "GLM"],
    "models.trees.estimator": ["TreeModel"],
    "pricing.estimator": ["TariffModel"],
    "pricing.reading": ["read_tariff"],
    "study.combining": ["combine"],
    "study.factorial_cv": ["factorial_cv"],
    "study.objective": ["Study", "minimize"],
    "study.result": ["Result", "load_result"],
    "study.revision": ["revise"],
    "study_file": ["tune_study"],
    "study.tuning": ["tune"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'rsmtune' has no attribute {name!r}")
    return getattr(import_module(f"rsmtune.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOME)

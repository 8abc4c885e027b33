"""What a study found, as plain values. The store writes these, and the report shows them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import metadata
from platform import python_version
from typing import Any, Literal

import pandas as pd

from rsmtune import __version__
from rsmtune.doe.factors import Settings
from rsmtune.doe.surface import Surface
from rsmtune.models.fitted import Model
from rsmtune.pricing.tariff import Tariff
from rsmtune.search.sensitivity import CHANGE_COLUMNS, SENSITIVITY_COLUMNS
from rsmtune.search.trials import Run
from rsmtune.search.verdict import Verdict

#: The comparator that a study keeps where its search gives no model.
Fallback = Literal["default", "glm"]
#: Which way a metric is better: lower, higher, or nearer to zero.
Direction = Literal["minimize", "maximize", "zero"]
_LIBRARIES = (
    "numpy",
    "pandas",
    "scipy",
    "scikit-learn",
    "numba",
    "tensorflow",
    "catboost",
    "lightgbm",
)


def badness(value: Any, direction: Direction) -> Any:
    """A metric's value, turned so that lower is better."""
    return abs(value) if direction == "zero" else -value if direction == "maximize" else value


def _no_rows(columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(columns=columns)


@cache
def _versions() -> dict[str, str]:
    """The versions of what can change a result."""
    versions = {"rsmtune": __version__, "python": python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@dataclass(frozen=True, repr=False, kw_only=True)
class Findings:
    """What every kind of study finds. `Result` and `FactorialResult` describe the fields."""

    best: Settings
    runs: pd.DataFrame
    effects: pd.DataFrame
    notes: list[str]
    study: dict[str, Any]
    test: dict[str, float | None] = field(default_factory=dict)
    model: Model | None = None
    refitted: bool = False
    journal: Sequence[Run] = ()
    versions: dict[str, str] = field(default_factory=lambda: dict(_versions()))


@dataclass(frozen=True, repr=False, kw_only=True)
class SearchFindings(Findings):
    """What `tune`, `auto`, `minimize` and a `Study` find."""

    verdict: Verdict
    default: Settings
    comparisons: pd.DataFrame
    noise: float | None
    tolerance: float
    region: pd.DataFrame
    cheapest: Settings
    sensitivity: pd.DataFrame = field(default_factory=partial(_no_rows, SENSITIVITY_COLUMNS))
    changes: pd.DataFrame = field(default_factory=partial(_no_rows, CHANGE_COLUMNS))
    surfaces: dict[str, Surface] = field(default_factory=dict)
    actual_over_expected: float | None = None
    test_actual_over_expected: float | None = None
    review: dict[str, pd.DataFrame] = field(default_factory=dict)
    tariff: Tariff | None = None
    leaderboard: pd.DataFrame | None = None
    ensemble: pd.DataFrame | None = None
    curve: pd.DataFrame | None = None
    sizes: pd.DataFrame | None = None
    edits: pd.DataFrame | None = None
    fallback: Fallback | None = None
    cut_short_at: float | None = None
    claim_rows: dict[str, str] | None = None


@dataclass(frozen=True, repr=False, kw_only=True)
class FactorialFindings(Findings):
    """What `factorial_cv` finds."""

    metric: str
    scores: pd.DataFrame
    fold_effects: pd.DataFrame
    decision: pd.DataFrame
    directions: dict[str, Direction]
    audit: pd.DataFrame | None = None

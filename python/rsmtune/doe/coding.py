"""The coding that travels with a table of runs, and the way between coded and natural units.

A design keeps its coding in the table's ``attrs``: under ``"space"`` if it is in natural units,
and otherwise only its factors' names, under ``"factors"``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.doe.factors import Choice, Factor, Floats, Real, Space, describe_factor
from rsmtune.errors import InputError
from rsmtune.frames import to_pandas

#: The columns that a design has beside its factors.
BLOCK, STANDARD_ORDER = "block", "std_order"


def read_coding(space: Mapping[str, Any]) -> Space:
    """Factors by name, each given as a factor or as its low and its high level."""
    if not isinstance(space, Mapping):
        raise InputError(f"`space` must map names to factors or to pairs of levels, not {space!r}.")
    return Space({name: _from_pair(name, given) for name, given in space.items()})


def _from_pair(name: str, given: Any) -> Any:
    if not isinstance(given, list | tuple | np.ndarray):
        return given
    if len(given) != 2:
        raise InputError(f"Factor {name!r} needs a low and a high level, not {given!r}.")
    if all(isinstance(level, str | bool) for level in given):
        return Choice(list(given))
    return {"type": "real", "low": given[0], "high": given[1]}


def coding_of(runs: pd.DataFrame, space: Mapping[str, Any] | None = None) -> Space | None:
    """The coding that is given, or else the one that came with the runs."""
    given = runs.attrs.get("space") if space is None else space
    return None if given is None else read_coding(given)


def design_factors(design: pd.DataFrame) -> list[str] | None:
    """The factors of a table that is known to be a design."""
    names = design.attrs.get("space") or design.attrs.get("factors")
    return None if names is None else list(names)


def factor_columns(runs: pd.DataFrame) -> list[str]:
    """All columns; but of a design, only those that hold nothing but its coded levels."""
    if not (own := [name for name in design_factors(runs) or () if name in runs]):
        return list(runs)
    levels = np.unique(coded_values(runs, own))
    return [name for name in runs if runs[name].isin([*levels, *-levels]).all()]


def marked(runs: pd.DataFrame, names: Sequence[str], space: Space | None) -> pd.DataFrame:
    """The runs as a design: in the natural units of a space, or else in coded units."""
    design = runs.copy()
    if space is None:
        design.attrs = {"factors": list(names)}
    else:
        design.attrs = {"space": {name: describe_factor(space[name]) for name in names}}
    return design


def unconfined(factor: Factor) -> Factor:
    """The factor held only by its true bounds. Its low and high level merely fix the coding."""
    if not isinstance(factor, Real) or factor.bounds is not None:
        return factor
    return replace(factor, bounds=(1e-300 if factor.log else -np.inf, np.inf))


def exact_value(factor: Factor, coded: float) -> Any:
    """The natural value at a coded one, neither rounded nor held within any bounds."""
    if not np.isfinite(coded):
        return np.nan
    if isinstance(factor, Real):
        factor = unconfined(Real(factor.low, factor.high, log=factor.log))
    with np.errstate(over="ignore"):
        return factor.decode(coded)


def require_linear(space: Space, names: Sequence[str]) -> None:
    """Refuse factors that the space lacks, or whose levels lie on no line."""
    for name in names:
        if name not in space or space.level_counts[space.names.index(name)] > 2:
            raise InputError(f"`space` must code {name!r} as a number, an order or two levels.")


def coded_values(runs: pd.DataFrame, names: Sequence[str], space: Space | None = None) -> Floats:
    """Some columns as finite numbers, coded by the space where there is one."""
    values = np.empty((len(runs), len(names)))
    for j, name in enumerate(names):
        if name not in runs:
            raise InputError(f"The runs have no column {name!r}.")
        factor, column = None if space is None else space[name], runs[name].astype(object)
        if not isinstance(factor, Choice):
            column = pd.to_numeric(column, errors="coerce")
        with np.errstate(all="ignore"):
            column = column if factor is None else column.map(factor.code, na_action="ignore")
        values[:, j] = column.to_numpy(float, na_value=np.nan)
        if len(bad := np.flatnonzero(~np.isfinite(values[:, j]))):
            raise InputError(f"Column {name!r} must hold finite numbers, unlike row {bad[0] + 1}.")
    return values


def runnable_values(name: str, factor: Factor, coded: Floats) -> list[Any]:
    """The natural values at which coded ones are run. Whole numbers are rounded."""
    free = unconfined(factor)
    if isinstance(free, Real):
        least, most = free.limits
        exact = np.array([exact_value(free, value) for value in coded])
        if len(beyond := exact[(exact < least) | (exact > most)]):
            raise InputError(
                f"These runs would take {name!r} to {beyond[0]:g}, outside its bounds. Narrow its "
                "levels or, for star points, use the `alpha` 'face'."
            )
    elif not np.allclose(free.settle(coded), coded):
        off = coded[~np.isclose(free.settle(coded), coded)][0]
        raise InputError(f"Factor {name!r} has no level at the coded value {off:g}.")
    return [free.decode(value) for value in coded]


def with_coding(runs: pd.DataFrame, space: Mapping[str, Any]) -> pd.DataFrame:
    """Give runs in natural units a coding, or another one, which later steps then use.

    Parameters
    ----------
    runs
        A row a run.
    space
        By column, a `Real`, `Integer` or `Choice`, or the pair of levels coded -1 and +1.

    Examples
    --------
    >>> runs = with_coding(pd.DataFrame({"Time": [80, 85, 95]}), {"Time": (80, 90)})
    >>> to_coded(runs)["Time"].tolist()
    [-1.0, 0.0, 2.0]
    """
    runs, coding = to_pandas(runs, "runs"), read_coding(space)
    require_linear(coding, coding.names)
    coded_values(runs, coding.names, coding)
    return marked(runs, coding.names, coding)


def to_coded(runs: pd.DataFrame, space: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Runs in natural units, in coded ones. By default the coding is the one that they carry."""
    runs = to_pandas(runs, "runs")
    if (coding := coding_of(runs, space)) is None:
        raise InputError("These runs carry no coding. Give it as `space`.")
    values = coded_values(runs, coding.names, coding).round(12) + 0.0
    return marked(runs.assign(**dict(zip(coding, values.T, strict=True))), coding.names, None)


def to_natural(runs: pd.DataFrame, space: Mapping[str, Any]) -> pd.DataFrame:
    """Runs in coded units, in the natural units of `space`.

    Examples
    --------
    >>> to_natural(pd.DataFrame({"Time": [-1, 2]}), {"Time": (80, 90)})["Time"].tolist()
    [80.0, 95.0]
    """
    runs, coding = to_pandas(runs, "runs"), read_coding(space)
    require_linear(coding, coding.names)
    if "space" in runs.attrs:
        raise InputError("These runs are in natural units already. `with_coding` recodes them.")
    coded = zip(coding.items(), coded_values(runs, coding.names).T, strict=True)
    natural = {name: runnable_values(name, factor, values) for (name, factor), values in coded}
    return marked(runs.assign(**natural), coding.names, coding)

"""Controls: columns that are fitted, but held at one value in every price."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rsmtune.data.columns import as_numbers, label
from rsmtune.errors import InputError


def held_values(features: pd.DataFrame, control: Mapping[str, Any]) -> dict[str, float | str]:
    """The value given for each control; else the latest, or the commonest of named levels."""
    held: dict[str, float | str] = {}
    for name, given in control.items():
        column = features[name]
        if column.dtype != "category":
            value = column.max() if given is None else as_numbers(pd.Series([given], name=name))[0]
            if not column.min() <= value <= column.max():
                raise InputError(f"The control {name!r} is not fitted as far as {given!r}.")
            held[name] = float(value)
            continue
        counts = column.value_counts()
        levels = counts.index[counts > 0].astype(str)
        if given is not None and label(given) not in levels:
            raise InputError(f"The control {name!r} has no level {given!r} in the learning rows.")
        numbers = pd.to_numeric(levels, errors="coerce")
        usual = levels[0] if numbers.isna().any() else levels[numbers.argmax()]
        held[name] = usual if given is None else label(given)
    return held

"""Exposure must be in years. In days or months, it would multiply every price."""

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, refuse_rows
from rsmtune.errors import InputError

_UNITS_A_YEAR = {"months": 12, "weeks": 52, "days": 365}


def refuse_other_units(exposure: Floats, name: str) -> None:
    """Refuse exposures that pile up just under 12, 52 or 365, as whole years in those units do.

    Years summed over fleets or tariff cells can be as large, but have no such ceiling.
    """
    for unit, a_year in _UNITS_A_YEAR.items():
        near_a_year = np.count_nonzero((exposure > 0.9 * a_year) & (exposure <= 1.02 * a_year))
        beyond = np.count_nonzero(exposure > 1.02 * a_year)
        if near_a_year >= max(0.05 * len(exposure), 10, 10 * int(beyond)):
            raise InputError(
                f"The exposure {name!r} seems to be in {unit}: its values pile up at {a_year}. "
                f"Exposure must be in years, so divide it by {a_year}."
            )


def usual_longest(exposure: Floats) -> float:
    """The exposure that only one row in a hundred exceeds."""
    return float(np.quantile(exposure, 0.99))


def refuse_longer_than_fitted(exposure: Floats, name: str, longest: float) -> None:
    """Refuse exposures so far beyond a model's `usual_longest` that their unit must be another."""
    if len(exposure) and np.quantile(exposure, 0.75) > 5 * longest:
        rule = (
            f"is the exposure, and seems to be in days or months: the model was fitted to "
            f"exposures of up to about {longest:.3g}. Give it in years, or ask for annual rates"
        )
        refuse_rows(exposure > 5 * longest, pd.Series(exposure, name=name), rule)

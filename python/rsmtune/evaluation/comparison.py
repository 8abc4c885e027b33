"""Paired comparisons on the test rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.models.metrics import Actuals
from rsmtune.search.verdict import Gain, Verdict

# Link values that are no further apart than this are of one model, worked out in two ways.
_ROUNDING = 1e-10


def paired_gain(actuals: Actuals, link_value: Floats, rival: Floats) -> Gain:
    """The rival's mean deviance less the model's, with an interval in which a group is one unit."""
    family, response, group = actuals.family, actuals.response, actuals.group
    if np.allclose(link_value, rival, rtol=0, atol=_ROUNDING):
        rival = link_value
    ours, theirs = (
        family.unit_deviance(response.y, family.mean(response.offset + s))
        for s in (link_value, rival)
    )
    gain = float(np.average(theirs - ours, weights=response.weight))
    unit = np.arange(len(link_value)) if group is None else np.unique(group, return_inverse=True)[1]
    totals = np.bincount(unit, response.weight * (theirs - ours - gain)) / response.weight.sum()
    if len(totals) < 2:
        return Gain(gain)
    error = float(np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)))
    return Gain.with_error(gain, error, len(totals) - 1)


def judge(gains: Mapping[str, Gain], tolerance: float) -> Verdict:
    """The verdict against the default.

    A model that cannot beat one flat rate has improved nothing, even where the default, by
    fitting more of the noise, is worse still.
    """
    verdicts = {gains.get(rival, Gain()).verdict(tolerance) for rival in ("default", "null")}
    if verdicts == {"improved"}:
        return "improved"
    return "no_gain" if "no_gain" in verdicts else "inconclusive"


def gain_table(gains: Mapping[str, Gain]) -> pd.DataFrame:
    """A row for each rival."""
    rows = [(rival, gain.estimate, gain.conf_low, gain.conf_high) for rival, gain in gains.items()]
    return pd.DataFrame(rows, columns=["against", "gain", "conf_low", "conf_high"]).astype(
        dict.fromkeys(("gain", "conf_low", "conf_high"), float)
    )

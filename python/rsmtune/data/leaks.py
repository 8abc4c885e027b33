"""Features that give the target away."""

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats

_SAMPLE, _FEWEST = 200_000, 20


def leaking_columns(features: pd.DataFrame, target: Floats, *, twins: bool) -> list[str]:
    """Columns that are known only once there is a claim; with `twins`, also the target's copies.

    The first kind has one value in nearly every claim-free row, and another in most rows with
    claims. A twin ranks the rows as the target does, or in reverse.
    """
    step = len(target) // _SAMPLE + 1
    y = pd.Series(target[::step])
    has_claim = (y != 0).to_numpy()
    is_mixed = min(has_claim.sum(), (~has_claim).sum()) >= _FEWEST
    leaks = []
    for name, whole in features.items():
        column = whole.iloc[::step].reset_index(drop=True)
        if is_mixed:
            codes = pd.factorize(column, use_na_sentinel=False)[0]
            usual = codes == np.bincount(codes[~has_claim]).argmax()
            if usual[~has_claim].mean() >= 0.995 and usual[has_claim].mean() <= 0.5:
                leaks.append(str(name))
                continue
        if twins and column.dtype != "category" and column.count() >= 0.9 * len(y):
            with np.errstate(all="ignore"):
                if abs(column.rank().corr(y.rank())) > 0.995:
                    leaks.append(str(name))
    return leaks

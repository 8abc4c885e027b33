"""Features that give the target away."""

import numpy as np
import pandas as pd
from scipy import special

from rsmtune.data.columns import Flags, Floats, Ints

_SAMPLE, _FEWEST_ROWS, _MOST_BINS = 200_000, 20, 400


def leaking_columns(
    features: pd.DataFrame, outcomes: list[Floats], exposure: Floats | None, *, twins: bool
) -> list[str]:
    """Columns that alone tell who claims implausibly well.

    `outcomes` are the target and any count of the claims behind it. With `twins`, a column that
    ranks the rows as an outcome does, or in reverse, is a leak too.
    """
    rows = np.random.default_rng(0).permutation(len(features))[:_SAMPLE]
    outcomes = [outcome[rows] for outcome in outcomes]
    by_exposure = (
        np.zeros(len(rows), int) if exposure is None else _bins(pd.Series(exposure[rows]), 20)
    )
    leaks = []
    for name, whole in features.items():
        column = whole.iloc[rows].reset_index(drop=True)
        bins = _bins(column, _MOST_BINS)
        if any(
            _tells_who_claims(bins, outcome != 0, by_exposure)
            or (twins and _is_twin(column, outcome))
            for outcome in outcomes
        ):
            leaks.append(str(name))
    return leaks


def _bins(column: pd.Series, most: int) -> Ints:
    """Each row's level, or band of ranks. Missing values have a bin, and small bins share one."""
    if column.dtype == "category":
        bins = column.cat.codes.to_numpy(np.int64)
    else:
        count = min(most, len(column) // (2 * _FEWEST_ROWS) + 1)
        ranks = column.fillna(np.inf).rank(method="min").to_numpy(np.int64) - 1
        bins = np.where(column.isna(), count, ranks * count // len(column)).astype(np.int64)
    return np.where(np.bincount(bins)[bins] < _FEWEST_ROWS, 0, bins + 1)


def _claiming_share(bins: Ints, has_claim: Flags) -> Floats:
    """For each row, the share of the rows in its bin that have a claim."""
    return np.bincount(bins, has_claim)[bins] / np.bincount(bins)[bins]


def _uncertainty(share: Floats) -> float:
    return float(np.mean(special.entr(share) + special.entr(1 - share)))


def _tells_who_claims(bins: Ints, has_claim: Flags, by_exposure: Ints) -> bool:
    if min(has_claim.sum(), (~has_claim).sum()) < _FEWEST_ROWS:
        return False
    share, share_by_exposure = (_claiming_share(each, has_claim) for each in (bins, by_exposure))
    # A rating factor may rule claims out, as a cover that was not bought does. None both removes
    # half of the uncertainty and makes a claim likely. Two common classes are another kind of
    # target, of which an honest feature can explain more.
    most_left = 0.25 if 0.3 < has_claim.mean() < 0.7 else 0.5
    removes_uncertainty = _uncertainty(share) < most_left * _uncertainty(share_by_exposure)
    if removes_uncertainty and share[has_claim].mean() >= 0.4:
        return True
    # What is filled in for only some claims, such as one peril's cost, still marks those for sure.
    is_usual = bins == np.bincount(bins[~has_claim]).argmax()
    is_marked = ~is_usual & (share_by_exposure < 0.7)
    return bool(
        is_usual[~has_claim].mean() >= 0.995
        and is_marked.sum() >= _FEWEST_ROWS
        and has_claim[is_marked].mean() >= 0.9
    )


def _is_twin(column: pd.Series, outcome: Floats) -> bool:
    if column.dtype == "category" or column.count() < 0.9 * len(outcome):
        return False
    with np.errstate(all="ignore"):
        return bool(abs(column.rank().corr(pd.Series(outcome).rank())) > 0.995)

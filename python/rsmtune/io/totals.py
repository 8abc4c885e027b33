"""Rows of totals, which would pass for huge policies. They are found by their sums, not labels."""

import numpy as np

from rsmtune.data.columns import Flags, Floats
from rsmtune.errors import InputError

# A total may be shown with fewer digits than its terms.
_ROUNDING = 1e-3
_MOST_SUBTOTALS = 5000


def total_rows(numbers: Floats, is_unusual: Flags, name: str) -> Flags:
    """Which rows are totals or subtotals.

    `numbers` has a column for each numeric column, with NaN for other cells. A row is unusual
    if it lacks a value that nearly all other rows have.
    """
    is_total = np.zeros(len(numbers), dtype=bool)
    terms = np.where(np.isfinite(numbers), numbers, 0.0)
    if len(numbers) < 3 or not numbers.size:
        return is_total
    if 0 < is_unusual.sum() <= _MOST_SUBTOTALS:
        running, start = np.vstack([np.zeros(terms.shape[1]), terms.cumsum(axis=0)]), 0
        for row in np.flatnonzero(is_unusual).tolist():
            if row - start >= 2 and _all_are_sums(numbers[row], running[row] - running[start]):
                is_total[row], start = True, row + 1
    ends = [row for row in (len(numbers) - 1, len(numbers) - 2, 0) if not is_total[row]]
    sizes = np.abs(terms).sum(axis=0) - np.abs(terms[is_total]).sum(axis=0)
    for row in ends:
        # A quick test first: a row that is complete is a total only if one of its cells is huge.
        if not is_unusual[row] and not (np.abs(terms[row]) > 0.1 * sizes).any():
            continue
        is_other = ~is_total
        is_other[row] = False
        others = terms[is_other]
        sums = others.sum(axis=0)
        # Among many terms, one matching sum is proof, whatever the row's other cells hold. Terms
        # that cancel prove nothing, since their sum is often as small as one of them.
        has_many_terms = np.count_nonzero(others, axis=0) >= 10
        adds_up = np.abs(sums) > 0.5 * np.abs(others).sum(axis=0)
        if (has_many_terms & adds_up & _is_close(numbers[row], sums)).any() or (
            is_unusual[row] and len(others) >= 2 and _all_are_sums(numbers[row], sums)
        ):
            is_total[row] = True
        elif is_unusual[row] and _dwarfs(numbers[row], others, has_many_terms):
            raise InputError(
                f"Row {row + 1:,} of {name} looks like a total, but is not the sum of the other "
                "rows. Check that no row is missing, and delete it."
            )
    return is_total


def _is_close(row: Floats, sums: Floats) -> Flags:
    return np.abs(row - sums) <= np.maximum(_ROUNDING * np.abs(sums), 0.5 * (np.abs(sums) > 50))


def _all_are_sums(row: Floats, sums: Floats) -> bool:
    is_filled = ~np.isnan(row)
    return bool(sums[is_filled].any() and _is_close(row, sums)[is_filled].all())


def _dwarfs(row: Floats, others: Floats, has_many_terms: Flags) -> bool:
    """Whether a row is of the size of a sum in two columns, where one large claim is so in one."""
    is_huge = (row > 0.3 * np.abs(others).sum(axis=0)) & (row > 5 * np.abs(others).max(axis=0))
    return bool(np.count_nonzero(is_huge & has_many_terms) >= 2)

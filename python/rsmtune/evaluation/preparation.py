"""From a user's table and specification to a partition, with every check before any fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rsmtune.data.claims import Claims, join_claims
from rsmtune.data.columns import Floats, Ints, as_table
from rsmtune.data.exposure import refuse_other_units
from rsmtune.data.portfolio import Portfolio, assemble, refuse_size
from rsmtune.data.roles import resolve_roles
from rsmtune.data.selection import select_features
from rsmtune.data.splits import (
    Split,
    divided_groups,
    k_folds,
    learn_and_test,
    learn_and_test_as_severity,
)
from rsmtune.doe.frames import require_count
from rsmtune.errors import InputError
from rsmtune.evaluation.leak_check import LeakCheck
from rsmtune.evaluation.partition import Partition
from rsmtune.models.families import Family, find_family, guess_family
from rsmtune.models.fitted import annual_baseline
from rsmtune.models.linear.glm import fit_family
from rsmtune.models.training import Training
from rsmtune.pricing.controls import held_values
from rsmtune.spec import Roles, Spec, Splits, Target, is_list

_MIN_ROWS = 20


def prepare(table: Any, spec: Spec, *, glm: str = "auto", twins: bool = False) -> Partition:
    """Check and split a table.

    A family's own parameter is estimated with the `glm`. With `twins`, a copy of even a Gaussian
    target is a leak.
    """
    table, roles, claims = _with_claims(as_table(table), spec)
    if spec.splits.fold_features and roles.control:
        raise InputError("A recipe hides its columns, so no `control` can be held.")
    refuse_size(table)
    selection = select_features(table, roles)
    portfolio, notes = assemble(table, roles, selection)
    if len(portfolio) < _MIN_ROWS:
        raise InputError(f"A study needs {_MIN_ROWS} rows or more, not {len(portfolio)}.")

    arguments, given_folds = spec.identifying(), spec.splits.folds
    if given_folds is None or isinstance(given_folds, int | float | str | np.integer):
        counted = claims if spec.target.count_claims else None
        cost = counted.totals(len(table), 0)[portfolio.rows] if counted else None
        final, folds = _drawn_folds(portfolio, spec.splits, cost)
        arguments["folds"] = len(folds)
    else:
        final, folds = _given_folds(portfolio, len(table), given_folds)
        del arguments["folds"]
    learning = final[0]
    notes += _check_groups(portfolio, roles, final, folds)
    if any(np.ptp(portfolio.target[training]) == 0 for training, _ in folds):
        raise InputError(f"Column {roles.target!r} has one value in all training rows.")

    family = _family(table[roles.target], portfolio, learning, spec.target)
    if portfolio.exposure is not None and not family.exposure_is_claim_count:
        refuse_other_units(portfolio.exposure, str(roles.exposure))
    leak_check = LeakCheck.of(table, roles, portfolio.rows[learning], family, claims, twins=twins)
    portfolio = _with_annual_baseline(portfolio, len(table), roles, family)
    if not family.is_compound:
        portfolio = replace(portfolio, count=None)
    if claims and spec.target.count_claims:
        notes += [
            f"The target is the number of claims whose {roles.target!r} is above zero.",
            *claims.notes,
        ]
    elif claims or spec.target.cap is not None:
        if not family.link.is_multiplicative:
            raise InputError("`claims` and `cap` need a family of amounts or counts.")
        claims = claims or Claims.of_rows(portfolio)
        portfolio, capping = claims.capped(portfolio, learning, spec.target.cap)
        notes += claims.notes + capping
    held_values(portfolio.features[list(roles.control)].iloc[learning], roles.control)
    partition = Partition(
        portfolio, roles, family, final, folds, notes, arguments, spec.splits.fold_features
    )
    partition = leak_check.applied(partition, selection.features, list(table))
    if family.has_shape:
        # Deviances are comparable only at one value, so it is estimated once, on the learning rows.
        training = Training.prepare(partition.parts(final)[0], family, roles)
        partition = replace(partition, family=fit_family(training, formula=glm))
    return partition


def _with_claims(table: pd.DataFrame, spec: Spec) -> tuple[pd.DataFrame, Roles, Claims | None]:
    """The table with any single claims summed into it, and the roles in its spelling."""
    roles, target, claims = spec.roles, spec.target, None
    if target.claims is not None:
        if target.count_claims and target.cap is not None:
            raise InputError("A `cap` is of amounts, so give it to the study of the severity.")
        is_severity = (
            not target.count_claims
            and target.family is not None
            and (find_family(target.family, has_exposure=True).exposure_is_claim_count)
        )
        table, roles, claims = join_claims(
            table,
            roles,
            target.claims,
            target.key,
            per_claim=is_severity,
            counted=target.count_claims,
        )
    elif target.key is not None:
        raise InputError("`key` joins a table of `claims`, and none is given.")
    elif target.count_claims:
        raise InputError("`count_claims` counts a table of `claims`, and none is given.")
    return table, resolve_roles(roles, table), claims


def _family(column: pd.Series, portfolio: Portfolio, learning: Ints, target: Target) -> Family:
    """The named family, or the one that the learning rows suggest. Every target must fit it."""
    exposure = None if portfolio.exposure is None else portfolio.exposure[learning]
    is_flag = pd.api.types.is_bool_dtype(column) or not pd.api.types.is_numeric_dtype(column)
    named = target.family or ("poisson" if target.count_claims else None)
    name = named or guess_family(portfolio.target[learning], exposure, is_flag=is_flag)
    family = find_family(
        name, has_exposure=exposure is not None, tweedie_power=target.tweedie_power
    )
    if target.count_claims and not family.is_of_counts:
        raise InputError(f"`count_claims` needs a family of counts, not {family.name}.")
    family.check_target(portfolio, column)
    return family


def _with_annual_baseline(
    portfolio: Portfolio, table_rows: int, roles: Roles, family: Family
) -> Portfolio:
    if portfolio.baseline is None:
        return portfolio
    # Rows that were set aside get harmless values, so that errors count the table's rows.
    baseline, exposure = np.full(table_rows, 0.5), np.ones(table_rows)
    baseline[portfolio.rows] = portfolio.baseline
    if roles.baseline_is_amount:
        exposure[portfolio.rows] = portfolio.exposure
    column = pd.Series(baseline, name=roles.baseline)
    rates = annual_baseline(family, column, exposure if roles.baseline_is_amount else None)
    return replace(portfolio, baseline=rates[portfolio.rows])


def _check_groups(
    portfolio: Portfolio, roles: Roles, final: Split, folds: list[Split]
) -> list[str]:
    """Refuse the user's own splits where they divide a declared group; note it for a found one."""
    splits = {}
    if portfolio.time is None:
        splits["`test_column`" if roles.test_column else "The choice of test rows"] = final
    splits |= {f"Fold {number}": fold for number, fold in enumerate(folds, 1)}
    for source, split in splits.items():
        if divided := divided_groups(portfolio, split):
            finding = f"{source} puts rows of {divided:,} groups on both sides of a split."
            if roles.group:
                raise InputError(f"{finding} Split by group, or leave `group` out.")
            return [f"{finding} It is used as given, so gains may be overstated for new policies."]
    return []


def _drawn_folds(
    portfolio: Portfolio, splits: Splits, cost: Floats | None
) -> tuple[Split, list[Split]]:
    """The test rows and the folds. `cost` is that of each row's claims, where those are counted."""
    if cost is None:
        final = learn_and_test(portfolio, splits.test_share, splits.seed)
    else:
        final = learn_and_test_as_severity(portfolio, cost, splits.test_share, splits.seed)
    learning = final[0]
    count = splits.folds
    if count is None:
        count = 1 if len(learning) >= 200_000 else 3 if len(learning) >= 20_000 else 5
    require_count("folds", count, 1)
    group = None if portfolio.group is None else portfolio.group[learning]
    drawn = k_folds(portfolio.target[learning], group, int(count), splits.seed + 1)
    return final, [(learning[training], learning[held]) for training, held in drawn]


def _given_folds(
    portfolio: Portfolio, table_rows: int, folds: Sequence[tuple[ArrayLike, ArrayLike]]
) -> tuple[Split, list[Split]]:
    """Use exactly the user's rows. Unless marked, the test rows are those in no fold."""
    place = np.full(table_rows, -1)
    place[portfolio.rows] = np.arange(len(portfolio))
    splits, is_used = [], np.zeros(len(portfolio), dtype=bool)
    for number, fold in enumerate(folds if is_list(folds) else [folds], 1):
        sides = [np.atleast_1d(side) for side in fold] if is_list(fold) else []
        valid = (
            s.dtype.kind == "i" and len(s) and 0 <= s.min() <= s.max() < table_rows for s in sides
        )
        if len(sides) != 2 or not all(valid):
            raise InputError(f"Fold {number} must be two lists of row positions in the table.")
        training, held = (place[side][place[side] >= 0] for side in sides)
        if len(np.intersect1d(training, held)):
            raise InputError(f"Fold {number} validates on rows that it also trains on.")
        is_used[training] = is_used[held] = True
        splits.append((training, held))
    if not splits:
        raise InputError("`folds` is empty.")
    is_test = ~is_used if portfolio.is_test is None else portfolio.is_test
    if misused := np.count_nonzero(is_test & is_used):
        raise InputError(f"The folds use {misused:,} test rows, which must choose nothing.")
    return (np.flatnonzero(~is_test), np.flatnonzero(is_test)), splits

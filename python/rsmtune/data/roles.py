"""Finding the columns that roles name."""

from dataclasses import replace
from typing import Any

import pandas as pd

from rsmtune.data.columns import find_column
from rsmtune.errors import InputError
from rsmtune.spec import LIST_ROLES, SINGLE_ROLES, Roles


def resolve_roles(roles: Roles, table: pd.DataFrame) -> Roles:
    """The same roles in the table's spelling. Refuses missing and twice-used columns."""
    named: dict[str, Any] = {}
    for role in SINGLE_ROLES:
        if (name := getattr(roles, role)) is not None:
            name = find_column(table, name, role)
            twin = next((other for other, used in named.items() if used == name), None)
            if twin:
                raise InputError(f"Column {name!r} cannot be both `{twin}` and `{role}`.")
            named[role] = name
    for role in LIST_ROLES:
        named[role] = [find_column(table, name, role) for name in getattr(roles, role)]
    for role in ("monotone", "control", "ordered"):
        named[role] = {find_column(table, n, role): v for n, v in getattr(roles, role).items()}
    named["nested"] = {
        find_column(table, child, "nested"): find_column(table, parent, "nested")
        for child, parent in roles.nested.items()
    }
    resolved = replace(roles, **named)
    _check_relations(resolved)
    implied = sorted(resolved.categories - set(resolved.categorical))
    resolved = replace(resolved, categorical=[*resolved.categorical, *implied])
    if both := sorted(resolved.named_features & resolved.withheld):
        raise InputError(f"Column {both[0]!r} is named as a feature, but has another role too.")
    if resolved.baseline_is_amount and not (resolved.baseline and resolved.exposure):
        raise InputError("`baseline_is_amount` needs a `baseline` and an `exposure`.")
    return resolved


def _check_relations(roles: Roles) -> None:
    for child in roles.nested:
        line = [child]
        while (parent := roles.nested.get(line[-1])) is not None:
            if parent in line:
                raise InputError(f"`nested` puts {parent!r} inside itself.")
            line.append(parent)
    others = {*roles.categorical, *roles.categories, *roles.monotone, *roles.control}
    if both := sorted(others & set(roles.coordinates)):
        raise InputError(
            f"Column {both[0]!r} is one of the `coordinates`, so it can be no category, "
            "no control and not monotone."
        )

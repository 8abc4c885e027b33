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
    for role in ("monotone", "control"):
        named[role] = {find_column(table, n, role): v for n, v in getattr(roles, role).items()}
    resolved = replace(roles, **named)
    if both := sorted(resolved.vouched & resolved.withheld):
        raise InputError(f"Column {both[0]!r} is named as a feature, but has another role too.")
    if resolved.baseline_is_amount and not (resolved.baseline and resolved.exposure):
        raise InputError("`baseline_is_amount` needs a `baseline` and an `exposure`.")
    return resolved

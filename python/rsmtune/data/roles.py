"""Column roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import pandas as pd

from rsmtune.data.columns import find_column
from rsmtune.errors import InputError

Names = str | Sequence[str]
SINGLE_ROLES = (
    "target",
    "exposure",
    "weight",
    "offset",
    "count",
    "group",
    "time",
    "baseline",
    "test_column",
)
_LIST_ROLES = ("ignore", "categorical", "audit", "keep")


@dataclass(frozen=True)
class Roles:
    """What each column is for. Columns without a role are features."""

    target: str
    exposure: str | None = None
    weight: str | None = None
    offset: str | None = None
    count: str | None = None
    group: str | None = None
    time: str | None = None
    baseline: str | None = None
    baseline_is_amount: bool = False
    test_column: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    audit: Sequence[str] = ()
    keep: Sequence[str] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)
    control: Mapping[str, Any] = field(default_factory=dict)  # the value to hold, or None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """The roles among a call's arguments."""

        def listed(names: Names | None) -> list[str]:
            return [names] if isinstance(names, str) else list(names or ())

        given = {f.name: arguments[f.name] for f in fields(cls) if f.name in arguments}
        given |= {role: listed(given.get(role)) for role in _LIST_ROLES}
        signs, monotone = {"+": 1, "-": -1, 1: 1, -1: -1}, given.get("monotone") or {}
        if not isinstance(monotone, Mapping) or any(s not in signs for s in monotone.values()):
            raise InputError(f"`monotone` must map columns to '+' or '-', not {monotone!r}.")
        given["monotone"] = {name: signs[sign] for name, sign in monotone.items()}
        if not isinstance(control := given.get("control"), Mapping):
            control = dict.fromkeys(listed(control))
        given["control"] = {name: None if held == "" else held for name, held in control.items()}
        return cls(**given)

    @property
    def vouched(self) -> set[str]:
        """Columns that the user named as features, which no check then leaves out."""
        return {*self.keep, *self.monotone, *self.control}

    @property
    def withheld(self) -> set[str]:
        """Columns that are no features. The period is one only as a control."""
        named = {getattr(self, role) for role in SINGLE_ROLES} - {None}
        return (named | {*self.ignore, *self.audit}) - ({self.time} & set(self.control))

    def resolve(self, table: pd.DataFrame) -> Self:
        """The same roles in the table's spelling; refuses missing and twice-used columns."""
        named: dict[str, Any] = {}
        for role in SINGLE_ROLES:
            if (name := getattr(self, role)) is not None:
                name = find_column(table, name, role)
                twin = next((other for other, used in named.items() if used == name), None)
                if twin:
                    raise InputError(f"Column {name!r} cannot be both `{twin}` and `{role}`.")
                named[role] = name
        for role in _LIST_ROLES:
            named[role] = [find_column(table, name, role) for name in getattr(self, role)]
        for role in ("monotone", "control"):
            named[role] = {find_column(table, n, role): v for n, v in getattr(self, role).items()}
        roles = replace(self, **named)
        if both := sorted(roles.vouched & roles.withheld):
            raise InputError(f"Column {both[0]!r} is named as a feature, but has another role too.")
        if roles.baseline_is_amount and not (roles.baseline and roles.exposure):
            raise InputError("`baseline_is_amount` needs a `baseline` and an `exposure`.")
        return roles

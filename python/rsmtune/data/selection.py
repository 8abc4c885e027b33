"""Which columns are features, and which rows belong to one policy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from rsmtune.data.columns import Ints, as_labels, holds_dates, holds_times, refuse_rows
from rsmtune.data.features import is_quantity, level_orders, read_features
from rsmtune.data.identifiers import Identifiers, find_identifiers, without_private_levels
from rsmtune.errors import InputError
from rsmtune.spec import Roles

MAX_FEATURES, MAX_LEVELS = 1000, 100_000


@dataclass(frozen=True)
class Selection:
    """A table's features and audit columns as floats or categories, and each row's group."""

    features: pd.DataFrame
    audit: pd.DataFrame | None
    group: Ints | None
    notes: list[str]
    dates: tuple[str, ...] = ()  # the features whose numbers are days since 1970
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of ordered categories


def select_features(table: pd.DataFrame, roles: Roles) -> Selection:
    """Take the columns without a role, less identifiers. One that repeats becomes the group."""
    names = [name for name in table.columns if name not in roles.withheld]
    if len(names) > MAX_FEATURES:
        raise InputError(f"The table has {len(names):,} features; the limit is {MAX_FEATURES:,}.")
    trusted = roles.named_features | set(roles.categorical)
    unique = [name for name in names if name not in trusted and _is_unique_text(table[name])]
    features = read_features(table[[n for n in names if n not in unique]], roles.categorical)
    found = _identifiers(table, features, roles, trusted)
    left_out = [name for name in names if name in (*unique, *found.names)]
    notes = [
        f"Left out {name!r}, which is an identifier. If it is a rating factor, list it in `keep`."
        for name in left_out
    ]
    if len(left_out) == len(names):
        causes = notes or ["Every column has a role or is ignored."]
        raise InputError(" ".join(["No feature is left.", *causes]))
    group = _declared_group(table[roles.group]) if roles.group else found.group
    if found.group_name and not roles.group:
        notes.append(
            f"Rows with the same {found.group_name!r} belong together, so that column is the "
            "`group`: its rows stay on one side of each split that is drawn."
        )
    features = features.drop(columns=left_out, errors="ignore")
    features, pooling = without_private_levels(features, group)
    orders = level_orders(table, features, roles.ordered)
    check_features(features, roles, orders)
    audit, audit_pooling = select_audit(table, roles, group)
    dates = tuple(name for name in features.select_dtypes(float) if holds_dates(table[name]))
    return Selection(features, audit, group, [*notes, *pooling, *audit_pooling], dates, orders)


def select_audit(
    table: pd.DataFrame, roles: Roles, group: Ints | None
) -> tuple[pd.DataFrame | None, list[str]]:
    """The audit columns, if any, and notes on them."""
    if not roles.audit:
        return None, []
    return without_private_levels(read_features(table[list(roles.audit)], roles.categorical), group)


def _is_unique_text(column: pd.Series) -> bool:
    """The plainest identifier, which need not be read as millions of levels to be known."""
    if pd.api.types.is_numeric_dtype(column) or len(column) < 20:
        return False
    return column.iloc[:1000].is_unique and column.is_unique and not is_quantity(column)


def _identifiers(
    table: pd.DataFrame, features: pd.DataFrame, roles: Roles, trusted: set[str]
) -> Identifiers:
    """Search the features, and the ignored columns too, since a policy's number is often one."""
    ignored = {}
    for name in [*roles.ignore, *filter(None, [roles.time])]:
        column = table[name]
        if not _is_unique_text(column):
            is_numeric = pd.api.types.is_numeric_dtype(column)
            ignored[name] = column.astype(float).to_numpy() if is_numeric else as_labels(column)
    others = pd.DataFrame(ignored, index=features.index)
    columns = features.assign(**{name: others[name] for name in roles.ignore if name in others})
    suspects = [
        name
        for name in columns
        if name not in trusted and not (holds_times(table[name]) or holds_dates(table[name]))
    ]
    return find_identifiers(columns[suspects], features, others)


def _declared_group(column: pd.Series) -> Ints:
    refuse_rows(column.isna().to_numpy(), column, "is the group and must not be missing")
    return as_labels(column).codes.astype("int64")


def check_features(features: pd.DataFrame, roles: Roles, ordered: Collection[str]) -> None:
    """Refuse categories that have too many levels, or a role that needs numbers."""
    for name, column in features.select_dtypes("category").items():
        if (levels := len(column.cat.categories)) > MAX_LEVELS:
            raise InputError(f"Column {name!r} has {levels:,} levels; the limit is {MAX_LEVELS:,}.")
        if name in roles.monotone and name not in ordered:
            raise InputError(
                f"`monotone` needs a numeric feature or an ordered category, and {name!r} is "
                "neither. Give its levels in `ordered`."
            )
        if name in roles.coordinates:
            raise InputError(f"`coordinates` must be numbers, and {name!r} holds none.")

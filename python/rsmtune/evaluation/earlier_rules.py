"""Recognising the table of a study that was stored before columns were judged by their values.

Such a study's fingerprint is of other features: it had no group unless one was named, pooled no
levels, and may have kept or dropped other columns.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, combinations
from typing import Any

from rsmtune.data.claims import join_claims
from rsmtune.data.columns import as_table
from rsmtune.data.features import read_features
from rsmtune.evaluation.partition import Partition
from rsmtune.spec import Spec

_MOST_COLUMNS_RESTORED = 3


def explains_differences(
    stored: Mapping[str, Any],
    changed: list[str],
    table: Any,
    spec: Spec,
    partition: Partition,
    earlier_defaults: Mapping[str, Any],
) -> bool:
    """Whether a stored study differs from this one only through the rules that read its table.

    A part that has the value of its `earlier_defaults` is no difference either.
    """
    # The order of levels and a user's own functions were not identified either.
    decided_by_rules = {"data", "orders", "prepared", "objective_values", "metric_values"} | (
        {"family"} if spec.target.family is None else set()
    )
    decided_by_rules |= {part for part, was in earlier_defaults.items() if stored.get(part) == was}
    if "data" not in changed and "prepared" in changed and not partition.left_out:
        return False
    if "data" in changed and "folds" in partition.arguments:
        decided_by_rules.add("splits")
    if "revision" in stored or not set(changed) <= decided_by_rules:
        return False
    return "data" not in changed or stored["data"] in _earlier_fingerprints(
        as_table(table), spec, partition
    )


def _earlier_fingerprints(table: Any, spec: Spec, partition: Partition) -> Iterator[str]:
    roles, now = partition.roles, partition.portfolio
    if spec.target.claims is not None:
        table = join_claims(
            table, spec.roles, spec.target.claims, spec.target.key, per_claim=False
        )[0]
    names = [name for name in table if name not in roles.withheld]
    features = read_features(table[names], roles.categorical).iloc[now.rows]
    left_out = [name for name in names if name not in now.features]
    restored_sets = chain.from_iterable(
        combinations(left_out, n) for n in range(_MOST_COLUMNS_RESTORED + 1)
    )
    for restored in restored_sets:
        for dropped in (None, *now.features):
            kept = [n for n in names if n != dropped and (n in now.features or n in restored)]
            earlier = replace(
                now, features=features[kept], group=now.group if roles.group else None
            )
            if kept:
                yield earlier.fingerprint()

"""Later rows with what happened in them, checked as a study's own rows were."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rsmtune.data.claims import Claims, join_claims
from rsmtune.data.columns import Floats, as_table
from rsmtune.data.portfolio import Portfolio, assemble
from rsmtune.data.roles import resolve_roles
from rsmtune.data.selection import Selection, select_audit
from rsmtune.errors import InputError
from rsmtune.models.fitted import Model
from rsmtune.spec import Roles


@dataclass(frozen=True)
class Experience:
    """A table, its checked rows with their real targets, and its single claims."""

    table: pd.DataFrame
    rows: Portfolio
    claims: Claims
    notes: list[str]

    @classmethod
    def of(
        cls,
        model: Model,
        table: pd.DataFrame,
        claims: pd.DataFrame | None,
        audit: Sequence[str] = (),
        categorical: Sequence[str] = (),
    ) -> Self:
        """Read the columns that the model names, and those `audit` columns that the table has."""
        if model.target is None:
            raise InputError(
                "This tariff names no `target` in its base row, so it cannot be judged."
            )
        if model.counts_claims and claims is None:
            raise InputError(
                "This model was fitted to the number of `claims`; give that table too."
            )
        table = as_table(table)
        present = set(map(str.casefold, table.columns))
        audit = [name for name in audit if name.casefold() in present]
        is_joined_severity = claims is not None and model.family.exposure_is_claim_count
        exposure = None if is_joined_severity else model.exposure
        roles, found = Roles(model.target, exposure, model.weight, audit=audit), None
        if claims is not None:
            table, roles, found = join_claims(
                table,
                roles,
                claims,
                model.key,
                per_claim=is_joined_severity,
                counted=model.counts_claims,
            )
        roles = replace(roles, categorical=[name for name in audit if name in categorical])
        roles = resolve_roles(roles, table)
        audit_columns, pooling = select_audit(table, roles, None)
        rows, notes = assemble(table, roles, Selection(table[[]], audit_columns, None, pooling))
        model.family.check_target(rows, table[roles.target])
        if found is None:
            return cls(table, rows, Claims.of_rows(rows), notes)
        if not model.counts_claims:
            rows = replace(rows, target=found.totals(len(table))[rows.rows].clip(0))
        return cls(table, rows, found, found.notes + notes)

    def capped_cost(self, cap: float | None) -> Floats:
        """Each row's cost as a study fits it: without negative claims, and each cut at the cap."""
        totals = self.claims.totals(len(self.table), 0, np.inf if cap is None else cap)
        return totals[self.rows.rows]

    def claims_over(self, cap: float) -> Floats:
        """How many of each row's claims exceed the cap."""
        counts = np.bincount(self.claims.row, self.claims.amount > cap, len(self.table))
        return counts[self.rows.rows].astype(float)

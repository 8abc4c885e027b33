"""Keeping out of a study the features that give its target away."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rsmtune.data.claims import Claims
from rsmtune.data.columns import Floats, Ints, as_numbers
from rsmtune.data.leaks import leaking_columns
from rsmtune.data.portfolio import read_complete
from rsmtune.errors import InputError
from rsmtune.evaluation.partition import Partition, Recipe
from rsmtune.models.families import Family
from rsmtune.spec import Roles


@dataclass(frozen=True)
class LeakCheck:
    """What a leak would give away in each row of the user's table, and the rows to look at."""

    rows: Ints
    outcomes: list[Floats]
    exposure: Floats | None
    roles: Roles
    twins: bool

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        roles: Roles,
        learning: Ints,
        family: Family,
        claims: Claims | None,
        *,
        twins: bool,
    ) -> Self:
        """The check of a table, given the positions in it of the learning rows."""
        outcomes = [np.nan_to_num(as_numbers(table[n])) for n in (roles.target, roles.count) if n]
        outcomes += [claims.records(len(table))] if claims else []
        exposure = read_complete(table, roles.exposure)
        if family.exposure_is_claim_count and exposure is not None:
            # A severity model sets the claim-free policies aside, but only they can show a leak.
            learning, exposure = np.union1d(learning, np.flatnonzero(exposure == 0)), None
        return cls(learning, outcomes, exposure, roles, twins or not family.link.is_additive)

    def applied(
        self, partition: Partition, features: pd.DataFrame, columns: list[str]
    ) -> Partition:
        """The partition without its leaks, given the `features` and all `columns` of the table."""
        leaks, portfolio = self._leaks(features.iloc[self.rows], self.rows), partition.portfolio
        if partition.fold_features:
            return self._applied_to_recipe(partition, leaks, columns)
        if len(leaks) == features.shape[1]:
            raise InputError(f"No feature is left. {self._notes(leaks)[0]}")
        portfolio = replace(portfolio, features=portfolio.features.drop(columns=leaks))
        return replace(partition, portfolio=portfolio, notes=partition.notes + self._notes(leaks))

    def _applied_to_recipe(
        self, partition: Partition, input_leaks: list[str], columns: list[str]
    ) -> Partition:
        """Hold a recipe's output to the rules of any other features."""
        learning, recipe = partition.parts(partition.final)[0], partition.fold_features
        output = learning.features
        for name in input_leaks:
            if name not in output and isinstance(recipe, Recipe) and recipe.uses(name):
                raise InputError(
                    f"The recipe uses {name!r}, which gives {self.roles.target!r} away. Remove it "
                    "in the recipe or, if it is known when a policy is priced, list it in `keep`."
                )
        found = {*input_leaks, *self._leaks(output, learning.rows)}
        leaks = [name for name in output if name in found]
        identifiers = set(columns) - self.roles.withheld - set(partition.portfolio.features)
        left_out = [name for name in output if name in found | identifiers]
        if len(left_out) == output.shape[1]:
            raise InputError("No feature is left: the recipe gives only identifiers and leaks.")
        return replace(partition, notes=partition.notes + self._notes(leaks), left_out=left_out)

    def _leaks(self, features: pd.DataFrame, rows: Ints) -> list[str]:
        suspects = features.drop(columns=list(self.roles.vouched), errors="ignore")
        exposure = None if self.exposure is None else self.exposure[rows]
        outcomes = [outcome[rows] for outcome in self.outcomes]
        return leaking_columns(suspects, outcomes, exposure, twins=self.twins)

    def _notes(self, leaks: list[str]) -> list[str]:
        return [
            f"Left out {name!r}, which gives {self.roles.target!r} away. "
            "If it is known when a policy is priced, list it in `keep`."
            for name in leaks
        ]

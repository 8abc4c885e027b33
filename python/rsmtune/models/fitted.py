"""A fitted model: components, with all that is needed to price a table and to store them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, Ints, as_table, refuse_rows
from rsmtune.data.exposure import refuse_longer_than_fitted
from rsmtune.data.portfolio import read_complete, read_volume
from rsmtune.data.schema import Schema
from rsmtune.errors import DivergedError
from rsmtune.models.component import Component
from rsmtune.models.composites import Blend
from rsmtune.models.families import Family
from rsmtune.models.metrics import refuse_diverged
from rsmtune.models.training import Training

_BALANCE_SAMPLE = 50_000


@dataclass(frozen=True)
class Model:
    """``link(rate) = offset + base + mean of the members + shift``.

    The base is a GLM, a tariff, the rates in the column `baseline`, or nothing. The shift makes the
    predicted total equal the actual one on the training rows. Prices, unlike link values, hold each
    control at its value in `held`, and carry the `markup`.
    """

    family: Family
    schema: Schema
    members: tuple[Component, ...]
    base: Component | None = None
    shift: float = 0.0
    exposure: str | None = None
    offset: str | None = None
    baseline: str | None = None
    baseline_is_amount: bool = False
    loading: float = 1.0  # for the cost beyond a cap
    trend: float = 1.0  # a stated factor on the expected cost
    expenses: float = 1.0  # a stated factor from that cost to the price
    held: dict[str, float | str] = field(default_factory=dict)
    longest_exposure: float | None = None  # in training, but for the longest hundredth
    # What is needed to judge it on later experience.
    target: str | None = None
    weight: str | None = None
    key: tuple[str, ...] = ()
    counts_claims: bool = False  # whether joined claims are counted, and not summed
    cap: float | None = None  # on a single claim, as an amount
    excess_size: float | None = None  # the fitted claims' excess over it, weighted by itself
    fitted_volume: float | None = None

    @classmethod
    def balanced(
        cls,
        training: Training,
        members: Sequence[Component],
        base: Component | None = None,
        *,
        quick: bool = False,
        known: Floats | None = None,
    ) -> Self:
        """Join fitted components into a model whose training total is right.

        Scoring all training rows can take as long as the fit. A `quick` balance matches the
        null model's total on a sample instead, which is right to a few parts in a thousand.
        `known` is the members' mean link value on the training rows, where the caller has it.
        """
        family, response = training.family, training.response
        model = cls(family, training.schema, tuple(members), base)
        if members[0].keeps_total(family):
            return model
        rows: slice | Ints = slice(None)
        if quick and len(training.x) > 2 * _BALANCE_SAMPLE:
            rows = np.random.default_rng(0).choice(len(training.x), _BALANCE_SAMPLE, replace=False)
            null = family.mean(response.offset + family.balance(response))
            response = replace(response, y=null).take(rows)
        link_value = _mean_link_value(members, training.x[rows]) if known is None else known
        if training.start is not None:
            link_value = link_value + training.start[rows]
        if not np.isfinite(link_value).all():
            raise DivergedError("Predictions are not finite.")
        shift = family.balance(response, link_value)
        if not quick:
            refuse_worse_than_start(training, link_value + shift)
        return replace(model, shift=shift)

    def predict_link(self, x: Floats, baseline: Floats | None = None) -> Floats:
        """Link values of encoded rows. An unseen level gets the levels' mean effect."""
        link_value = self.with_new_levels(self.members, x) + self.shift
        if self.base is not None:
            link_value += self.with_new_levels([self.base], x)
        return link_value if baseline is None else link_value + self.family.to_link(baseline)

    def with_new_levels(
        self,
        parts: Sequence[Component],
        x: Floats,
        measure: Callable[[Floats], Floats] | None = None,
    ) -> Floats:
        """A measure of each row, by default the parts' mean link value.

        Unless the parts price new levels, it is averaged over typical levels in their place.
        """
        measure = measure or partial(_mean_link_value, parts)
        if all(part.prices_new_levels() for part in parts):
            return measure(x)
        unseen = {
            j: self.schema.columns[j].is_unmet(x[:, j])
            for j in self.schema.categorical
            if _is_used(j, parts)
        }
        new = np.any([np.zeros(len(x), dtype=bool), *unseen.values()], axis=0)
        if not new.any():
            return measure(x) if len(x) else np.zeros(0)
        columns = [j for j, rows in unseen.items() if rows.any()]
        draws = np.column_stack([self.schema.columns[j].typical_codes(j) for j in columns])
        averaged: Any = 0.0
        for codes, count in zip(*np.unique(draws, axis=0, return_counts=True), strict=True):
            filled = x[new]
            for j, code in zip(columns, codes, strict=True):
                filled[unseen[j][new], j] = code
            averaged += measure(filled) * count / len(draws)
        measured = np.zeros((len(x), *averaged.shape[1:]))
        measured[new] = averaged
        if not new.all():
            measured[~new] = measure(x[~new])
        return measured

    @property
    def markup(self) -> float:
        """What every price is multiplied by."""
        return self.loading * self.trend * self.expenses

    def scaled(self, trend: float, expenses: float) -> Self:
        """The model with further stated factors on its prices."""
        return replace(self, trend=self.trend * trend, expenses=self.expenses * expenses)

    @property
    def only_component(self) -> Component | None:
        """The one component that the model consists of, if it has no others."""
        parts = [*self.members, *filter(None, [self.base])]
        while len(parts) == 1 and isinstance(parts[0], Blend):
            parts = parts[0].parts
        return parts[0] if len(parts) == 1 else None

    @property
    def notes(self) -> list[str]:
        """What the user should know of its components' fits."""
        parts = filter(None, (*self.members, self.base))
        return list(dict.fromkeys(note for part in parts for note in part.notes))

    @property
    def unused(self) -> list[str]:
        """The features that no price depends on, such as those outside a GLM's formula."""
        parts = [*self.members, *filter(None, [self.base])]
        return [name for j, name in enumerate(self.schema.names) if not _is_used(j, parts)]

    def encode(self, table: pd.DataFrame, *, reads_unused: bool = False) -> tuple[Floats, Floats]:
        """Rows to price, and what their baseline and offset columns add on the link scale.

        Values that training did not cover are counted in warnings. Unused features get a usual
        value, unless the table has them and `reads_unused` asks for them.
        """
        table = as_table(table).assign(**self.held)
        present = set(map(str.casefold, table.columns)) if reads_unused else set()
        skipped = [name for name in self.unused if name.casefold() not in present]
        x, notes = self.schema.encode(table, skipped)
        for component in filter(None, (*self.members, self.base)):
            notes += [
                f"{count:,} rows have a value not met in training in {term} "
                "and get its neutral value."
                for term, count in component.unseen_values(x).items()
                if count
            ]
        outside = [f"{n:,} in {name!r}" for name, n in self.schema.outside(x).items() if n]
        if outside:
            notes.append(f"Values outside the training range: {', '.join(outside)}.")
        for note in notes:
            warnings.warn(note, stacklevel=2)
        given = np.zeros(len(x))
        if (baseline := read_complete(table, self.baseline)) is not None:
            exposure = read_volume(table, self.exposure) if self.baseline_is_amount else None
            self.check_exposure_unit(exposure)
            rates = pd.Series(baseline, name=self.baseline)
            given += self.family.to_link(annual_baseline(self.family, rates, exposure))
        if (offset := read_complete(table, self.offset)) is not None:
            given += offset
        return x, given

    def exposures(self, table: pd.DataFrame, *, rate: bool) -> Floats | None:
        """The exposures to price; None stands for one unit each."""
        table = as_table(table)
        if rate or self.exposure is None:
            return None
        if self.exposure.casefold() not in map(str.casefold, table.columns):
            unit = "for one claim" if self.family.exposure_is_claim_count else "annual rates"
            message = f"The table has no column {self.exposure!r}, so predictions are {unit}."
            warnings.warn(message, stacklevel=2)
            return None
        exposure = read_volume(table, self.exposure)
        self.check_exposure_unit(exposure)
        if exposure is not None and self.family.exposure_is_claim_count and not exposure.all():
            message = f"{np.sum(exposure == 0):,} rows have no claim, and get the cost of one."
            warnings.warn(message, stacklevel=2)
            return np.where(exposure == 0, 1.0, exposure)
        return exposure

    def check_exposure_unit(self, exposure: Floats | None) -> None:
        """Refuse exposures that seem to be in another unit than those of training."""
        if (
            exposure is not None
            and self.longest_exposure
            and not self.family.exposure_is_claim_count
        ):
            refuse_longer_than_fitted(exposure, str(self.exposure), self.longest_exposure)

    def linear_predictor(self, table: pd.DataFrame) -> Floats:
        """Each row's price for one unit of exposure, on the link scale."""
        x, given = self.encode(table)
        return self.predict_link(x) + given + np.log(self.markup)

    def predict(self, table: pd.DataFrame, *, rate: bool = False) -> Floats:
        """The expected target for each row's exposure or, with `rate`, for one unit of it."""
        exposure = self.exposures(table, rate=rate)
        return self.family.expected(self.linear_predictor(table), exposure)


def refuse_worse_than_start(training: Training, link_value: Floats) -> None:
    """Refuse a fit that on its training rows is far worse than a flat rate and than its base."""
    family, response = training.family, training.response
    starts = [np.zeros(len(link_value))] + ([] if training.start is None else [training.start])
    start_loss = max(family.deviance(response, s + family.balance(response, s)) for s in starts)
    refuse_diverged(family.deviance(response, link_value), start_loss, "training")


def _is_used(column: int, parts: Sequence[Component]) -> bool:
    return any(used is None or column in used for used in (part.columns_used() for part in parts))


def _mean_link_value(members: Sequence[Component], x: Floats) -> Floats:
    return sum((member.predict_link(x) for member in members), np.zeros(len(x))) / len(members)


def annual_baseline(family: Family, baseline: pd.Series, exposure: Floats | None = None) -> Floats:
    """The baseline as annual rates that the link can take. With `exposure`, it is in amounts."""
    rates = baseline.to_numpy(float)
    if exposure is not None:
        with np.errstate(all="ignore"):
            rates = family.over(rates, 1 / exposure)
        refuse_rows(~np.isfinite(rates), baseline, "is an amount that gives no annual rate")
    if not family.link.is_additive:
        refuse_rows(rates <= 0, baseline, "is the tariff and must be positive")
    if family.is_probability:
        refuse_rows(rates >= 1, baseline, "is the tariff and must be below 1")
    return rates

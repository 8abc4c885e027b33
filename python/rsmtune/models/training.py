"""The encoded rows that a model is fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.data.portfolio import Portfolio
from rsmtune.data.schema import Schema
from rsmtune.data.splits import Split, holdout
from rsmtune.models.component import Component
from rsmtune.models.families import Family, Response
from rsmtune.spec import Roles

STOPPING_SHARE = 0.1


@dataclass(frozen=True)
class Relations:
    """How features bear on each other and on the prices, as the roles of these names say."""

    coordinates: Sequence[str] = ()
    nested: Mapping[str, str] = field(default_factory=dict)
    control: Sequence[str] = ()

    @classmethod
    def of(cls, roles: Roles) -> Self:
        """The relations that some roles state."""
        return cls(roles.coordinates, roles.nested, list(roles.control))

    @property
    def uncrossed(self) -> set[str]:
        """The features that enter no interaction of a tariff."""
        return {*self.coordinates, *self.control}


@dataclass(frozen=True)
class Training:
    """Encoded training rows, prepared once and shared by every fit on a fold."""

    family: Family
    schema: Schema
    x: Floats
    response: Response
    exposure: Floats  # times the weight, in the user's units
    claims: Floats
    group: Ints | None = None
    monotone: Mapping[str, int] = field(default_factory=dict)
    start: Floats | None = None  # link values of the GLM or baseline that the learner builds on
    frequency: Floats | None = None  # claims a year, where the target is their cost
    relations: Relations = field(default_factory=Relations)
    # Fits that later ones on these very rows can start from.
    earlier: dict[str, tuple[Component, Floats]] = field(default_factory=dict, init=False)
    # What a learner has derived from these very rows, and its next fit may need again.
    derived: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def prepare(cls, portfolio: Portfolio, family: Family, roles: Roles | None = None) -> Self:
        """Learn the schema from these rows and encode them. `roles` give their constraints."""
        raw = family.response(portfolio)
        # Weights of mean one give penalties and leaf sizes the same meaning on any table.
        response = Response(raw.y, raw.weight / raw.weight.mean(), raw.offset)
        monotone = roles.monotone if roles else {}
        listed = {name: order for name, order in portfolio.orders.items() if name in monotone}
        schema = Schema.learn(
            portfolio.features,
            portfolio.volume,
            portfolio.dates,
            portfolio.orders,
            {**listed, **portfolio.listed},
        )
        x, _ = schema.encode(portfolio.features)
        frequency = portfolio.count
        if frequency is not None and portfolio.exposure is not None:
            frequency = frequency / portfolio.exposure
        return cls(
            family,
            schema,
            x,
            response,
            portfolio.volume,
            family.claim_counts(portfolio),
            portfolio.group,
            monotone=monotone,
            frequency=frequency,
            relations=Relations.of(roles) if roles else Relations(),
        )

    def take(self, rows: Ints) -> Self:
        """The rows at these positions."""
        names = ("x", "exposure", "claims", "group", "start", "frequency")
        arrays = {name: getattr(self, name) for name in names}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, response=self.response.take(rows), **taken)

    def keep_link_values(self, component: Component, values: Floats) -> None:
        """Keep a component's link values on these rows, where its fit has already found them."""
        # Holding the component too keeps its `id` from passing to another.
        self.derived[f"link values {id(component)}"] = component, values

    def link_values(self, component: Component) -> Floats:
        """A component's link values on these rows. Kept ones are given once, and then freed."""
        kept = self.derived.pop(f"link values {id(component)}", None)
        return component.predict_link(self.x) if kept is None else np.asarray(kept[1])

    def working_residuals(self) -> tuple[Floats, Floats]:
        """What the null model leaves to explain, as least squares sees it; and the weights."""
        family, response = self.family, self.response
        eta = response.offset + family.balance(response)
        information = family.information(eta)
        weight = response.weight * information
        return -family.slope(response.y, eta) / information, weight / weight.mean()

    @property
    def volume(self) -> Floats:
        """What each row stands for, in proportion to its exposure and weight."""
        response = self.response
        return response.weight * (np.exp(response.offset) if self.family.exposure_is_offset else 1)

    @property
    def signs(self) -> list[int]:
        """The required direction of each feature: 1, -1, or 0 for none."""
        return [self.monotone.get(name, 0) for name in self.schema.names]

    def stopping_split(self, seed: int) -> Split:
        """Rows to fit on, and rows whose only job is to stop the fit."""
        return holdout(self.response.y, self.group, STOPPING_SHARE, seed)

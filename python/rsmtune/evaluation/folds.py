"""A fold, prepared once, and the jobs that workers run on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rsmtune.compute.workers import Failure
from rsmtune.data.columns import Floats
from rsmtune.data.portfolio import Portfolio
from rsmtune.errors import DivergedError
from rsmtune.models.component import Component
from rsmtune.models.families import Family
from rsmtune.models.fitted import Model, refuse_worse_than_start
from rsmtune.models.metrics import Actuals, refuse_diverged
from rsmtune.models.protocol import Base, Learner, Settings
from rsmtune.models.setup import fit_base, with_base
from rsmtune.models.training import Training
from rsmtune.spec import Roles


@dataclass(frozen=True)
class Fold:
    """Training rows with the base that models build on, and the rows held out from them.

    Attributes
    ----------
    x, actuals
        The held-out rows' encoded features, and what was observed in them.
    baseline
        The held-out rows' rates in force, where those are the base.
    flat_loss
        The deviance of one flat rate, on the side of the split where that is larger.
    """

    training: Training
    base: Component | None
    x: Floats
    actuals: Actuals
    baseline: Floats | None
    flat_loss: float
    notes: list[str]

    @classmethod
    def prepare(
        cls,
        parts: tuple[Portfolio, Portfolio],
        family: Family,
        roles: Roles,
        base: Base | None,
        glm: str,
    ) -> Self:
        """Encode both sides of a split, and fit the base, for which `glm` is the formula."""
        rows, held = parts
        training = Training.prepare(rows, family, roles)
        fitted_base = fit_base(training, base, glm)
        if base:
            training = with_base(training, rows, fitted_base)
        x, notes = training.schema.encode(held.features)
        actuals, flat = Actuals.of(family, held), family.balance(training.response)
        # A few held-out rows may lie close to the flat rate by chance, so both sides count.
        sides = [side for side in (training.response, actuals.response) if len(side.y)]
        flat_loss = max(family.deviance(side, np.full(len(side.y), flat)) for side in sides)
        baseline = held.baseline if base == "baseline" else None
        return cls(training, fitted_base, x, actuals, baseline, flat_loss, notes)

    def refuse_diverged(self, link_values: Floats, rows: str) -> None:
        """Refuse predictions of the held-out rows that are far worse than one flat rate."""
        refuse_diverged(self.actuals.deviance(link_values), self.flat_loss, rows)


@dataclass(frozen=True)
class FoldFit:
    """One setting on one fold: its held-out predictions, and the epochs or trees that it kept."""

    link_values: Floats
    seconds: float
    length: int | None
    chosen: dict[str, float]  # the settings that the library chose itself


@dataclass(frozen=True)
class SeedFit:
    """One seed of a final model, with its link values on the learning and the test rows."""

    component: Component
    learning: Floats
    test: Floats

    @classmethod
    def of(cls, component: Component, rows: Fold) -> Self:
        """Predict both sides of a fold, or raise `DivergedError`."""
        training = rows.training
        learning = training.link_values(component)
        whole = learning if training.start is None else learning + training.start
        refuse_worse_than_start(training, whole + training.family.balance(training.response, whole))
        alone = Model(training.family, training.schema, (component,))
        return cls(component, learning, alone.predict_link(rows.x))


def training_seed(seed: int, fold: int, replicate: int) -> int:
    """The seed of a fit. It ignores the setting, so that settings can share a fit."""
    return int(np.random.SeedSequence([seed, fold, replicate]).generate_state(1)[0] >> 1)


def fit_on_fold(
    folds: Sequence[Fold], *, learner: Learner, fold: int, settings: Sequence[Settings], seed: int
) -> list[FoldFit | Failure]:
    """Fit several settings on a fold, sharing what they can, and predict its held-out rows."""
    rows, began = folds[fold], time.perf_counter()
    components = learner.fit_many(rows.training, settings, seed)
    fitting_seconds = (time.perf_counter() - began) / len(settings)

    def predicted(component: Component) -> FoldFit | Failure:
        began = time.perf_counter()
        try:
            model = Model.balanced(rows.training, [component], rows.base, quick=True)
            link_values = model.predict_link(rows.x, rows.baseline)
            rows.refuse_diverged(link_values, "validation")
        except DivergedError as error:
            return Failure.of(error)
        seconds = fitting_seconds + time.perf_counter() - began
        return FoldFit(link_values, seconds, component.length, dict(component.chosen))

    return [predicted(component) for component in components]


def fit_seed(folds: Sequence[Fold], *, learner: Learner, settings: Settings, seed: int) -> SeedFit:
    """Fit one seed of a final model."""
    (rows,) = folds
    return SeedFit.of(learner.fit_many(rows.training, [settings], seed, final=True)[0], rows)

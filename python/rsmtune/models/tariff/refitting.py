"""Fitting fused tables to the detailed model's means, within the monotone constraints."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from rsmtune.data.columns import Floats
from rsmtune.errors import DivergedError
from rsmtune.models.families import Family, Response
from rsmtune.models.tariff.cells import CellDesign
from rsmtune.models.tariff.fusing import Draft, with_margins_moved
from rsmtune.models.tariff.monotone import Projector

_MOST_STEPS, _MOST_HALVINGS = 30, 20
#: In units of the link scale, a step against a constraint that is left to `made_exact`.
TOLERANCE = 1e-6
# Each cell is drawn toward its fused value as if by this share of one claim, which settles cells
# that the rows do not determine.
_ANCHOR = 0.1


@dataclass(frozen=True)
class Goal:
    """The detailed model's means as a response, whose offset holds any tariff in force."""

    family: Family
    means: Response
    information: Floats  # of each row, over the dispersion
    dispersion: float
    unit: float


@dataclass(frozen=True)
class Refitted:
    """Tables with their coefficients, and the information that the rows hold on those."""

    design: CellDesign
    beta: Floats
    gram: Floats

    @classmethod
    def to(cls, goal: Goal, design: CellDesign) -> Self:
        """Take Newton steps, all with the information at the goal's means."""
        family, means, gram = goal.family, goal.means, design.gram(goal.information)
        anchor = np.r_[0.0, np.full(design.size - 1, _ANCHOR / goal.unit**2)] + 1e-10 * np.diag(
            gram
        )
        try:
            lower = linalg.cholesky(gram + np.diag(anchor), lower=True)
        except (linalg.LinAlgError, ValueError) as error:
            raise DivergedError("The tariff's information matrix is singular.") from error
        projector = Projector(design, lower, TOLERANCE * goal.unit / 2)
        fused = design.mean_of_cells([draft.effect for draft in design.drafts])
        fused[0] = family.balance(means, design.times(fused))
        weight = means.weight / goal.dispersion

        def measure(beta: Floats) -> tuple[float, Floats]:
            eta = means.offset + design.times(beta)
            chi_square = weight @ family.unit_deviance(means.y, family.mean(eta))
            return float(chi_square + anchor @ (beta - fused) ** 2), eta

        beta = projector.nearest(fused)
        loss, eta = measure(beta)
        for _ in range(_MOST_STEPS):
            slope = design.transposed_times(weight * family.slope(means.y, eta))
            slope += anchor * (beta - fused)
            step = projector.nearest(beta - linalg.cho_solve((lower, True), slope)) - beta
            gain = 0.0
            for halving in range(_MOST_HALVINGS):
                candidate = beta + step / 2**halving
                new_loss, new_eta = measure(candidate)
                if new_loss <= loss:
                    beta, eta, gain, loss = candidate, new_eta, loss - new_loss, new_loss
                    break
            if gain < 1e-3 + 1e-5 * loss:
                break
        return cls(design, beta, gram)

    @property
    def drafts(self) -> list[Draft]:
        """The tables with these coefficients, ready to be fused further."""
        tables = zip(self.design.drafts, self.design.effects(self.beta), strict=True)
        return with_margins_moved([replace(draft, effect=effect) for draft, effect in tables])

    def errors(self, prior_precision: Floats) -> Floats:
        """The coefficients' posterior standard deviations."""
        precision = self.gram + prior_precision + 1e-10 * np.diag(np.diag(self.gram))
        lower = linalg.cholesky(precision, lower=True)
        inverse, _ = linalg.lapack.dtrtri(lower, lower=1)
        return np.linalg.norm(inverse, axis=0)

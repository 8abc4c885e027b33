"""The detailed model: an effect for every bin of every factor, and for the cells of interactions.

Each table in turn is estimated from what the others leave, until none of them moves.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rsmtune.data.columns import Flags, Floats
from rsmtune.errors import DivergedError
from rsmtune.models.tariff.bins import Bins, Grouping, totals_by_code
from rsmtune.models.tariff.credibility import Credibility, Estimate, Independent, Shaped, SizePrior
from rsmtune.models.tariff.jumps import jump_shapes
from rsmtune.models.tariff.options import TariffOptions
from rsmtune.models.tariff.priors import CURVE, main_shapes
from rsmtune.models.tariff.residuals import Residuals

_MOST_SWEEPS = 40
# Below this many levels, the error of their mean matters, and only `Shaped` allows for it.
_FEW_LEVELS = 8
#: Above this many, a category's levels are too thin to be read one by one.
MANY_LEVELS = 128
_TYPICAL_MAIN_EFFECT = 0.08
# The prior probability of each kind and number of sudden steps.
_CHANCE_OF_JUMPS = 0.2
# A factor stays if it has an effect with this probability, and if all factors together have
# this Bayes factor against pure noise.
_LEAST_PRESENCE, _LEAST_BAYES_FACTOR = 0.6, 4.0


@dataclass(eq=False)
class Term:
    """One table of the detailed model. Its arrays have a value for each cell, row by row.

    Attributes
    ----------
    codes
        Each training row's cell.
    is_wanted
        Whether the user asked for it, so that it is taken to have an effect.
    log_odds, presence
        The log odds that it has an effect before its own evidence, and the probability after it.
    children
        The terms whose levels lie inside this one's cells, each with a flag for the levels that do.
    """

    sides: tuple[Grouping, ...]
    credibility: Credibility
    codes: NDArray[np.integer]
    is_wanted: bool = False
    log_odds: float = 0.0
    presence: float = 1.0
    children: list[tuple["Term", Flags]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.shape = tuple(side.count for side in self.sides)
        nothing = np.zeros(int(np.prod(self.shape)))
        self.effect, self.weight, self.last_change = nothing, nothing, nothing
        self.estimate = Estimate(nothing, nothing, 0.0, 0.0)
        self.step = 1.0

    @property
    def bins(self) -> Bins:
        """The bins of a main effect."""
        return self.sides[0].bins

    @property
    def strength(self) -> float:
        """The effect's sum of squares about its mean, weighted by the information."""
        mean = np.average(self.effect, weights=self.weight + 1e-300)
        return float(self.weight @ (self.effect - mean) ** 2)

    def adopt(self, child: "Term") -> None:
        """Make another term's levels shrink toward this one's cells, where one cell holds them."""
        self.children.append((child, self.holds(child)))

    def holds(self, other: "Term") -> Flags:
        """Which of another term's cells lie wholly inside one of this term's."""
        holder = np.zeros(len(other.effect), dtype=np.int64)
        holder[other.codes] = self.codes
        return np.bincount(other.codes, holder[other.codes] != self.codes, len(holder)) == 0


class DetailedModel:
    """Main effects and interactions with learned credibility, and what they leave to explain."""

    def __init__(
        self, factors: Sequence[Bins], residuals: Residuals, options: TariffOptions
    ) -> None:
        self.residuals, self.options = residuals, options
        is_additive = residuals.family.link.is_additive
        #: What counts as one on the link scale.
        self.unit = float(np.sqrt(residuals.null_dispersion)) if is_additive else 1.0
        self.mains = [self._main_effect(bins) for bins in factors if bins.count > 1]
        self.pairs: list[Term] = []
        self._evidence_of_dropped: list[float] = []
        # Of two factors that say the same, the first to be fitted keeps most of the effect. That
        # should be the stronger or the plainer one, whatever the order of the columns.
        self.mains.sort(
            key=lambda term: (
                term.bins.has_levels and term.bins.count > MANY_LEVELS,
                -self.estimate(term).evidence,
            )
        )

    def _main_effect(self, bins: Bins) -> Term:
        is_number = bins.values is not None
        shrinkage = self.options.smoothing if is_number else self.options.shrinkage
        prior = SizePrior(self.unit, _TYPICAL_MAIN_EFFECT, shrinkage)
        credibility: Credibility
        is_ordered = bins.ordered > 0 and (is_number or bins.count <= 2 * MANY_LEVELS)
        if is_ordered or bins.is_map or bins.count < _FEW_LEVELS:
            credibility = Shaped(main_shapes(bins, bins.totals(self.residuals.weight)), prior)
        else:
            credibility = Independent(prior, is_skewed=self.residuals.is_skewed)
        return Term((Grouping.finest(bins),), credibility, bins.codes, is_wanted=bins.is_fixed)

    def estimate(self, term: Term, dispersion: float | None = None) -> Estimate:
        """A term's effect, given all the others."""
        residuals, weight = self.residuals, self.residuals.weight
        if term.children:
            weight = weight * self._left_by_children(term)
        pull, term.weight = totals_by_code(term.codes, len(term.effect), residuals.pull, weight)
        dispersion = dispersion or residuals.dispersion
        return term.credibility.estimate(term.effect, pull, term.weight, dispersion)

    def _left_by_children(self, term: Term) -> Floats:
        """The share of each row's information that its own level does not claim for itself."""
        shares = []
        for child, is_inside in term.children:
            precision = child.weight / self.residuals.dispersion
            credibility = child.presence * child.estimate.credibility(precision) * is_inside
            share = (1 - credibility).clip(1e-3, 1).take(child.codes)
            shares.append(share * self._left_by_children(child) if child.children else share)
        return np.min(shares, axis=0)

    def update(self, term: Term) -> float:
        """Move a term to its estimate. Returns the move's size as a chi-square."""
        # A parent is estimated with its children free to follow, so they must be up to date.
        moved = sum((self.update(child) for child, _ in term.children), 0.0)
        term.estimate = self.estimate(term)
        is_there = special.expit(term.estimate.evidence + term.log_odds)
        term.presence = 1.0 if term.is_wanted else float(is_there)
        change = term.presence * term.estimate.effect - term.effect
        if not self.residuals.family.link.is_additive:
            change = change.clip(-1, 1)
        # On a few claims the evidence depends on the current effect, which can make it swing.
        before, now = (float(term.weight @ each**2) for each in (term.last_change, change))
        swings = term.weight @ (change * term.last_change) < 0 and now > before / 4
        term.step = term.step / 2 if swings else min(1.0, term.step * 1.1)
        term.last_change = change
        term.effect = term.effect + term.step * change
        self.residuals.move(term.step * change, term.codes)
        moved += term.step**2 * now / self.residuals.dispersion
        return moved + sum(self.update(child) for child, _ in term.children)

    def _allow_jumps(self) -> None:
        """Let each effect along an order step suddenly, where its bins now show such a step."""
        residuals = self.residuals
        for term in self.mains:
            if term.bins.ordered > 2 and isinstance(shaped := term.credibility, Shaped):
                weight = term.bins.totals(residuals.weight) + 1e-9 * term.weight.mean()
                observed = term.effect + term.bins.totals(residuals.pull) / weight
                precision, curve = weight / residuals.dispersion, shaped.shapes[CURVE]
                for shape, log_prior in jump_shapes(observed, precision, term.bins.ordered, curve):
                    shaped.add(shape, log_prior + np.log(_CHANCE_OF_JUMPS))

    def drop_useless(self, kept: Collection[Bins]) -> None:
        """Leave out each factor whose effect is in doubt, unless it is `kept` or interacts.

        The weakest goes first. Of two that say the same, the other then shows all of their effect.
        """
        needed = {*kept, *(side.bins for pair in self.pairs for side in pair.sides)}
        is_noise = not self.pairs and self._learn_odds() < np.log(_LEAST_BAYES_FACTOR)
        least = np.inf if is_noise else _LEAST_PRESENCE
        doubtful = [t for t in self.mains if t.bins not in needed and t.presence < least]
        for term in sorted(doubtful, key=lambda term: term.strength):
            self.update(term)
            if term.presence < least:
                self.residuals.move(-term.effect, term.codes)
                self.mains.remove(term)
                self._evidence_of_dropped.append(term.estimate.evidence)
                for other in self.mains:
                    other.children = [each for each in other.children if each[0] is not term]
        if doubtful:
            self.settle()

    def _learn_odds(self) -> float:
        """Judge each factor's odds by the others, so that among useless ones it counts for less.

        The share of the factors that matter is equally likely to be anything. Returns the log
        Bayes factor of all factors together against pure noise.
        """
        shares = np.linspace(0, 1, 101)[:-1] + 0.005
        evidence = np.array([t.estimate.evidence for t in self.mains] + self._evidence_of_dropped)
        by_factor = np.logaddexp(np.log1p(-shares), np.log(shares) + evidence.clip(max=50)[:, None])
        by_share = by_factor.sum(axis=0) - np.log(len(shares))
        for term, own in zip(self.mains, by_factor, strict=False):
            others = by_share - own
            term.log_odds = special.logit(np.average(shares, weights=np.exp(others - others.max())))
        return float(special.logsumexp(by_share))

    def fit_main_effects(self) -> None:
        """Fit each factor's own effect, with any sudden steps."""
        bins = sum(term.bins.count for term in self.mains if term.bins.has_levels)
        if self.residuals.are_counts and bins > len(self.residuals.pull) / 2:
            # With about a row for each level, the data cannot tell effects from overdispersion.
            # Counts are then taken at their word, unless the residuals still say otherwise.
            with self.residuals.taken_at_their_word():
                self.settle()
        self.settle(roughly=True)
        self._allow_jumps()
        self.settle()

    def settle(self, *, roughly: bool = False) -> None:
        """Update all terms in turn, until their moves are far below their standard errors."""
        terms, residuals = self.mains + self.pairs, self.residuals
        children = {child for term in terms for child, _ in term.children}
        for _ in range(_MOST_SWEEPS):
            before = residuals.dispersion
            moved = sum(self.update(term) for term in terms if term not in children)
            residuals.refresh(1 + sum(term.presence * term.estimate.freedom for term in terms))
            self._learn_odds()
            explained = sum(term.strength for term in terms) / residuals.dispersion
            if not np.isfinite(moved + explained):
                raise DivergedError("The tariff's effects are not finite.")
            negligible = (0.02 + 1e-5 * min(explained, len(residuals.pull))) * (
                30 if roughly else 1
            )
            if moved < negligible and abs(residuals.dispersion / before - 1) < 0.05:
                break

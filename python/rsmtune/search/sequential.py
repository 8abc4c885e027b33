"""The default strategy: a small screening design, then batches chosen from a fitted surface."""

from collections.abc import Callable, Generator
from typing import Literal

import numpy as np
from scipy import special

from rsmtune.doe.factors import Floats, Settings, Space
from rsmtune.doe.frames import require_count
from rsmtune.doe.optimal import exchange, main_effects_matrix
from rsmtune.doe.second_order import definitive_screening
from rsmtune.search.region import Region
from rsmtune.search.sensitivity import probes
from rsmtune.search.strategy import CONFIRMATION, Batch, Strategy, most_replicates
from rsmtune.search.surrogate import Observations, Prior, Surrogate

DEFAULT_BUDGET = 40
_PROBING_STARTS = 0.7  # of the budget, by when the best setting has all but settled


class Sequential(Strategy):
    """Screen, refine in small batches, probe the factors that are in doubt, and confirm.

    Parameters
    ----------
    batch_size
        Runs proposed at a time. Smaller batches search better; larger ones fill more cores.
    confirmation
        False spends the whole budget on the search, and recommends its lowest run. ``"brief"``
        repeats the candidate only twice, as suits a study whose verdict comes from test rows.
    distinct
        Never run a setting twice, as suits a loss without seed noise.
    tolerance
        Stop refining once a further gain of this size is implausible.
    """

    name = "sequential"
    prior = Prior()
    reach = 0.4  # of the screening design, in coded units
    screening_share = 0.2  # of the budget
    caution = 0.5  # standard deviations added to a candidate's predicted loss

    def __init__(
        self,
        space: Space,
        seed: int,
        budget: int | None = None,
        tolerance: float | None = None,
        *,
        batch_size: int = 2,
        confirmation: bool | Literal["brief"] = True,
        distinct: bool = False,
    ) -> None:
        super().__init__(space, seed)
        require_count("batch_size", batch_size, 1)
        self.budget = DEFAULT_BUDGET if budget is None else budget
        self.batch_size, self.tolerance = batch_size, tolerance
        self.replicates = most_replicates(self.budget) if confirmation else 0
        if confirmation == "brief":
            self.replicates = min(self.replicates, 2)
        self.most_probes = min(self.budget // 10, len(space)) if self.budget >= 20 else 0
        self.distinct, self.region = distinct, Region(space)
        self.model: Surrogate | None = None

    def plan(self) -> dict[str, int]:
        screening = len(self.screening())
        confirmation = max(2 * self.replicates - 2, self.replicates)
        return {
            "screening": screening,
            "refinement": self.budget - screening - self.most_probes - confirmation,
            "sensitivity": self.most_probes,
            CONFIRMATION: confirmation,
        }

    def screening(self) -> list[Settings]:
        """The default, twice to show the seed noise, and a design around the centre.

        It is a definitive screening design where that fits its share of the budget and no
        factor is nominal, and otherwise a D-optimal one for the main effects.
        """
        space, rng = self.space, np.random.default_rng(self.seed)
        defaults = [space.default] * (2 if self.replicates else 1)
        free = self.budget - max(2 * self.replicates, 1)
        size = min(2 * len(space) + sum(max(n - 2, 0) for n in space.level_counts), free)
        size = min(size, max(round(self.screening_share * self.budget), 2, *space.level_counts))
        design = definitive_screening(len(space), center=0).to_numpy()
        if space.nominal.any() or len(design) > size + 2 or len(design) > free:
            counts = space.level_counts
            options = {j: np.linspace(-1, 1, n or 2).tolist() for j, n in enumerate(counts)}
            start = np.zeros((size, len(space)))
            design = exchange(start, options, lambda x: main_effects_matrix(x, counts), rng)
        else:
            design = design[:, rng.permutation(len(space))] * rng.choice([-1, 1], len(space))
        design = np.where(space.nominal, design, self.reach * design)
        return defaults + [space.decode(point) for point in design]

    def batches(self) -> Generator[Batch, None, Settings]:
        # Runs that the study was given beforehand take the place of the design's last ones.
        screening = self.screening()
        if self.distinct:
            given = [run.trial.settings for run in self.runs]
            screening = [s for i, s in enumerate(screening) if s not in given + screening[:i]]
        yield "screening", screening[: max(len(screening) - len(self.runs), 2)]
        replicates, settled, probes_left = self.replicates, 0, self.most_probes
        while True:
            model = self.model = self.fit()
            if not model.data.unit and self.remaining <= self.budget // 2:
                if len({repr(run.trial.settings) for run in self.runs if run.ok}) > 1:
                    self.notes.append("No factor has an effect: every run gave the same loss.")
                return self.best_seen()
            if self.remaining <= self.confirmation_cost(replicates):
                replicates = min(replicates, self.replicates_needed(model))
            free = self.remaining - self.confirmation_cost(replicates)
            if settled < 2:
                settled = settled + 1 if self.gain_is_implausible(model) else 0
            goes_on = free > 0 and settled < 2
            is_late = settled == 2 or len(self.runs) >= _PROBING_STARTS * self.budget
            if probes_left and is_late and free > 0:
                count = min(probes_left, free, self.batch_size if goes_on else free)
                doubtful = probes(model, self.space.code(self.recommend(model)))[:count]
                probes_left = probes_left - count if len(doubtful) == count else 0
                if doubtful:
                    yield "sensitivity", [self.space.decode(point) for point in doubtful]
                    continue
            if goes_on:
                self.region.extend(model)
            points = self.propose(model, min(self.batch_size, free)) if goes_on else np.zeros(0)
            if not len(points):
                candidate = self.recommend(model) if replicates else self.best_seen()
                if free > 0 and settled == 2:
                    self.notes.append(
                        f"Stopped early: a further gain of {self.tolerance:g} is implausible."
                    )
                self.notes += self.region.notes(candidate)
                return (yield from self.confirm(candidate, replicates))
            yield "refinement", [self.space.decode(point) for point in points]

    def fit(self) -> Surrogate:
        """The surface through all runs so far."""
        data = Observations.of(self.space, *self.observed())
        return Surrogate.fit(data, self.prior, self.model.theta if self.model else None)

    def replicates_needed(self, model: Surrogate) -> int:
        """A gain that dwarfs the noise needs fewer runs to confirm, which the search gets."""
        default = self.space.code(self.space.default)
        mean, _ = model.predict(np.vstack([default, model.data.x]))
        ratio = (mean[0] - mean.min()) / np.sqrt(model.noise)
        return 2 if ratio > 10 else 3 if ratio > 5 else self.replicates

    def explore(
        self, model: Surrogate, badness: Callable[[Floats], Floats], rng: np.random.Generator
    ) -> Floats:
        """Distinct runnable points of low `badness`, the lowest first, by a random local search."""
        space, runs = self.space, model.data.x
        leaders = runs[np.argsort(model.predict(runs)[0], kind="stable")[:5]]
        points = np.vstack([leaders, space.sample(200, rng)])
        scores = badness(points)
        for spread in (0.5, 0.25, 0.1, 0.03):
            parents = np.vstack([leaders[:3], points[np.argsort(scores, kind="stable")[:7]]])
            parents = np.repeat(parents, 25, axis=0)
            moves = rng.random(parents.shape) < rng.uniform(0.2, 1, (len(parents), 1))
            moved = parents + moves * rng.normal(0, spread, parents.shape)
            # Now and then a factor jumps, which is the only way that a nominal one moves.
            jumps = rng.random(parents.shape) < np.where(space.nominal, 0.2, 0.02)
            moved = np.where(
                jumps, space.sample(len(parents), rng), np.where(space.nominal, parents, moved)
            )
            children = space.settle(moved.clip(self.region.low, self.region.high))
            points, scores = np.vstack([points, children]), np.r_[scores, badness(children)]
        distinct = np.unique(points.round(9), axis=0, return_index=True)[1]
        return points[distinct[np.argsort(scores[distinct].round(9), kind="stable")]]

    def propose(self, model: Surrogate, count: int) -> Floats:
        """Points of the greatest expected improvement, each allowing for those before it."""
        best = model.predict(model.data.x)[0].min()

        def worth(mean: Floats, spread: Floats) -> Floats:
            # A run teaches little where the surface is already known better than the noise.
            teaches = 1 - np.sqrt(model.noise / (model.noise + spread**2))
            return _expected_improvement(best - mean, spread) * teaches

        ranked = self.explore(
            model, lambda x: -np.log(worth(*model.predict(x)) + 1e-300), self.rng()
        )
        if self.distinct:
            ranked = ranked[(np.abs(ranked[:, None] - model.data.x).max(axis=2) > 1e-8).all(axis=1)]
            if (count := min(count, len(ranked))) == 0:
                return ranked
        pool = np.vstack([ranked[:60], ranked[60::8]])
        mean, covariance = model.joint(pool)
        chosen: list[int] = []
        for _ in range(count):
            value = worth(mean, np.sqrt(np.diag(covariance).clip(min=1e-14)))
            value[chosen] = -1
            chosen.append(pick := int(np.argmax(value)))
            best = min(best, mean[pick])
            column = covariance[pick]
            covariance = covariance - np.outer(column, column) / (column[pick] + model.noise)
        return pool[chosen]

    def recommend(self, model: Surrogate) -> Settings:
        """The lowest point of the surface, with a margin against what is not known."""
        failed = self.observed(run for run in self.runs if not run.ok)[0]
        worked = self.observed(run for run in self.runs if run.ok)[0]

        def badness(x: Floats) -> Floats:
            mean, spread = model.predict(x)
            if len(failed):
                # The edge of a failing region is a cliff, which a smooth surface cannot place.
                mean += 1e3 * (np.abs(x[:, None] - worked).max(axis=2).min(axis=1) > 1e-9)
            return mean + self.caution * spread

        point = self.explore(model, badness, self.rng())[0]
        same = (
            r.trial.settings
            for r in self.runs
            if np.allclose(self.space.code(r.trial.settings), point, atol=1e-9)
        )
        return next(same, self.space.decode(point)) if model.data.unit else self.best_seen()

    def gain_is_implausible(self, model: Surrogate) -> bool:
        """Whether no setting has one chance in twenty of beating the best by the tolerance."""
        if not self.tolerance or len(self.runs) < 3 * len(self.space) + 6:
            return False

        def optimistic(x: Floats) -> Floats:
            mean, spread = model.predict(x)
            return mean - 2 * spread

        rng = self.rng()
        ranked = self.explore(model, optimistic, rng)
        points = np.vstack([self.space.code(self.recommend(model)), ranked[:40], ranked[40::12]])
        losses = model.draw_losses(points, 400, rng)
        return bool((losses[:, 0] - losses.min(axis=1) > self.tolerance).mean() < 0.05)


def _expected_improvement(gain: Floats, spread: Floats) -> Floats:
    z = gain / spread
    return np.maximum(gain * special.ndtr(z) + spread * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), 0)

"""The one final fit: an ensemble on all learning rows. A single model is an ensemble of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from rsmtune.compute.workers import OUT_OF_TIME, Failure
from rsmtune.data.claims import key_columns, loading
from rsmtune.data.columns import Floats
from rsmtune.data.exposure import usual_longest
from rsmtune.data.schema import Schema
from rsmtune.errors import StudyError
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.folds import Fold, SeedFit, fit_seed
from rsmtune.models.component import Component
from rsmtune.models.composites import Blend
from rsmtune.models.fitted import Model
from rsmtune.models.linear.glm import fit_glm
from rsmtune.models.protocol import Settings
from rsmtune.pricing.controls import held_values


@dataclass(frozen=True)
class Member:
    """A setting in an ensemble, its weight, and the number of the run that validated it, if any."""

    settings: Settings
    weight: float = 1.0
    run: int = 0


@dataclass(frozen=True)
class Ensemble:
    """Members whose weighted sum on the link scale is a model, and that sum's validation loss."""

    members: tuple[Member, ...]
    loss: float = np.nan

    @classmethod
    def of(cls, settings: Settings, run: int = 0, loss: float = np.nan) -> Self:
        """One setting alone."""
        return cls((Member(settings, 1.0, run),), loss)

    def is_same_model(self, other: "Ensemble") -> bool:
        """Whether fitting both would give the same."""
        ours, theirs = ([(m.settings, m.weight) for m in each.members] for each in (self, other))
        return ours == theirs


@dataclass(frozen=True)
class FinalModel:
    """A model with its link values on the rows that it was fitted to and on the test rows."""

    model: Model
    learning: Floats
    test: Floats


class FitFailed(StudyError):
    """A final model could not be fitted."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"The final fit failed ({failure.status}): {failure.message}")
        self.failure = failure


@dataclass(eq=False)
class SeedSum:
    """A member's fitted seeds. Link values are summed as they come, to save memory."""

    components: list[Component] = field(default_factory=list)
    learning: Floats | float = 0.0
    test: Floats | float = 0.0
    failures: list[Failure] = field(default_factory=list)
    #: The seeds, counted from 0, that were fitted or that failed through a fault of their own.
    settled: set[int] = field(default_factory=set)

    def add(self, seed: int, fit: SeedFit | Failure) -> None:
        """Take in one seed's result."""
        if isinstance(fit, SeedFit):
            self.components.append(fit.component)
            self.learning, self.test = self.learning + fit.learning, self.test + fit.test
        elif fit is not OUT_OF_TIME:
            self.failures.append(fit)
        if fit is not OUT_OF_TIME:
            self.settled.add(seed)


class EnsembleFit:
    """An ensemble, and the seeds of each member that have been fitted so far."""

    def __init__(self, ensemble: Ensemble, fitter: Fitter) -> None:
        self.ensemble = ensemble
        self.seeds = [
            fitter.learner.final_seeds(fitter.params | m.settings) for m in ensemble.members
        ]
        self.sums = [SeedSum() for _ in ensemble.members]

    @property
    def failure(self) -> Failure:
        """Why some seeds are missing."""
        return next((failure for each in self.sums for failure in each.failures), OUT_OF_TIME)

    @property
    def missing_seeds(self) -> int:
        """How many seeds have not been fitted."""
        return sum(self.seeds) - sum(len(each.components) for each in self.sums)

    @property
    def fitted(self) -> Ensemble:
        """The ensemble, with its members' weights made to add up to one."""
        members = self.ensemble.members
        total = sum(member.weight for member in members)
        return replace(
            self.ensemble, members=tuple(replace(m, weight=m.weight / total) for m in members)
        )

    @property
    def has_every_member(self) -> bool:
        """Whether each member has at least one seed."""
        return all(each.components for each in self.sums)


class FinalFit:
    """Fits to a partition's learning rows, on seeds that no run used."""

    def __init__(self, fitter: Fitter) -> None:
        self.fitter, self.partition = fitter, fitter.partition
        self._shared: list[Fold] = []

    def prepare(self) -> list[Fold]:
        """The rows as the workers share them. They are encoded on the first call."""
        self._shared = self._shared or self.fitter.prepare([self.partition.final])
        return self._shared

    @property
    def rows(self) -> Fold:
        """All learning rows, with the test rows held out."""
        return self.prepare()[0]

    def encode_by(self, schema: Schema) -> None:
        """Give the rows in the codes of a model that has been fitted already."""
        learning, test = (
            schema.encode(rows.features) for rows in self.partition.parts(self.partition.final)
        )
        training = replace(self.rows.training, schema=schema, x=learning[0])
        self._shared = [replace(self.rows, training=training, x=test[0], notes=test[1])]

    def fit(
        self,
        fits: Sequence[EnsembleFit],
        deadline: float,
        most_seeds: int | None = None,
        first_seeds_deadline: float | None = None,
    ) -> None:
        """Fit the missing seeds of several ensembles side by side.

        Every member's first seed goes before any second one, so that a deadline costs seeds first.
        Until each member has a seed, a later `first_seeds_deadline` holds, if there is one.
        """
        fitter = self.fitter
        pending = [
            (seed, member, each)
            for fit in fits
            for member, seeds, each in zip(fit.ensemble.members, fit.seeds, fit.sums, strict=True)
            for seed in range(seeds)[:most_seeds]
            if seed not in each.settled
        ]
        pending.sort(key=lambda task: task[0])
        jobs = [
            partial(
                fit_seed,
                learner=fitter.learner,
                settings=fitter.params | member.settings,
                seed=fitter.fit_seed(len(self.partition.folds), seed),
            )
            for seed, member, _ in pending
        ]
        finishing, early = fitter.workers.run(self.prepare(), jobs), dict[int, SeedFit | Failure]()
        unfitted = {each for _, _, each in pending if not each.components}
        later_deadline = first_seeds_deadline or deadline
        # Adding in a fixed order keeps the sums independent of which worker finishes first.
        for job, (seed, _, each) in enumerate(pending):
            while job not in early:
                fitter.workers.deadline = later_deadline if unfitted else deadline
                place, result = next(finishing)
                early[place] = result
                if isinstance(result, SeedFit):
                    unfitted.discard(pending[place][2])
            each.add(seed, early.pop(job))

    def model(self, fit: EnsembleFit) -> FinalModel:
        """The model of the seeds that were fitted, or `FitFailed` if a member has none.

        Without one of its members, an ensemble would be another model than the one validated.
        """
        if not fit.has_every_member:
            raise FitFailed(fit.failure)
        components, shares = list[Component](), list[float]()
        learning, test = np.zeros(len(self.rows.training.x)), np.zeros(len(self.rows.x))
        for member, each in zip(fit.fitted.members, fit.sums, strict=True):
            share = member.weight / len(each.components)
            components += each.components
            shares += [share] * len(each.components)
            learning += share * each.learning
            test += share * each.test
        if len(fit.sums) > 1 or self.fitter.learner.always_blends:
            components = [Blend(components, shares)]
        return self._priced(self.rows, components, learning, test)

    def glm(self) -> FinalModel:
        """The GLM that the model is compared with."""
        rows = self.rows
        alone = replace(rows, training=replace(rows.training, start=None), base=None, baseline=None)
        is_base = self.fitter.learner.base(self.fitter.params) == "glm"
        glm = rows.base if is_base and rows.base else fit_glm(alone.training, self.fitter.glm)
        fit = SeedFit.of(glm, alone)
        return self._priced(alone, [fit.component], fit.learning, fit.test)

    def _priced(
        self, rows: Fold, components: list[Component], learning: Floats, test: Floats
    ) -> FinalModel:
        """Add the base, match the total, and attach all that pricing a table needs."""
        training, roles, portfolio = rows.training, self.partition.roles, self.partition.portfolio
        model = Model.balanced(training, components, rows.base, known=learning)
        if training.start is not None:
            learning = learning + training.start
        if rows.base:
            test = test + Model(model.family, model.schema, (rows.base,)).predict_link(rows.x)
        if rows.baseline is not None:
            test = test + model.family.to_link(rows.baseline)
        controls = portfolio.features[list(roles.control)]
        learned = replace(portfolio, features=controls, audit=None).take(self.partition.final[0])
        model = replace(
            model,
            exposure=roles.exposure,
            offset=roles.offset,
            baseline=None if rows.baseline is None else roles.baseline,
            baseline_is_amount=roles.baseline_is_amount,
            loading=loading(learned),
            longest_exposure=None if learned.exposure is None else usual_longest(learned.exposure),
            held=held_values(learned.features, roles.control),
            target=roles.target,
            weight=roles.weight,
            key=key_columns(self.partition.arguments["key"]),
            counts_claims=self.partition.arguments["count_claims"],
            cap=portfolio.cap,
            excess_size=portfolio.excess_size,
            fitted_volume=float(training.exposure.sum()),
        )
        return FinalModel(model, learning + model.shift, test + model.shift)

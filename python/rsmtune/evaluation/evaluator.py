"""The one evaluator of `tune`, `auto` and `factorial_cv`: trials, cross-validated in workers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import ceil, inf

import numpy as np

from rsmtune.compute.workers import OUT_OF_TIME, Failure
from rsmtune.data.columns import Floats
from rsmtune.evaluation.clock import Clock, after_share
from rsmtune.evaluation.final_fit import Ensemble
from rsmtune.evaluation.final_time import FinalTime, lowest_run
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.folds import Fold, FoldFit, fit_on_fold
from rsmtune.evaluation.objective import Objective
from rsmtune.evaluation.progress import Display
from rsmtune.evaluation.racing import BLENDED, Reference
from rsmtune.evaluation.run_loop import RunLoop, Spent
from rsmtune.models.metrics import Actuals
from rsmtune.models.protocol import Learner, Settings
from rsmtune.search.trials import Outcome, Run, Status, Trial
from rsmtune.store.journal import Journal

#: From all runs, those that could still become part of the final model, the best first.
Contenders = Callable[[list[Run]], list[Run]]
_TOO_SLOW = "It validated well, but its final fit would not end within the time limit."


class Evaluator(RunLoop):
    """Measures trials on the folds, until a deadline, and keeps the contenders' predictions."""

    def __init__(
        self,
        fitter: Fitter,
        objective: Objective,
        budget: int,
        clock: Clock,
        journal: Journal,
        display: Display,
        standby: Settings | None = None,
    ) -> None:
        """`standby` is the setting whose final fit has been made before the search."""
        self.fitter, self.objective, self.clock, self.end = fitter, objective, clock, clock.end
        self.final_time = FinalTime(fitter, clock, standby)
        self.contenders: Contenders = lowest_run
        #: A deadline of the caller's, before the clock's own.
        self.until = inf
        #: The factor that counts epochs or trees, if the loss at half of it is to be recorded.
        self.checkpoint_factor: str | None = None
        self._racing_stages: Collection[str] = ()
        self._reference: Reference | None = None
        self._always_kept: set[int] = set()
        self._predictions: dict[int, list[Floats]] = {}
        super().__init__(budget, journal, display)

    @cached_property
    def folds(self) -> list[Fold]:
        """The prepared folds."""
        return self.fitter.prepare(self.fitter.partition.folds)

    @property
    def actuals(self) -> list[Actuals]:
        """What was observed in each fold's held-out rows."""
        return [fold.actuals for fold in self.folds]

    def end_search(self) -> None:
        """Free the memory of the folds and the predictions."""
        self._predictions, self._reference = {}, None
        self.fitter.workers.forget(self.__dict__.pop("folds", None))

    def measure_against(self, run: Run, racing_stages: Collection[str]) -> None:
        """Make a run the reference. Later ones record how they do in a blend with it.

        A run of the `racing_stages` that is far behind the reference ends after one fold.
        """
        self._racing_stages = racing_stages
        self._always_kept.add(run.trial.number)
        self._reference = Reference(self.predictions([run])[0], self.actuals, self.objective)

    @property
    def has_standby_default(self) -> bool:
        """Whether the default model is already there to be kept."""
        return self.final_time.standby is not None

    def runs_of(self, *ensembles: Ensemble) -> list[Run]:
        """The runs that validated the members of some ensembles."""
        numbers = {member.run for ensemble in ensembles for member in ensemble.members}
        return [run for run in self.runs if run.trial.number in numbers]

    def search_end(self) -> float:
        """When to stop, to leave time for the final fits."""
        return self.final_time.search_end(self.runs, self.contenders(self.runs))

    @property
    def was_hurried(self) -> bool:
        """Whether any run was ended for taking too long."""
        return any(run.outcome.status is Status.TIMEOUT for run in self.runs)

    def is_worth_repeating(self, run: Run) -> bool:
        # A run that was ended may finish, now that it is given longer.
        outcome = run.outcome
        was_ended_early = outcome.seconds < self.fitter.workers.timeout
        return outcome.status is Status.TIMEOUT and (
            was_ended_early or outcome.message == _TOO_SLOW
        )

    def after_run(self) -> None:
        needed = {run.trial.number for run in self.contenders(self.runs)} | self._always_kept
        self._predictions = {n: each for n, each in self._predictions.items() if n in needed}
        self.fitter.workers.deadline = min(self.until, self.search_end())

    def measure(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        for trial, outcome in self._outcomes(trials):
            if self.final_time.leads_too_late(Run(trial, outcome), self.runs):
                too_slow = Outcome((), outcome.seconds, Status.TIMEOUT, _TOO_SLOW)
                yield trial, too_slow
            else:
                yield trial, outcome

    def _outcomes(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        self.fitter.workers.deadline = min(self.until, self.search_end())
        wanted, factor = (
            [(trial.settings, trial.replicate) for trial in trials],
            self.checkpoint_factor,
        )
        if factor:
            # The first half of a fit is a shorter fit, which costs next to nothing to measure.
            wanted += [(each | {factor: (each[factor] + 1) // 2}, r) for each, r in wanted]
        outcomes: dict[int, Outcome] = {}
        races = all(trial.stage in self._racing_stages for trial in trials)
        for place, fits in self._race(wanted) if races else self._fit(wanted):
            if fits is OUT_OF_TIME:
                continue
            outcomes[place] = self._outcome(wanted[place][0], fits)
            own_place = place % len(trials)
            trial, half_place = trials[own_place], own_place + len(trials)
            if place == own_place and not isinstance(fits, Failure):
                self._predictions[trial.number] = [fit.link_values for fit in fits]
            if not factor:
                yield trial, outcomes[place]
            elif own_place in outcomes and half_place in outcomes:
                half_length = wanted[half_place][0][factor]
                yield (
                    trial,
                    _with_checkpoint(outcomes[own_place], half_length, outcomes[half_place]),
                )

    def predictions(self, runs: Sequence[Run]) -> list[list[Floats]]:
        """Each run's out-of-fold link values. No file holds them, so resuming fits them again."""
        lost = [run.trial for run in runs if run.trial.number not in self._predictions]
        self.fitter.workers.deadline = after_share(0.3, self.clock.fits_end)
        for place, fits in self._fit([(trial.settings, trial.replicate) for trial in lost]):
            if isinstance(fits, Failure):
                self.was_cut_short |= fits is OUT_OF_TIME
            else:
                self._predictions[lost[place].number] = [fit.link_values for fit in fits]
        if not all(run.trial.number in self._predictions for run in runs):
            raise Spent
        return [self._predictions[run.trial.number] for run in runs]

    def fit_aside(self, learner: Learner, settings: Sequence[Settings]) -> dict[int, list[FoldFit]]:
        """By place, the folds' fits of settings that are no runs, as far as the time allows."""
        self.fitter.workers.deadline = self.search_end()
        fitter = replace(self.fitter, learner=learner, params={})
        fitted = self._fit([(each, 0) for each in settings], fitter)
        return {place: fits for place, fits in fitted if not isinstance(fits, Failure)}

    def _outcome(self, settings: Settings, fits: list[FoldFit] | Failure) -> Outcome:
        if isinstance(fits, Failure):
            return Outcome(status=fits.status, message=fits.message, seconds=fits.seconds)
        fitter, link_values = self.fitter, [fit.link_values for fit in fits]
        lengths = [fit.length for fit in fits if fit.length is not None]
        length = float(np.mean(lengths)) if lengths else None
        statistics = {
            name: list(map(measure, self.actuals, link_values))
            for name, measure in self.objective.statistics.items()
        }
        statistics |= {name: [fit.chosen[name] for fit in fits] for name in fits[0].chosen}
        if self._reference:
            statistics[BLENDED] = self._reference.blended_losses(link_values)
        return Outcome(
            losses=self.objective.losses(self.actuals, link_values),
            seconds=sum(fit.seconds for fit in fits),
            rows=float(np.mean([len(rows) for rows, _ in fitter.partition.folds])),
            length=length,
            cost=fitter.learner.cost(fitter.learner.complete(fitter.params | settings), length),
            statistics=statistics,
        )

    def _race(
        self, wanted: Sequence[tuple[Settings, int]]
    ) -> Iterator[tuple[int, list[FoldFit] | Failure]]:
        """As `_fit`, but only the settings that keep up in the first fold get the others."""
        if self._reference is None or len(self.folds) == 1:
            yield from self._fit(wanted)
            return
        firsts: dict[int, list[FoldFit]] = {}
        for place, fits in self._fit(wanted, folds=range(1)):
            if isinstance(fits, Failure):
                yield place, fits
            elif self._reference.is_far_ahead_of(fits[0].link_values):
                reason = "It was clearly behind the default after its first fold."
                yield place, Failure(Status.DROPPED, reason, fits[0].seconds)
            else:
                firsts[place] = fits
        places = sorted(firsts)
        for i, fits in self._fit([wanted[p] for p in places], folds=range(1, len(self.folds))):
            yield places[i], fits if isinstance(fits, Failure) else firsts[places[i]] + fits

    def _fit(
        self,
        wanted: Sequence[tuple[Settings, int]],
        fitter: Fitter | None = None,
        folds: range | None = None,
    ) -> Iterator[tuple[int, list[FoldFit] | Failure]]:
        """Each (setting, replicate)'s place and its fits, once it has them in all the `folds`."""
        if not wanted:
            return
        fitter, folds = fitter or self.fitter, folds or range(len(self.folds))
        settings = [fitter.params | each for each, _ in wanted]
        replicates = [replicate for _, replicate in wanted]
        tasks = [
            (places, fold)
            for places in self._shared_jobs(fitter.learner, settings, replicates)
            for fold in folds
        ]
        jobs = [
            partial(
                fit_on_fold,
                learner=fitter.learner,
                fold=fold,
                settings=[settings[place] for place in places],
                seed=fitter.fit_seed(fold, replicates[places[0]]),
            )
            for places, fold in tasks
        ]
        arrived: dict[int, dict[int, FoldFit | Failure]] = {}
        for job, result in fitter.workers.run(self.folds, jobs):
            places, fold = tasks[job]
            for i, place in enumerate(places):
                arrived.setdefault(place, {})[fold] = (
                    result if isinstance(result, Failure) else result[i]
                )
                if len(arrived[place]) == len(folds):
                    ordered = [each for _, each in sorted(arrived.pop(place).items())]
                    failures = [each for each in ordered if isinstance(each, Failure)]
                    yield (
                        place,
                        failures[0] if failures else [e for e in ordered if isinstance(e, FoldFit)],
                    )

    def _shared_jobs(
        self, learner: Learner, settings: list[Settings], replicates: list[int]
    ) -> list[list[int]]:
        """The places of the settings that each job serves, the longest job first.

        Under a time limit the default's run goes before them all: no setting can win without it.
        """
        standby = self.final_time.standby
        urgent = None if standby is None else (self.fitter.params | standby, 0)
        fits: dict[tuple[str, int], list[int]] = {}
        for place, (each, replicate) in enumerate(zip(settings, replicates, strict=True)):
            fits.setdefault((learner.shared_fit(each), replicate), []).append(place)

        def priority(places: list[int]) -> tuple[bool, float]:
            is_urgent = any((settings[place], replicates[place]) == urgent for place in places)
            return is_urgent, max(learner.slowness(settings[place]) for place in places)

        populations: dict[tuple[str | int, int], list[list[int]]] = {}
        for places in sorted(fits.values(), key=priority, reverse=True):
            first = places[0]
            key = learner.population_key(settings[first]) or first
            populations.setdefault((key, replicates[first]), []).append(places)
        # A population is divided only as far as workers would otherwise be idle.
        parts = ceil(self.fitter.workers.count / (len(populations) * len(self.folds)))
        return [
            [place for places in population[part::parts] for place in places]
            for population in populations.values()
            for part in range(min(parts, len(population)))
        ]


def _with_checkpoint(whole: Outcome, length: int, half: Outcome) -> Outcome:
    if not (whole.losses and half.losses):
        return whole
    checkpoint = (length, float(np.mean(half.losses)))
    return replace(whole, checkpoints=[checkpoint], seconds=whole.seconds + half.seconds)

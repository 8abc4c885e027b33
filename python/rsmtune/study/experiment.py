"""A learner on a layout: turns trials into outcomes, and settings into final models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import islice
from typing import Any

import numpy as np

from rsmtune.data.claims import loading
from rsmtune.data.columns import Floats
from rsmtune.data.exposure import usual_longest
from rsmtune.data.splits import Split
from rsmtune.errors import InputError
from rsmtune.models.catalogue import check_settings, describe_task
from rsmtune.models.composites import Blend
from rsmtune.models.fitted import Model
from rsmtune.models.glm import check_formula, fit_glm
from rsmtune.models.protocol import Learner, Settings, Training
from rsmtune.pricing.controls import held_values
from rsmtune.search.trials import Outcome, Trial
from rsmtune.study.folds import Fold, Member, Scored, fit_member, score_settings, training_seed
from rsmtune.study.layout import Layout
from rsmtune.study.workers import Failure, Workers

# Settings that hold for a whole study: a run never sees them vary.
_STUDY_WIDE = ("base", "seeds", "task_type")


@dataclass(frozen=True)
class Fitted:
    """A final model, with its scores on the rows that it was fitted to and on the test rows."""

    model: Model
    learning: Floats
    test: Floats


class Experiment:
    """Evaluates settings. `params` are fixed settings, which a trial's own override."""

    def __init__(
        self,
        layout: Layout,
        learner: Learner,
        params: Settings,
        glm: str,
        seed: int,
        workers: Workers,
    ) -> None:
        self.layout, self.learner, self.params = layout, learner, params
        self.glm, self.seed, self.workers = glm, seed, workers
        self.base = params.get("base", "glm") if learner.builds_on_base else None

    def on(self, **changes: Any) -> "Experiment":
        """The same experiment with these changes to its layout."""
        layout = replace(self.layout, **changes)
        return Experiment(layout, self.learner, self.params, self.glm, self.seed, self.workers)

    def check(self, candidates: Sequence[Settings], chosen: Sequence[str]) -> None:
        """Refuse, before any fit, what cannot run and any `chosen` setting that does nothing."""
        layout, roles = self.layout, self.layout.roles
        if varied := [name for name in candidates[0] if name in _STUDY_WIDE]:
            raise InputError(f"`{varied[0]}` holds for a whole study; give it in `params`.")
        if self.base == "baseline" and roles.baseline is None:
            raise InputError("`base` is 'baseline', but no `baseline` column is named.")
        if self.base == "glm" and roles.monotone and self.glm != "auto":
            raise InputError("The cann model honours `monotone` only on the GLM 'auto'.")
        if roles.control:
            held_values(layout.parts(layout.final)[0].features, roles.control)
        task = describe_task(layout.parts(layout.folds[0])[0], layout.family, roles.monotone)
        settings = [self.params | each for each in candidates]
        check_settings(self.learner, settings, task, chosen)
        formulas = {
            (each["formula"], each.get("knots", 8)) for each in settings if "formula" in each
        }
        for formula, knots in {*formulas, (self.glm, 8)}:
            if formula != "auto":
                check_formula(formula, knots, self._all_rows)

    @cached_property
    def _all_rows(self) -> Training:
        """Every row's features, since the test rows too must have a value for each GLM term."""
        everything = np.arange(len(self.layout.portfolio))
        split = self.layout.final if self.layout.fold_features else (everything, everything[:0])
        return Training.prepare(self.layout.parts(split)[0], self.layout.family)

    def _prepared(self, splits: Sequence[Split]) -> list[Fold]:
        self.workers.warm_up()
        layout, monotone = self.layout, self.layout.roles.monotone
        return [
            Fold.prepare(layout.parts(split), layout.family, monotone, self.base, self.glm)
            for split in splits
        ]

    @cached_property
    def folds(self) -> list[Fold]:
        """The prepared folds."""
        return self._prepared(self.layout.folds)

    def end_search(self) -> None:
        """Free the folds' memory."""
        vars(self).pop("_all_rows", None)
        self.workers.forget(vars(self).pop("folds", None))

    @cached_property
    def _finals(self) -> list[Fold]:
        return self._prepared([self.layout.final])

    @property
    def final(self) -> Fold:
        """All learning rows, with the test rows to score."""
        return self._finals[0]

    def fit_seed(self, fold: int, replicate: int) -> int:
        """The seed that a fit gets, unless `params` pins the library's own."""
        pinned = self.params.get(str(self.learner.seed_setting))
        return training_seed(self.seed, fold, replicate) if pinned is None else int(pinned)

    def _grouped(self, settings: list[Settings], replicates: list[int]) -> list[list[int]]:
        """The places of the settings that each job serves, the longest job first."""
        learner = self.learner
        fits: dict[tuple[str, int], list[int]] = {}
        for place, (each, replicate) in enumerate(zip(settings, replicates, strict=True)):
            fits.setdefault((learner.shared_fit(each), replicate), []).append(place)

        def cost(places: list[int]) -> float:
            return max(learner.cost(learner.complete(settings[i]), None) or 0.0 for i in places)

        teams: dict[tuple[str | int, int], list[list[int]]] = {}
        for fit in sorted(fits.values(), key=cost, reverse=True):
            team = learner.team(settings[fit[0]]) or fit[0]
            teams.setdefault((team, replicates[fit[0]]), []).append(fit)
        # A team is shared out only as far as workers would otherwise be idle.
        parts = -(-self.workers.count // max(len(teams) * len(self.folds), 1))
        return [
            [place for fit in team[i::parts] for place in fit]
            for team in teams.values()
            for i in range(min(parts, len(team)))
        ]

    def score(
        self, trials: Sequence[tuple[Settings, int]], *, keep_scores: bool = False
    ) -> Iterator[tuple[int, list[Scored] | Failure]]:
        """Each (setting, replicate)'s place and its score in every fold, once it has them all."""
        folds, settings = self.folds, [self.params | each for each, _ in trials]
        groups = self._grouped(settings, [replicate for _, replicate in trials])
        tasks = [(group, fold) for group in groups for fold in range(len(folds))]
        jobs = [
            partial(
                score_settings,
                learner=self.learner,
                fold=fold,
                settings=[settings[place] for place in group],
                seed=self.fit_seed(fold, trials[group[0]][1]),
                keep_scores=keep_scores,
            )
            for group, fold in tasks
        ]
        scores: list[dict[int, Any]] = [{} for _ in trials]
        for job, result in self.workers.run(folds, jobs):
            group, fold = tasks[job]
            for i, place in enumerate(group):
                scores[place][fold] = result if isinstance(result, Failure) else result[i]
                if len(scores[place]) == len(folds):
                    ordered = [score for _, score in sorted(scores[place].items())]
                    yield place, next((s for s in ordered if isinstance(s, Failure)), ordered)

    def evaluate(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        """Outcomes as they come. Where the length is a factor, half of it is scored for free."""
        learner = self.learner
        length = next(
            (n for n in trials[0].settings if learner.aliases.get(n, n) == learner.length), None
        )
        wanted = [(trial.settings, trial.replicate) for trial in trials]
        if length:
            wanted += [(each | {length: (each[length] + 1) // 2}, r) for each, r in wanted]
        done: dict[int, Any] = {}
        for place, scores in self.score(wanted):
            done[place] = scores
            own = range(place % len(trials), len(wanted), len(trials))
            if all(i in done for i in own):
                trial, (full, *earlier) = trials[own[0]], (done[i] for i in own)
                outcome = self.outcome(trial, full)
                if length and not isinstance(full, Failure) and not isinstance(earlier[0], Failure):
                    half = self.outcome(trial, earlier[0])
                    point = (wanted[own[1]][0][length], float(np.mean(half.losses)))
                    outcome = replace(
                        outcome, checkpoints=[point], seconds=outcome.seconds + half.seconds
                    )
                yield trial, outcome

    def outcome(self, trial: Trial, scores: list[Scored] | Failure) -> Outcome:
        """What a trial's scores in the folds come to."""
        if isinstance(scores, Failure):
            return Outcome(status=scores.status, message=scores.message)
        lengths = [score.length for score in scores if score.length is not None]
        length = float(np.mean(lengths)) if lengths else None
        return Outcome(
            losses=tuple(score.loss for score in scores),
            seconds=sum(score.seconds for score in scores),
            rows=float(np.mean([len(train) for train, _ in self.layout.folds])),
            length=length,
            cost=self.learner.cost(self.learner.complete(self.params | trial.settings), length),
        )

    def members(self, wanted: Sequence[tuple[Settings, int]]) -> Iterator[Member | Failure]:
        """Each (setting, seed number) fitted to all learning rows, on seeds that no run used."""
        jobs = [
            partial(
                fit_member,
                learner=self.learner,
                settings=self.params | settings,
                seed=self.fit_seed(len(self.layout.folds), number),
            )
            for settings, number in wanted
        ]
        finishing, early = self.workers.run(self._finals, jobs), dict[int, Any]()
        for job in range(len(jobs)):
            while job not in early:
                early.update([next(finishing)])
            yield early.pop(job)

    def joined(
        self, members: Sequence[Member], weights: Sequence[float] = (), *, on_base: bool = True
    ) -> Fitted:
        """The members' mean, or their sum with `weights`, as a model that can price a table."""
        rows, layout, roles = self.final, self.layout, self.layout.roles
        if not on_base:
            rows = replace(
                rows, training=replace(rows.training, start=None), base=None, tariff=None
            )
        training, scorers = rows.training, [each for member in members for each in member.scorers]
        shares = list(weights) or [1 / len(scorers)] * len(members)
        learning, test = np.zeros(len(training.x)), np.zeros(len(rows.x))
        for share, member in zip(shares, members, strict=True):
            learning += share * member.learning
            test += share * member.test
        parts = [Blend(scorers, shares)] if weights else scorers
        model = Model.balanced(training, parts, rows.base, known=learning)
        if training.start is not None:
            learning += training.start
        if rows.base:
            test += Model(model.family, model.schema, (rows.base,)).score(rows.x)
        if rows.tariff is not None:
            test += model.family.to_link(rows.tariff)
        exposure = layout.portfolio.exposure
        priced = roles.control or layout.portfolio.uncapped is not None
        learned = layout.portfolio.take(layout.final[0] if priced else np.arange(0))
        model = replace(
            model,
            exposure=roles.exposure,
            offset=roles.offset,
            baseline=None if rows.tariff is None else roles.baseline,
            baseline_is_amount=roles.baseline_is_amount,
            loading=loading(learned),
            longest_exposure=None if exposure is None else usual_longest(exposure[layout.final[0]]),
            held=held_values(learned.features, roles.control),
        )
        return Fitted(model, learning + model.shift, test + model.shift)

    def fitted(self, settings: Settings) -> Fitted | Failure:
        """A setting's final model."""
        return self.fitted_each([settings])[0]

    def fitted_each(self, candidates: Sequence[Settings]) -> list[Fitted | Failure]:
        """Several settings' final models, fitted side by side."""
        count = self.learner.final_members(self.params)
        members = self.members([(each, number) for each in candidates for number in range(count)])
        # Scores are summed as they come, since a large table's would fill the memory.
        sums = [reduce(_added, islice(members, count)) for _ in candidates]
        return [each if isinstance(each, Failure) else self.joined([each]) for each in sums]

    def linear(self) -> Fitted:
        """The GLM that the model is compared with."""
        scorer = self.final.base or fit_glm(self.final.training, self.glm)
        return self.joined([Member.of(scorer, self.final)], on_base=False)


def _added(first: Member | Failure, second: Member | Failure) -> Member | Failure:
    if isinstance(first, Failure) or isinstance(second, Failure):
        return first if isinstance(first, Failure) else second
    scorers = first.scorers + second.scorers
    return Member(scorers, first.learning + second.learning, first.test + second.test)

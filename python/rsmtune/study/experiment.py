"""A learner on a layout: turns trials into outcomes, and settings into final models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rsmtune.data.splits import Split
from rsmtune.doe.frames import require_count
from rsmtune.errors import InputError
from rsmtune.models.catalogue import check_settings, describe_task
from rsmtune.models.fitted import Model
from rsmtune.models.protocol import Learner, Settings
from rsmtune.search.trials import Outcome, Trial
from rsmtune.study.folds import Fold, Scored, fit_member, score_settings, training_seed
from rsmtune.study.layout import Layout
from rsmtune.study.workers import Failure, Workers

# Settings that hold for a whole study: a run never sees them vary.
_STUDY_WIDE = ("base", "seeds", "task_type")


def worker_count(workers: int | None, params: Mapping[str, Any]) -> int | None:
    """The number of workers. CatBoost takes a whole GPU, so only one fit runs at a time there."""
    if workers is not None:
        require_count("workers", workers, 1)
    return 1 if params.get("task_type") == "GPU" else workers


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

    def check(self, candidates: Sequence[Settings], chosen: Sequence[str]) -> None:
        """Refuse, before any fit, what cannot run and any `chosen` setting that does nothing."""
        layout = self.layout
        if varied := [name for name in candidates[0] if name in _STUDY_WIDE]:
            raise InputError(f"`{varied[0]}` holds for a whole study; give it in `params`.")
        if self.base == "baseline" and layout.roles.baseline is None:
            raise InputError("`base` is 'baseline', but no `baseline` column is named.")
        task = describe_task(layout.parts(layout.folds[0])[0], layout.family, layout.roles.monotone)
        check_settings(self.learner, [self.params | each for each in candidates], task, chosen)

    def _fold(self, split: Split) -> Fold:
        layout = self.layout
        return Fold.prepare(
            layout.parts(split), layout.family, layout.roles.monotone, self.base, self.glm
        )

    @cached_property
    def _context(self) -> tuple[Learner, list[Fold]]:
        self.workers.warm_up()
        return self.learner, [self._fold(split) for split in self.layout.folds]

    @property
    def folds(self) -> list[Fold]:
        """The prepared folds."""
        return self._context[1]

    @cached_property
    def final(self) -> Fold:
        """All learning rows, with the test rows to score."""
        return self._fold(self.layout.final)

    def fit_seed(self, fold: int, replicate: int) -> int:
        """The seed that a fit gets, unless `params` pins the library's own."""
        pinned = self.params.get(str(self.learner.seed_setting))
        return training_seed(self.seed, fold, replicate) if pinned is None else int(pinned)

    def score(
        self, trials: Sequence[tuple[Settings, int]], *, keep_predictions: bool = False
    ) -> Iterator[tuple[int, list[Scored] | Failure]]:
        """Each (setting, replicate)'s place and its score in every fold, once it has them all."""
        learner, folds = self._context
        settings = [self.params | each for each, _ in trials]
        groups: dict[tuple[str, int], list[int]] = {}
        for place, (_, replicate) in enumerate(trials):
            groups.setdefault((learner.shared_fit(settings[place]), replicate), []).append(place)

        def cost(places: list[int]) -> float:
            return max(learner.cost(learner.complete(settings[i]), None) or 0.0 for i in places)

        # The longest fits go first, so that the workers finish together.
        tasks = [
            (g, fold)
            for g in sorted(groups.values(), key=cost, reverse=True)
            for fold in range(len(folds))
        ]
        jobs = [
            partial(
                score_settings,
                fold=fold,
                settings=[settings[place] for place in group],
                seed=self.fit_seed(fold, trials[group[0]][1]),
                keep_predictions=keep_predictions,
            )
            for group, fold in tasks
        ]
        scores: list[dict[int, Any]] = [{} for _ in trials]
        for job, result in self.workers.run(self._context, jobs):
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
                outcome = self._outcome(trial, full)
                if length and not isinstance(full, Failure):
                    half = self._outcome(trial, earlier[0])
                    point = (wanted[own[1]][0][length], float(np.mean(half.losses)))
                    outcome = replace(
                        outcome, checkpoints=[point], seconds=outcome.seconds + half.seconds
                    )
                yield trial, outcome

    def _outcome(self, trial: Trial, scores: list[Scored] | Failure) -> Outcome:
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

    def final_models(self, candidates: Sequence[Settings]) -> list[Model | Failure]:
        """Each setting fitted to all learning rows, on seeds that no run has used."""
        self.workers.warm_up()
        rows, roles = self.final, self.layout.roles
        count = self.learner.final_members(self.params)
        seeds = [self.fit_seed(len(self.layout.folds), member) for member in range(count)]
        jobs = [
            partial(fit_member, settings=self.params | c, seed=s) for c in candidates for s in seeds
        ]
        fitted = dict(self.workers.run((self.learner, rows), jobs))
        models: list[Model | Failure] = []
        for start in range(0, len(jobs), count):
            members = [fitted[job] for job in range(start, start + count)]
            failure = next((each for each in members if isinstance(each, Failure)), None)
            models.append(
                failure
                or replace(
                    Model.balanced(rows.training, members, rows.base),
                    exposure=roles.exposure,
                    offset=roles.offset,
                    baseline=roles.baseline if self.base == "baseline" else None,
                )
            )
        return models

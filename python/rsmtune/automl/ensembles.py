"""Stacking, bagging and boosting, on the link scale."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from rsmtune.automl.greedy import greedy_weights
from rsmtune.automl.scopes import Scope, contenders, pipeline_of
from rsmtune.automl.searching import Searcher
from rsmtune.data.columns import Floats, Ints
from rsmtune.data.splits import k_folds
from rsmtune.evaluation.clock import after_share
from rsmtune.evaluation.final_fit import Ensemble, Member
from rsmtune.evaluation.rematch import fits_in_time
from rsmtune.evaluation.run_loop import Spent
from rsmtune.search.trials import Run

_BAGS, _BOOSTING_ROUNDS = 4, 2


@dataclass(frozen=True)
class Validated:
    """An ensemble, with its link values in each fold's held-out rows."""

    ensemble: Ensemble
    link_values: Sequence[Floats]

    @classmethod
    def of(cls, run: Run, searcher: Searcher) -> Self:
        """One run's pipeline alone."""
        return cls(alone(run), searcher.evaluator.predictions([run])[0])


def alone(run: Run) -> Ensemble:
    """The ensemble of one run's pipeline."""
    return Ensemble.of(run.trial.settings, run.trial.number, run.loss)


def _weighted(
    searcher: Searcher, runs: Sequence[Run], weights: Sequence[float], link_values: Sequence[Floats]
) -> Validated:
    evaluator = searcher.evaluator
    loss = float(np.mean(evaluator.objective.losses(evaluator.actuals, link_values)))
    members = (
        Member(r.trial.settings, w, r.trial.number) for r, w in zip(runs, weights, strict=True)
    )
    return Validated(Ensemble(tuple(members), loss), link_values)


def _seconds_for_ensemble(searcher: Searcher) -> float:
    """The most that an ensemble's first final fits may take: what is safe, or the best run's."""
    evaluator = searcher.evaluator
    best_alone = evaluator.final_time.of_first_seeds(searcher.leaders()[:1])
    return max(evaluator.clock.longest_safe_round(), best_alone)


def _stacked(searcher: Searcher, _: int) -> Validated | None:
    """A greedy choice among the runs, validated on rows that had no part in that choice."""
    evaluator = searcher.evaluator
    best, folds = searcher.leaders()[0], evaluator.actuals
    # A slow member would use up the time in which the ensemble could be shown to be better.
    runs = [
        run for run in contenders(evaluator.runs) if run is best or fits_in_time(evaluator, run)
    ]
    if searcher.default and searcher.default not in runs:
        runs.insert(0, searcher.default)
    if len(runs) < 2 or min(len(fold.target) for fold in folds) < 8:
        return None
    most_seconds = _seconds_for_ensemble(searcher)

    def has_time(places: Ints) -> bool:
        in_time = evaluator.final_time.of_first_seeds([runs[i] for i in places]) <= most_seconds
        evaluator.was_cut_short |= not in_time
        return in_time

    # For each fold, a row a model.
    predicted = [np.array(fold) for fold in zip(*evaluator.predictions(runs), strict=True)]
    groups = [f.group if f.group is not None and len(set(f.group)) > 3 else None for f in folds]
    halves = [k_folds(f.target, g, 2, searcher.seed) for f, g in zip(folds, groups, strict=True)]
    blended = [np.empty(len(fold.target)) for fold in folds]
    for splits in zip(*halves, strict=True):
        learned = greedy_weights(
            [fold.take(rows) for fold, (rows, _) in zip(folds, splits, strict=True)],
            [values[:, rows] for values, (rows, _) in zip(predicted, splits, strict=True)],
            has_time,
        )
        for blend, values, (_, held) in zip(blended, predicted, splits, strict=True):
            blend[held] = learned @ values[:, held]
    weights = greedy_weights(folds, predicted, has_time)
    kept = [i for i in np.argsort(-weights, kind="stable") if weights[i]]
    return _weighted(searcher, [runs[i] for i in kept], weights[kept].tolist(), blended)


def _search_for_member(
    searcher: Searcher, budget: int, members_left: int, scope: Scope
) -> Run | None:
    """One member's own search, among the best models, on its share of the runs and the time."""
    evaluator = searcher.evaluator
    names = [pipeline_of(run).model for run in searcher.leaders()[:3]]
    evaluator.until = after_share(1 / members_left, evaluator.search_end())
    share = ceil((budget - evaluator.used) / members_left)
    return searcher.search(share, names[: max(share // 3, 1)], scope) if share > 0 else None


def _bagged(searcher: Searcher, budget: int) -> Validated | None:
    """The mean of members that each lack another quarter of the features."""
    evaluator = searcher.evaluator
    names = evaluator.folds[0].training.schema.names
    bags = min(_BAGS, len(names)) if len(names) > 1 else 0
    places = np.random.default_rng(searcher.seed).permutation(len(names))
    runs: list[Run] = []
    for bag in range(bags):
        # Each member to come will take about as long as the last one, or as the best single run.
        like = runs[-1] if runs else searcher.leaders()[0]
        evaluator.final_time.keep_for([*runs, *[like] * (bags - bag)])
        features = tuple(n for n, place in zip(names, places, strict=True) if place % bags != bag)
        scope = Scope(features=features, label=f"bag {bag + 1} ")
        if run := _search_for_member(searcher, budget, bags - bag, scope):
            runs.append(run)
    if not runs:
        return None
    means = [np.mean(fold, axis=0) for fold in zip(*evaluator.predictions(runs), strict=True)]
    return _weighted(searcher, runs, [1 / len(runs)] * len(runs), means)


def _boosted(searcher: Searcher, budget: int) -> Validated | None:
    """Models that each take the ones before as their offset, for as long as they help."""
    best, ensemble = searcher.leaders()[0], None
    for done in range(_BOOSTING_ROUNDS):
        scope = Scope(after=pipeline_of(best), label=f"stage {done + 2} ")
        run = _search_for_member(searcher, budget, _BOOSTING_ROUNDS - done, scope)
        if run is None:
            break
        if run.loss >= best.loss:
            return ensemble or Validated.of(run, searcher)
        best, ensemble = run, Validated.of(run, searcher)
    return ensemble


#: Each kind, with the share of the runs and the time that goes to the single models first.
ENSEMBLES: dict[str, tuple[Callable[[Searcher, int], Validated | None], float]] = {
    "stacking": (_stacked, 1.0),
    "bagging": (_bagged, 0.5),
    "boosting": (_boosted, 0.6),
    "none": (lambda *_: None, 1.0),
}


def single_model_runs(kind: str, budget: int) -> int:
    """How much of the budget goes to the single models."""
    return max(round(ENSEMBLES[kind][1] * budget), 1)


def find_ensembles(
    searcher: Searcher, kind: str, budget: int
) -> tuple[Run | None, Validated | None]:
    """Search. Returns the best single run and the ensemble, where there is one."""
    evaluator, (build, share) = searcher.evaluator, ENSEMBLES[kind]
    if share < 1:
        evaluator.until = after_share(share, evaluator.search_end())
    best = searcher.search(single_model_runs(kind, budget), list(searcher.models), Scope())
    if best is None:
        return None, None
    with suppress(Spent):
        joined = build(searcher, budget)
        if joined is None or evaluator.final_time.suffices_for(evaluator.runs_of(joined.ensemble)):
            return best, joined
        evaluator.was_cut_short = True
    return best, None

"""Stacking, bagging and boosting, on the link scale. Each is kept only if it validates better."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import ceil

import numpy as np
import scipy

from rsmtune.automl.searching import Scope, Searcher, pipeline_of
from rsmtune.data.columns import Floats
from rsmtune.data.splits import k_folds
from rsmtune.evaluation.clock import after_share
from rsmtune.evaluation.final_fit import Ensemble, Member
from rsmtune.evaluation.run_loop import Spent
from rsmtune.models.metrics import Actuals
from rsmtune.search.trials import Run

_BAGS, _BOOSTING_ROUNDS, _LEAST_WEIGHT = 4, 2, 0.05


def alone(run: Run) -> Ensemble:
    """The ensemble of one run's pipeline."""
    return Ensemble.of(run.trial.settings, run.trial.number, run.loss)


def _weighted(runs: Sequence[Run], weights: Sequence[float], loss: float) -> Ensemble:
    members = (
        Member(r.trial.settings, w, r.trial.number) for r, w in zip(runs, weights, strict=True)
    )
    return Ensemble(tuple(members), loss)


def stacking_weights(fold_actuals: Sequence[Actuals], link_values: Sequence[Floats]) -> Floats:
    """The non-negative weights, of sum one, that give the least deviance; a row a model."""
    size = len(link_values[0])
    unit = 1e-3 * sum(
        actuals.deviance(link_value[0])
        for actuals, link_value in zip(fold_actuals, link_values, strict=True)
    )

    def objective(weights: Floats) -> tuple[float, Floats]:
        loss, slope = 0.0, np.zeros(size)
        for actuals, link_value in zip(fold_actuals, link_values, strict=True):
            response, blend = actuals.response, weights @ link_value
            loss += actuals.deviance(blend)
            rows = response.weight * actuals.family.slope(response.y, response.offset + blend)
            slope += 2 * link_value @ rows / response.weight.sum()
        return loss / (unit or 1.0), slope / (unit or 1.0)

    constraint = scipy.optimize.LinearConstraint(np.ones(size), 1, 1)
    start, bounds = np.full(size, 1 / size), scipy.optimize.Bounds(0, 1)
    found = scipy.optimize.minimize(
        objective, start, jac=True, method="SLSQP", bounds=bounds, constraints=constraint
    ).x
    # A member of little weight is not worth its final fit.
    found[found < min(_LEAST_WEIGHT, found.max())] = 0
    return found / found.sum()


def _stacked(searcher: Searcher, _: int) -> Ensemble | None:
    """Each model's best. Its loss is of rows that had no part in choosing their weights."""
    evaluator, runs = searcher.evaluator, searcher.leaders()
    folds = evaluator.actuals
    if len(runs) < 2 or min(len(fold.target) for fold in folds) < 8:
        return None
    # For each fold, a row a model.
    predicted = [np.array(fold) for fold in zip(*evaluator.predictions(runs), strict=True)]
    groups = [f.group if f.group is not None and len(set(f.group)) > 3 else None for f in folds]
    halves = [k_folds(f.target, g, 2, searcher.seed) for f, g in zip(folds, groups, strict=True)]
    blended = [np.empty(len(fold.target)) for fold in folds]
    for splits in zip(*halves, strict=True):
        learned = stacking_weights(
            [fold.take(rows) for fold, (rows, _) in zip(folds, splits, strict=True)],
            [values[:, rows] for values, (rows, _) in zip(predicted, splits, strict=True)],
        )
        for blend, values, (_, held) in zip(blended, predicted, splits, strict=True):
            blend[held] = learned @ values[:, held]
    weights = stacking_weights(folds, predicted)
    kept = [i for i in np.argsort(-weights, kind="stable") if weights[i]]
    loss = float(np.mean(evaluator.objective.losses(folds, blended)))
    return _weighted([runs[i] for i in kept], weights[kept].tolist(), loss)


def _search_for_member(
    searcher: Searcher, budget: int, members_left: int, scope: Scope
) -> Run | None:
    """One member's own search, among the best models, on its share of the runs and the time."""
    evaluator = searcher.evaluator
    names = [pipeline_of(run).model for run in searcher.leaders()[:3]]
    evaluator.until = after_share(1 / members_left, evaluator.search_end())
    share = ceil((budget - evaluator.used) / members_left)
    return searcher.search(share, names[: max(share // 3, 1)], scope) if share > 0 else None


def _bagged(searcher: Searcher, budget: int) -> Ensemble | None:
    """The mean of members that each lack another quarter of the features."""
    evaluator = searcher.evaluator
    names = evaluator.folds[0].training.schema.names
    bags = min(_BAGS, len(names)) if len(names) > 1 else 0
    places, runs = np.random.default_rng(searcher.seed).permutation(len(names)), []
    for bag in range(bags):
        features = tuple(n for n, place in zip(names, places, strict=True) if place % bags != bag)
        scope = Scope(features=features, label=f"bag {bag + 1} ")
        if run := _search_for_member(searcher, budget, bags - bag, scope):
            runs.append(run)
    if not runs:
        return None
    means = [np.mean(fold, axis=0) for fold in zip(*evaluator.predictions(runs), strict=True)]
    loss = float(np.mean(evaluator.objective.losses(evaluator.actuals, means)))
    return _weighted(runs, [1 / len(runs)] * len(runs), loss)


def _boosted(searcher: Searcher, budget: int) -> Ensemble | None:
    """Models that each take the ones before as their offset, for as long as they help."""
    best, ensemble = searcher.leaders()[0], None
    for done in range(_BOOSTING_ROUNDS):
        scope = Scope(after=pipeline_of(best), label=f"stage {done + 2} ")
        run = _search_for_member(searcher, budget, _BOOSTING_ROUNDS - done, scope)
        if run is None:
            break
        if run.loss >= best.loss:
            return ensemble or alone(run)
        best, ensemble = run, alone(run)
    return ensemble


#: Each kind, with the share of the runs and the time that goes to the single models first.
ENSEMBLES: dict[str, tuple[Callable[[Searcher, int], Ensemble | None], float]] = {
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
) -> tuple[Ensemble | None, Ensemble | None]:
    """Search. Returns the best single pipeline and the ensemble, where there is one."""
    evaluator, (build, share) = searcher.evaluator, ENSEMBLES[kind]
    if share < 1:
        evaluator.until = after_share(share, evaluator.search_end())
    best = searcher.search(single_model_runs(kind, budget), list(searcher.models), Scope())
    if best is None:
        return None, None
    with suppress(Spent):
        return alone(best), build(searcher, budget)
    return alone(best), None

"""Stacking, bagging and boosting, on the link scale. Each is kept only if it validates better."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from rsmtune.automl.runner import Clock, Spent
from rsmtune.automl.searching import Searcher
from rsmtune.data.columns import Floats
from rsmtune.data.splits import k_folds
from rsmtune.models.metrics import Book
from rsmtune.search.trials import Run

_BAGS, _LATER_STAGES, _LEAST_WEIGHT = 4, 2, 0.05


@dataclass(frozen=True)
class Team:
    """Runs, their weights, and the validation loss of their weighted sum."""

    runs: list[Run]
    weights: list[float]
    loss: float

    @classmethod
    def of(cls, run: Run) -> "Team":
        """One run alone."""
        return cls([run], [1.0], run.loss)


def stacking_weights(books: Sequence[Book], scores: Sequence[Floats]) -> Floats:
    """The non-negative weights, of sum one, that give the least deviance; a row a model."""
    size = len(scores[0])
    unit = 1e-3 * sum(book.deviance(score[0]) for book, score in zip(books, scores, strict=True))

    def objective(weights: Floats) -> tuple[float, Floats]:
        loss, slope = 0.0, np.zeros(size)
        for book, score in zip(books, scores, strict=True):
            response, blend = book.response, weights @ score
            loss += book.deviance(blend)
            rows = response.weight * book.family.slope(response.y, response.offset + blend)
            slope += 2 * score @ rows / response.weight.sum()
        return loss / (unit or 1.0), slope / (unit or 1.0)

    constraint = optimize.LinearConstraint(np.ones(size), 1, 1)
    start, bounds = np.full(size, 1 / size), optimize.Bounds(0, 1)
    found = optimize.minimize(
        objective, start, jac=True, method="SLSQP", bounds=bounds, constraints=constraint
    ).x
    # A member of little weight is not worth its final fit.
    found[found < min(_LEAST_WEIGHT, found.max())] = 0
    return found / found.sum()


def _stacked(searcher: Searcher, _: int) -> Team | None:
    """Each model's best. Its loss is of rows that had no part in the weights that scored them."""
    runner = searcher.runner
    runs, books = runner.leaders(), runner.books
    if len(runs) < 2 or min(len(book.target) for book in books) < 8:
        return None
    scores = [np.array(fold) for fold in zip(*runner.scores(runs), strict=True)]
    groups = [b.group if b.group is not None and len(set(b.group)) > 3 else None for b in books]
    halves = [k_folds(b.target, g, 2, searcher.seed) for b, g in zip(books, groups, strict=True)]
    blended = [np.empty(len(book.target)) for book in books]
    for splits in zip(*halves, strict=True):
        learned = stacking_weights(
            [book.take(train) for book, (train, _) in zip(books, splits, strict=True)],
            [score[:, train] for score, (train, _) in zip(scores, splits, strict=True)],
        )
        for blend, score, (_, held) in zip(blended, scores, splits, strict=True):
            blend[held] = learned @ score[:, held]
    weights = stacking_weights(books, scores)
    kept = [i for i in np.argsort(-weights, kind="stable") if weights[i]]
    loss = float(np.mean(runner.objective.losses(books, blended)))
    return Team([runs[i] for i in kept], weights[kept].tolist(), loss)


def _member(
    searcher: Searcher, budget: int, left: int, given: dict[str, object], label: str
) -> Run | None:
    """One member's own search, among the best models, on its share of the runs and the time."""
    runner = searcher.runner
    names = [run.trial.settings["model"] for run in runner.leaders()[:3]]
    runner.until = Clock.share(1 / left, runner.search_end())
    share = -(-(budget - runner.used) // left)
    return searcher.search(share, names[: max(share // 3, 1)], given, label) if share > 0 else None


def _bagged(searcher: Searcher, budget: int) -> Team | None:
    """The mean of members that each lack another quarter of the features."""
    runner = searcher.runner
    names = runner.experiment.folds[0].training.schema.names
    bags = min(_BAGS, len(names)) * (len(names) > 1)
    lacking, runs = np.random.default_rng(searcher.seed).permutation(len(names)), []
    for bag in range(bags):
        given: dict[str, object] = {
            "features": [n for n, k in zip(names, lacking, strict=True) if k % bags != bag]
        }
        if run := _member(searcher, budget, bags - bag, given, f"bag {bag + 1} "):
            runs.append(run)
    if not runs:
        return None
    means = [np.mean(fold, axis=0) for fold in zip(*runner.scores(runs), strict=True)]
    loss = float(np.mean(runner.objective.losses(runner.books, means)))
    return Team(runs, [1 / len(runs)] * len(runs), loss)


def _boosted(searcher: Searcher, budget: int) -> Team | None:
    """Stages that each take the ones before as their offset, for as long as they help."""
    best, team = searcher.runner.leaders()[0], None
    for stage in range(_LATER_STAGES):
        given: dict[str, object] = {"after": best.trial.settings}
        run = _member(searcher, budget, _LATER_STAGES - stage, given, f"stage {stage + 2} ")
        if run is None:
            break
        if run.loss >= best.loss:
            return team or Team.of(run)
        best, team = run, Team.of(run)
    return team


#: Each kind, with the share of the runs and the time that goes to the single models first.
ENSEMBLES: dict[str, tuple[Callable[[Searcher, int], Team | None], float]] = {
    "stacking": (_stacked, 1.0),
    "bagging": (_bagged, 0.5),
    "boosting": (_boosted, 0.6),
    "none": (lambda *_: None, 1.0),
}


def find_teams(searcher: Searcher, kind: str, budget: int) -> tuple[Team | None, Team | None]:
    """Search. Returns the best single pipeline and the ensemble, where there is one."""
    runner, (build, share) = searcher.runner, ENSEMBLES[kind]
    if share < 1:
        runner.until = Clock.share(share, runner.search_end())
    best = searcher.search(max(round(share * budget), 1), list(searcher.models), {})
    if best is None:
        return None, None
    with suppress(Spent):
        return Team.of(best), build(searcher, budget)
    return Team.of(best), None

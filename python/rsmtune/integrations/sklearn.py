"""The default strategy as a scikit-learn search."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import get_tags

from rsmtune.errors import InputError
from rsmtune.study.objective import Study


class RSMSearchCV(BaseSearchCV):
    """Like `RandomizedSearchCV`, with the candidates chosen by designed experiments.

    `best_params_` is the confirmed recommendation, which need not be the luckiest row of
    `cv_results_`. Replicates differ in the estimator's `random_state`.

    Parameters
    ----------
    estimator, scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        As in scikit-learn's searches. With several scores, `refit` names the one to search on.
    space, budget, strategy, options, tolerance
        As in `minimize`.
    random_state
        Decides the design and the seeds of the fits.

    Attributes
    ----------
    result_
        The effects and the verdict, in negated scores.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from rsmtune import Real
    >>> search = RSMSearchCV(Ridge(), {"alpha": Real(1e-3, 1e3, log=True)}, budget=12)
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_["alpha"] < 0.3
    True
    """

    def __init__(
        self,
        estimator: Any,
        space: Mapping[str, Any],
        *,
        budget: int | None = 40,
        strategy: str = "sequential",
        options: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
        random_state: int | None = 0,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.space = space
        self.budget = budget
        self.strategy = strategy
        self.options = options
        self.tolerance = tolerance
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _run_search(self, evaluate_candidates: Callable[..., Any]) -> None:
        study = Study(
            self.space,
            budget=self.budget,
            seed=self.random_state or 0,
            strategy=self.strategy,
            options=self.options,
            tolerance=self.tolerance,
        )
        seeded = [name for name in self.estimator.get_params() if name.endswith("random_state")]
        folds = _SameFolds(self._checked_cv_orig)
        while trials := study.ask():
            candidates = [
                dict.fromkeys(seeded, study.training_seed(t.replicate)) | t.settings for t in trials
            ]
            try:
                results = evaluate_candidates(candidates, folds)
            except ValueError as error:
                # scikit-learn gives up when a whole call fails, but here that is one batch.
                if "fits failed" not in str(error) or not study.search.runs:
                    raise
                study.tell(trials, [None] * len(trials))
                continue
            column = (
                "mean_test_score" if "mean_test_score" in results else f"mean_test_{self.refit}"
            )
            if column not in results:
                raise InputError("With several scores, `refit` must name the one to search on.")
            for trial, score, seconds in zip(
                trials,
                *(results[c][-len(trials) :] for c in (column, "mean_fit_time")),
                strict=True,
            ):
                study.tell(trial, -score, seconds=seconds)
        self.result_ = study.result()

    def _select_best_index(self, refit: Any, refit_metric: str, results: Mapping[str, Any]) -> int:
        if callable(refit):
            return int(super()._select_best_index(refit, refit_metric, results))
        best, scored = self.result_.best, np.isfinite(results[f"mean_test_{refit_metric}"])
        rows = [
            i
            for i, params in enumerate(results["params"])
            if scored[i] and all(params[k] == v for k, v in best.items())
        ]
        return rows[-1]


class _SameFolds:
    """Draws a splitter's folds once, so that a shuffling one gives every batch the same."""

    def __init__(self, splitter: Any) -> None:
        self.splitter = splitter
        self.folds: Sequence[Any] = ()

    def split(self, *args: Any, **kwargs: Any) -> Sequence[Any]:
        self.folds = self.folds or list(self.splitter.split(*args, **kwargs))
        return self.folds

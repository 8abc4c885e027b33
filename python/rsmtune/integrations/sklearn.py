"""The default strategy as a scikit-learn search."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from rsmtune.errors import InputError
from rsmtune.integrations.names import as_parameters, as_space, with_parameter_names
from rsmtune.models.estimators import feature_table
from rsmtune.study.objective import Study

_VECTORS = ("exposure", "offset", "baseline")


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

    cv: Any
    scoring: Any
    scorer_: Any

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

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search. An `exposure`, `offset` or `baseline` reaches the scorers as well as the fits."""
        vectors = {
            role: np.ravel(vector)
            for name, vector in params.items()
            if (role := name.rpartition("__")[2]) in _VECTORS and vector is not None
        }
        cv, scoring = self.cv, self.scoring
        try:
            # An iterator of folds is read twice: by scikit-learn, and by `_SameFolds`.
            self.cv = list(cv) if isinstance(cv, Iterator) else cv
            if vectors:
                X, self.scoring = feature_table(X), self._scoring_with(vectors)
            super().fit(X, y, **params)
        finally:
            self.cv, self.scoring = cv, scoring
        # A fitted search keeps no row's exposure.
        if vectors and isinstance(self.scorer_, Mapping):
            self.scorer_ = {name: each.scorer for name, each in self.scorer_.items()}
        elif vectors:
            self.scorer_ = self.scorer_.scorer
        return self

    def _scoring_with(self, vectors: Mapping[str, Any]) -> Any:
        def wrapped(scoring: Any) -> _ScorerWithVectors:
            return _ScorerWithVectors(check_scoring(self.estimator, scoring), vectors)

        if isinstance(self.scoring, Mapping):
            return {name: wrapped(each) for name, each in self.scoring.items()}
        if isinstance(self.scoring, list | tuple | set):
            return {name: wrapped(name) for name in self.scoring}
        return wrapped(self.scoring)

    @available_if(lambda search: search.refit and hasattr(search.estimator, "predict"))  # type: ignore[untyped-decorator]
    def predict(self, X: Any, **vectors: Any) -> Any:
        """Predict with the best estimator, given any `exposure`, `offset` or `baseline`."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X, **vectors)

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """The search's score of the best estimator, with any `exposure`, `offset` or `baseline`."""
        vectors = {name: params.pop(name) for name in _VECTORS if name in params}
        if not vectors:
            return super().score(X, y, **params)
        check_is_fitted(self)
        scorer = self.scorer_[self.refit] if isinstance(self.scorer_, Mapping) else self.scorer_
        return scorer(_WithVectors(self.best_estimator_, vectors), X, y, **params)

    def _run_search(self, evaluate_candidates: Callable[..., Any]) -> None:
        study = Study(
            as_space(self.space),
            budget=self.budget,
            seed=self.random_state or 0,
            strategy=self.strategy,
            options=self.options,
            tolerance=self.tolerance,
        )
        seeded = [name for name in self.estimator.get_params() if name.endswith("random_state")]
        folds = _SameFolds(self.cv, classifies=is_classifier(self.estimator))
        while trials := study.ask():
            candidates = [
                dict.fromkeys(seeded, study.training_seed(t.replicate)) | as_parameters(t.settings)
                for t in trials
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
        self.result_ = with_parameter_names(study.result())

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

    def __init__(self, cv: Any, *, classifies: bool) -> None:
        self.cv, self.classifies = cv, classifies
        self.folds: Sequence[Any] = ()

    def split(self, X: Any, y: Any = None, **parameters: Any) -> Sequence[Any]:
        if not self.folds:
            splitter = check_cv(self.cv, y, classifier=self.classifies)
            self.folds = list(splitter.split(X, y, **parameters))
        return self.folds


class _WithVectors(RegressorMixin, BaseEstimator):
    """A fitted estimator whose `predict` is given some rows' exposure and offset."""

    def __init__(self, estimator: Any, vectors: Mapping[str, Any]) -> None:
        self.estimator, self.vectors = estimator, vectors

    def predict(self, X: Any) -> Any:
        return self.estimator.predict(X, **self.vectors)


@dataclass(frozen=True)
class _ScorerWithVectors:
    """A scorer that predicts with the exposure. The index of `X` holds the rows' positions."""

    scorer: Any
    vectors: Mapping[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any, **weights: Any) -> Any:
        own = {name: vector[X.index] for name, vector in self.vectors.items()}
        return self.scorer(_WithVectors(estimator, own), X, y, **weights)

    def _accept_sample_weight(self) -> bool:
        # scikit-learn asks each scorer this before it passes weights on.
        return True

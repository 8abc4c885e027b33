"""From a raw table to a stored pipeline."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from numbers import Real as Number
from pathlib import Path
from time import monotonic
from typing import Any

import pandas as pd

from rsmtune.automl.ensembles import ENSEMBLES, find_teams
from rsmtune.automl.finishing import finish
from rsmtune.automl.pipeline import MODELS, PipelineLearner, candidates, stage_factors
from rsmtune.automl.runner import Clock, Objective, Runner
from rsmtune.automl.searching import Searcher, optuna_sampler
from rsmtune.data.columns import Floats
from rsmtune.data.roles import Names
from rsmtune.doe.factors import Settings
from rsmtune.errors import InputError, StudyError
from rsmtune.models.catalogue import describe_task
from rsmtune.models.metrics import Book
from rsmtune.pricing.controls import held_values
from rsmtune.search.loop import one_thread, require_budget
from rsmtune.study.devices import place
from rsmtune.study.driver import Display
from rsmtune.study.experiment import Experiment, Fitted
from rsmtune.study.folder import Journal, open_folder
from rsmtune.study.layout import Folds, Layout
from rsmtune.study.result import Result, finished_result
from rsmtune.study.workers import Failure
from rsmtune.termination import unwinding_on_termination

DEFAULT_BUDGET = 60


def auto(
    table: pd.DataFrame,
    target: str,
    *,
    exposure: str | None = None,
    weight: str | None = None,
    offset: str | None = None,
    count: str | None = None,
    ignore: Names = (),
    categorical: Names = (),
    keep: Names = (),
    group: str | None = None,
    time: str | None = None,
    baseline: str | None = None,
    baseline_is_amount: bool = False,
    monotone: Mapping[str, str | int] | None = None,
    control: Names | Mapping[str, Any] = (),
    audit: Names = (),
    claims: pd.DataFrame | None = None,
    key: str | None = None,
    cap: float | None = None,
    test_column: str | None = None,
    test_share: float = 0.2,
    folds: Folds = None,
    family: str | None = None,
    tweedie_power: float = 1.5,
    models: Sequence[Any] | None = None,
    objective: str | Callable[[Floats, Floats], float] = "deviance",
    ensemble: str | None = "stacking",
    budget: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    strategy: Any = "sequential",
    refit: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    run_timeout: float = 3600,
    out: str | Path | None = None,
    progress: bool = True,
) -> Result:
    """Choose the preprocessing, the model and its settings together, and test the result.

    Arguments not listed here are those of `tune`. The default to beat is the first model,
    untuned: LightGBM unless `models` says otherwise.

    Parameters
    ----------
    count
        With a Tweedie target, the claim count: frequency times severity is then tried too.
    models
        Some of lightgbm, gam, glm, catboost, cann and forest; and scikit-learn estimators.
    objective
        deviance, auc, gini, r2, rmse or mae; or a function of the actual and the predicted
        values to minimise, which is called in this process.
    ensemble
        ``"stacking"``, ``"bagging"``, ``"boosting"`` or ``"none"``.
    budget, time_limit
        The most runs, 60 by default; and the most seconds, final fit and report included.
    strategy
        ``"sequential"``, ``"random"``, ``"optuna"`` (its TPE), or any Optuna sampler.
    """
    began = monotonic()
    layout = Layout.of(locals(), twins=True).with_test_rows()
    require_budget(budget := DEFAULT_BUDGET if budget is None else budget)
    if time_limit is not None and not (isinstance(time_limit, Number) and time_limit > 0):
        raise InputError(f"`time_limit` must be a positive number of seconds, not {time_limit!r}.")
    if (kind := str(ensemble).lower()) not in ENSEMBLES:
        raise InputError(f"`ensemble` must be one of {', '.join(ENSEMBLES)}, not {ensemble!r}.")
    optuna_sampler(strategy, seed)
    roles, rows = layout.roles, layout.parts(layout.folds[0])[0]
    if roles.control:
        held_values(layout.parts(layout.final)[0].features, roles.control)
    listed = (
        [models] if isinstance(models, str) or hasattr(models, "fit") else list(models or MODELS)
    )
    chosen, notes = candidates(
        listed, len(rows), describe_task(rows, layout.family, roles.monotone)
    )
    goal, stages = (
        Objective.of(objective, Book.of(layout.family, rows)),
        stage_factors(rows, layout.family),
    )
    del rows
    learner, _, pool = place(
        PipelineLearner(chosen), {}, workers=workers, ray=ray, run_timeout=run_timeout
    )
    experiment = Experiment(layout, learner, {}, "auto", seed, pool)
    clock = Clock(began, time_limit, len(layout.portfolio), 1 + refit + bool(roles.monotone))
    identity = layout.identity() | {
        "command": "auto",
        "models": [name if name in MODELS else c.learner.describe() for name, c in chosen.items()],
        "objective": goal.name,
        "ensemble": kind,
        "strategy": strategy if isinstance(strategy, str) else type(strategy).__name__,
        "budget": budget,
        "seed": seed,
    }

    for candidate in chosen.values() if out is not None else ():
        candidate.learner.check_storable()

    with (
        unwinding_on_termination(),
        open_folder(out, identity) as folder,
        closing(pool),
        Display(shown=progress) as display,
        one_thread(),
    ):
        if set(chosen) <= set(MODELS) and (finished := finished_result(folder, refit=refit)):
            display.say(f"The study in {folder} is already finished.")
            return finished
        staged = ", ".join(stages) or "none"
        plan = f"Plan: at most {budget} runs of {', '.join(chosen)}; stages: {staged}."
        display.say(*layout.describe(), *notes, plan)
        # The comparators come first: whatever happens later, there is a good model to keep.
        first = next(iter(chosen))
        default, linear = {"model": first} | chosen[first].default, experiment.linear()
        pool.deadline = clock.default_end()
        standby: dict[str, tuple[Settings, Fitted | Failure]] = {
            "default": (default, experiment.fitted(default)),
            "glm": ({"model": "gam"}, linear),
        }
        pool.timeout = min(run_timeout, clock.limit / 4)
        runner = Runner(experiment, goal, budget, clock, Journal(folder), display)
        searcher = Searcher(runner, chosen, stages, strategy, seed)
        teams = find_teams(searcher, kind, budget)
        if teams[0] is None and (
            failed := [r.outcome for r in runner.runs if r.outcome.status != "timeout"]
        ):
            raise StudyError(
                f"Every run failed. The first ({failed[0].status}): {failed[0].message}"
            )
        display.say("Fitting the final models and scoring the test rows.")
        pool.timeout = run_timeout
        result = finish(searcher, teams, standby, identity, notes, refit=refit)
        if folder:
            result.write(folder, clock.end - 0.3)
    return result

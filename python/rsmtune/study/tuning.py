"""Tuning a model on a table."""

from collections.abc import Mapping
from contextlib import closing
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.roles import Names
from rsmtune.doe.factors import Choice, Settings, Space
from rsmtune.errors import InputError, StudyError
from rsmtune.models.catalogue import describe_task, find_learner
from rsmtune.search.loop import Search, make_strategy, one_thread
from rsmtune.study.assessment import TOLERANCE, assessed, on_all_rows, refitted, without_constraints
from rsmtune.study.conclusion import conclude, search_identity
from rsmtune.study.devices import place
from rsmtune.study.driver import Display, describe_plan, drive
from rsmtune.study.experiment import Experiment
from rsmtune.study.folder import Journal, open_folder
from rsmtune.study.layout import FoldFeatures, Folds, Layout
from rsmtune.study.result import Result, finished_result
from rsmtune.study.spaces import default_space, study_params
from rsmtune.study.workers import Failure
from rsmtune.termination import unwinding_on_termination


def tune(
    table: pd.DataFrame,
    target: str,
    *,
    exposure: str | None = None,
    weight: str | None = None,
    offset: str | None = None,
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
    model: Any = "cann",
    glm: str = "auto",
    space: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    budget: int | None = None,
    seed: int = 0,
    strategy: str = "sequential",
    options: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    refit: bool = False,
    workers: int | None = None,
    device: str = "auto",
    ray: str | None = None,
    run_timeout: float = 3600,
    out: str | Path | None = None,
    progress: bool = True,
    fold_features: FoldFeatures | None = None,
) -> Result:
    """Tune a model by designed experiments, and test it on rows that chose nothing.

    Parameters
    ----------
    table, target
        The policies, and the column to predict. Columns without a role are features.
    exposure, weight, offset
        The time at risk (for Gamma totals, the claim count); a case weight; and a term
        already on the link scale.
    ignore, categorical, keep
        Columns to leave out; numeric columns to treat as categories; and columns to keep
        although they look like an identifier or seem to give the target away.
    group, time
        A policyholder, whose rows stay together; and a period, the latest of which is tested on.
    baseline, baseline_is_amount
        The tariff in force, as an annual rate unless declared an amount for the row's exposure.
        It is rebased, and is the main comparator on the test rows.
    monotone
        ``"+"`` or ``"-"`` by column: the price never moves the other way.
    control, audit
        Columns that are fitted but held at one value in prices, by default the latest, or a
        mapping to those values; and columns that are never fitted, but reported by.
    claims, key, cap
        A table of single claims, whose column `target` is summed by the policies' `key`; and the
        amount or, below 1, the quantile at which claims are capped. The excess is loaded back.
    test_column, test_share
        A true/false column that marks the test rows; else the share to draw.
    folds
        How many (1 is a single validation split), or pairs of training and scoring row
        positions. By default 5, 3 from 20,000 learning rows, and 1 from 200,000.
    family, tweedie_power
        poisson, gamma, tweedie, gaussian or binomial; by default inferred, and shown.
    model
        ``"cann"``, ``"catboost"``, ``"lightgbm"``, ``"forest"``, ``"glm"`` or a scikit-learn
        estimator.
    glm
        The GLM under the CANN and in the comparison: ``"auto"``, a recipe or a formula.
    space, params
        The factors to vary, by default the model's usual ones; and settings to hold fixed.
    budget, seed, strategy, options, tolerance, out, progress
        As in `minimize`.
    refit
        After the test, fit the chosen setting to all rows. The test figures stay with it.
    device, ray
        ``"auto"``, ``"cpu"`` or ``"gpu"``; and the HOST:PORT of a running Ray cluster to use.
    workers, run_timeout
        Processes, by default one a core; and the seconds after which a fit is ended.
    fold_features
        A function from the positions of training rows and of other rows to the features of
        both, learned on the first. This is how R's recipes enter. Its last call is on the
        rows that the result's model was fitted to.
    """
    layout = Layout.of(locals()).with_test_rows()
    learner, given = find_learner(model), dict(params or {})
    if learner.name == "glm":
        given.setdefault("formula", glm)
    rows = layout.parts(layout.folds[0])[0]
    task = describe_task(rows, layout.family, layout.roles.monotone)
    factors = Space(default_space(learner, len(rows), given, task) if space is None else space)
    fixed = study_params(learner, len(rows), given, factors)
    if learner.seed_setting in {learner.aliases.get(name, name) for name in (*fixed, *factors)}:
        raise InputError(f"Replicates need seeds of their own: leave `{learner.seed_setting}` out.")
    if out is not None:
        learner.check_storable()
    hints = {
        "batch_size": 4 if len(layout.folds) == 1 else 2,
        "shared": next((n for n in factors if learner.aliases.get(n, n) == learner.length), None),
    }
    chosen = make_strategy(
        strategy,
        factors,
        budget=budget,
        seed=seed,
        tolerance=tolerance,
        options=options,
        hints=hints,
    )
    del rows
    learner, fixed, pool = place(
        learner, fixed, device=device, workers=workers, ray=ray, run_timeout=run_timeout
    )
    experiment = Experiment(layout, learner, fixed, glm, seed, pool)
    experiment.check(_extremes(factors), [*factors, *given])
    identity = layout.identity() | search_identity(chosen, tolerance, options)
    identity |= {"model": learner.describe(), "glm": glm, "params": dict(sorted(fixed.items()))}

    with (
        unwinding_on_termination(),
        open_folder(out, identity) as folder,
        closing(pool),
        Display(shown=progress) as display,
        one_thread(),
    ):
        if isinstance(model, str) and (finished := finished_result(folder, refit=refit)):
            display.say(f"The study in {folder} is already finished.")
            return _with_recipe_prepared(finished, layout)
        display.say(*layout.describe(), describe_plan(chosen))
        search = Search(chosen)
        drive(search, experiment.evaluate, Journal(folder), display)
        lowest = min(run.loss for run in search.runs if run.ok)
        result = conclude(
            search,
            identity,
            tolerance or TOLERANCE * lowest,
            lambda replicate: experiment.fit_seed(0, replicate),
        )
        display.say("Fitting the final models and scoring the test rows.")
        experiment.end_search()
        result = _tested(result, experiment)
        if refit:
            whole = on_all_rows(experiment)
            result = refitted(result, whole, whole.fitted(result.best))
        if folder:
            result.write(folder)
    return _with_recipe_prepared(result, layout)


def _with_recipe_prepared(result: Result, layout: Layout) -> Result:
    """End with a call of `fold_features` on the rows that the result's model was fitted to."""
    if layout.fold_features:
        everything = np.arange(len(layout.portfolio))
        layout.parts((everything, everything[:0]) if result.refitted else layout.final)
    return result


def _extremes(space: Space) -> list[Settings]:
    """The default; each factor alone at each end or level; each pair of choices; both corners."""
    settings = [space.default]
    choices = [
        [{n: level} for level in f.levels] for n, f in space.items() if isinstance(f, Choice)
    ]
    for name, factor in space.items():
        levels = factor.levels if isinstance(factor, Choice) else map(factor.decode, (-1, 0.123, 1))
        settings += [space.default | {name: level} for level in levels]
    for pair in combinations(choices, 2):
        settings += [space.default | first | second for first, second in product(*pair)]
    return settings + [space.decode(np.full(len(space), end)) for end in (-1.0, 1.0)]


def _tested(result: Result, experiment: Experiment) -> Result:
    """Fit the chosen and the default setting to all learning rows, and open the test rows."""
    best = result.best
    fitted = experiment.fitted_each([best] + [result.default] * (best != result.default))
    if isinstance(model := fitted[0], Failure):
        raise StudyError(f"The final fit of {best} failed ({model.status}): {model.message}")
    rivals = {"default": fitted[-1], "glm": experiment.linear()}
    if experiment.layout.roles.monotone:
        rivals["unconstrained"] = without_constraints(experiment).fitted(best)
    return assessed(result, experiment, model, rivals)

"""Tuning a model on a table."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.doe.factors import Choice, Settings, Space
from rsmtune.errors import InputError, StudyError
from rsmtune.models.catalogue import describe_task, find_learner
from rsmtune.models.fitted import Model
from rsmtune.models.formula import parse_formula
from rsmtune.models.glm import fit_glm
from rsmtune.search.loop import Search, make_strategy, one_thread
from rsmtune.study.comparison import gain_table, judge, paired_gain
from rsmtune.study.conclusion import conclude, search_identity
from rsmtune.study.driver import Display, describe_plan, drive
from rsmtune.study.experiment import Experiment, worker_count
from rsmtune.study.folder import Journal, open_folder
from rsmtune.study.layout import FoldFeatures, Folds, Layout, Names, make_roles
from rsmtune.study.result import Result, load_result
from rsmtune.study.spaces import default_space, study_params
from rsmtune.study.workers import Failure, Workers

_TOLERANCE = 0.0005  # of the loss: a difference that no pricing decision would turn on


def tune(
    table: pd.DataFrame,
    target: str,
    *,
    exposure: str | None = None,
    weight: str | None = None,
    offset: str | None = None,
    ignore: Names = (),
    categorical: Names = (),
    group: str | None = None,
    time: str | None = None,
    baseline: str | None = None,
    monotone: Mapping[str, str | int] | None = None,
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
    workers: int | None = None,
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
    ignore, categorical
        Columns to leave out, and numeric columns to treat as categories.
    group, time
        A policyholder, whose rows stay together; and a period, the latest of which is tested on.
    baseline
        The tariff in force, as an annual rate. It is rebased and compared on the test rows.
    monotone
        ``"+"`` or ``"-"`` by column, for boosted trees.
    test_column, test_share
        A true/false column that marks the test rows; else the share to draw.
    folds
        How many (1 is a single validation split), or pairs of training and scoring row
        positions. By default 5, 3 from 20,000 learning rows, and 1 from 200,000.
    family, tweedie_power
        poisson, gamma, tweedie, gaussian or binomial; by default inferred, and shown.
    model
        ``"cann"``, ``"catboost"``, ``"lightgbm"``, ``"glm"`` or a scikit-learn estimator.
    glm
        The GLM under the CANN and in the comparison: ``"auto"``, a recipe or a formula.
    space, params
        The factors to vary, by default the model's usual ones; and settings to hold fixed.
    budget, seed, strategy, options, tolerance, out, progress
        As in `minimize`.
    workers, run_timeout
        Processes, by default one a core; and the seconds after which a fit is ended.
    fold_features
        A function from the positions of training rows and of other rows to the features of
        both, learned on the first. This is how R's recipes enter.
    """
    layout = Layout.of(
        table,
        make_roles(locals()),
        family=family,
        tweedie_power=tweedie_power,
        folds=folds,
        test_share=test_share,
        seed=seed,
        fold_features=fold_features,
    )
    if not len(layout.final[1]):
        raise InputError("The folds use every row, which leaves none to test on.")
    learner, given = find_learner(model), dict(params or {})
    if learner.name == "glm":
        given.setdefault("formula", glm)
    rows = layout.parts(layout.folds[0])[0]
    task = describe_task(rows, layout.family, layout.roles.monotone)
    factors = Space(default_space(learner, len(rows), given, task) if space is None else space)
    fixed = study_params(learner, len(rows), given, factors)
    if learner.seed_setting in {learner.aliases.get(name, name) for name in (*fixed, *factors)}:
        raise InputError(f"Replicates need seeds of their own: leave `{learner.seed_setting}` out.")
    for formula in {glm, fixed.get("formula", glm)} - {"auto"}:
        parse_formula(formula, Schema.learn(rows.features, np.ones(len(rows))))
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
    pool = Workers(worker_count(workers, fixed), learner.library, run_timeout)
    experiment = Experiment(layout, learner, fixed, glm, seed, pool)
    experiment.check(_extremes(factors), [*factors, *given])
    identity = layout.identity() | search_identity(chosen, tolerance, options)
    identity |= {"model": learner.describe(), "glm": glm, "params": dict(sorted(fixed.items()))}

    with (
        open_folder(out, identity) as folder,
        closing(pool),
        Display(shown=progress) as display,
        one_thread(),
    ):
        if folder and (folder / "summary.json").exists() and isinstance(model, str):
            display.say(f"The study in {folder} is already finished.")
            finished = load_result(folder)
            assert isinstance(finished, Result)
            return finished
        display.say(layout.describe(), *layout.notes, describe_plan(chosen))
        search = Search(chosen)
        drive(search, experiment.evaluate, Journal(folder), display)
        lowest = min(run.loss for run in search.runs if run.ok)
        result = conclude(
            search,
            identity,
            tolerance or _TOLERANCE * lowest,
            lambda replicate: experiment.fit_seed(0, replicate),
        )
        display.say("Fitting the final models and scoring the test rows.")
        result = _tested(result, experiment)
        if folder:
            result.write(folder)
    return result


def _extremes(space: Space) -> list[Settings]:
    """The default, each factor alone at each end or level, and all at each end together."""
    settings = [space.default]
    for name, factor in space.items():
        levels = factor.levels if isinstance(factor, Choice) else map(factor.decode, (-1, 0.123, 1))
        settings += [space.default | {name: level} for level in levels]
    return settings + [space.decode(np.full(len(space), end)) for end in (-1.0, 1.0)]


def _tested(result: Result, experiment: Experiment) -> Result:
    """Fit the chosen and the default setting to all learning rows, and open the test rows."""
    layout, family = experiment.layout, experiment.layout.family
    models = experiment.final_models(
        [result.best] + [result.default] * (result.best != result.default)
    )
    model, default = models[0], models[-1]
    if isinstance(model, Failure):
        raise StudyError(f"The final fit of {result.best} failed ({model.status}): {model.message}")
    final = experiment.final
    learning, test = map(layout.portfolio.take, layout.final)
    training = replace(final.training, start=None)
    linear = Model.balanced(training, [final.base or fit_glm(training, experiment.glm)])
    scores: dict[str, Floats] = {"model": model.score(final.x, final.tariff)}
    notes = [*layout.notes, *(f"Test rows: {note}" for note in final.notes), *result.notes]
    if isinstance(default, Failure):
        notes.append(f"The default's final fit failed ({default.status}): {default.message}")
    else:
        scores["default"] = default.score(final.x, final.tariff)
    scores["glm"] = linear.score(final.x)
    scores["null"] = np.full(len(test), family.balance(training.response))
    if learning.baseline is not None and test.baseline is not None:
        rebasing = family.balance(training.response, family.to_link(learning.baseline))
        scores["baseline"] = family.to_link(test.baseline) + rebasing
    gains = {
        rival: paired_gain(family, final.response, test.group, scores["model"], score)
        for rival, score in scores.items()
        if rival != "model"
    }
    fitted = model.score(training.x, learning.baseline if model.baseline else None)
    ratios = [
        float(
            response.weight @ response.y / (response.weight @ family.mean(response.offset + score))
        )
        for response, score in ((training.response, fitted), (final.response, scores["model"]))
    ]
    losses = {name: family.deviance(final.response, score) for name, score in scores.items()}
    return replace(
        result,
        model=model,
        verdict=judge(gains, result.tolerance),
        test={"model": None, "default": None} | losses,
        comparisons=pd.concat([result.comparisons, gain_table(gains)], ignore_index=True),
        actual_over_expected=ratios[0],
        test_actual_over_expected=ratios[1],
        notes=notes,
    )

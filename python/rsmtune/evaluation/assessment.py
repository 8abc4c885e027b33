"""Opening the test rows: comparisons, the review, and the tariff that the model gives."""

import time
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.evaluation.clock import Clock
from rsmtune.evaluation.comparison import gain_table, judge, paired_gain
from rsmtune.evaluation.final_fit import FinalFit, FinalModel
from rsmtune.evaluation.finishing import Handover, Refit
from rsmtune.evaluation.partition import Partition
from rsmtune.findings import SearchFindings
from rsmtune.models.linear.dispersion import dispersion_for_errors
from rsmtune.models.linear.glm import Linear
from rsmtune.models.metrics import Actuals
from rsmtune.models.tariff.fitting import distil
from rsmtune.models.tariff.tables import Tables
from rsmtune.models.training import Training
from rsmtune.pricing import explain
from rsmtune.pricing.review import review, stability
from rsmtune.pricing.segments import segments
from rsmtune.pricing.tabulate import tabulate
from rsmtune.pricing.tariff import Tariff, own_tariff
from rsmtune.pricing.units import in_earlier_units

TOLERANCE = 0.0005  # of the loss: a difference that no pricing decision would turn on
Found = TypeVar("Found", bound=SearchFindings)


def learning_actuals(partition: Partition) -> tuple[Actuals, Floats | None]:
    """The rows of the final fit, and their baseline on the link scale."""
    rows = partition.portfolio.without_features().take(partition.final[0])
    baseline = None if rows.baseline is None else partition.family.to_link(rows.baseline)
    return Actuals.of(partition.family, rows), baseline


def _tariff(fit: FinalFit, final: FinalModel, learning: Actuals, baseline: Floats | None) -> Tariff:
    """A model as rating tables in the table's own columns, with the right total on its rows."""
    model, training, raw = final.model, fit.rows.training, _before_recipe(fit.partition)
    # The tables hold all that the model has, but for the tariff in force.
    given = baseline if model.baseline else None
    own = own_tariff(model)
    tables = own.tables if own else _tabulated(final, training, learning)
    if tables and raw:
        tables = in_earlier_units(tables, training, raw)
    is_exact, rows = bool(own and tables), raw or training
    tables = tables or distil(replace(rows, start=given), final.learning)
    tariff = Tariff.before_recipe(model, raw.schema, tables) if raw else Tariff(model, tables)
    if is_exact:
        return tariff
    link_value = tables.predict_link(rows.x) + (0.0 if given is None else given)
    return tariff.shifted(model.family.balance(learning.response, link_value))


def _tabulated(final: FinalModel, training: Training, learning: Actuals) -> Tables | None:
    """The tables of a model that is a formula GLM."""
    if not isinstance(glm := final.model.only_component, Linear):
        return None
    eta, parameters = learning.response.offset + final.learning, np.count_nonzero(glm.beta)
    dispersion = dispersion_for_errors(training.family, learning.response, eta, int(parameters))
    # The fit's weights were scaled to a mean of one.
    return tabulate(glm, training, dispersion / float(learning.response.weight.mean()))


def _before_recipe(partition: Partition) -> Training | None:
    """The learning rows in the columns that a recipe starts from, if it changes any."""
    if not partition.fold_features:
        return None
    if (names := partition.recipe_inputs(partition.parts(partition.final)[0].features)) is None:
        return None
    rows = partition.portfolio.take(partition.final[0])
    return Training.prepare(
        replace(rows, features=rows.features[names]), partition.family, partition.roles
    )


def _effort(fit: FinalFit, final: FinalModel, clock: Clock) -> float:
    """The share of the usual samples for explanations that the time left can afford."""
    began, sample = time.monotonic(), fit.rows.training.x[:1000]
    final.model.predict_link(sample)
    seconds_a_row = max(time.monotonic() - began, 1e-6) / len(sample)
    needed = seconds_a_row * (explain.DEPENDENCE_ROWS + explain.IMPORTANCE_ROWS)
    return float(np.clip(0.3 * (clock.end - time.monotonic()) / needed, 0.001, 1))


def _model_notes(final: FinalModel, dependence: pd.DataFrame, actuals: Actuals) -> list[str]:
    """What the user should know of the model's own fit and shape."""
    model = final.model
    unit = float(np.abs(actuals.response.y).mean()) if model.family.link.is_additive else None
    return model.notes + explain.jagged_effects(dependence, unit)


def _stability(fit: FinalFit, final: FinalModel) -> pd.DataFrame:
    """Each feature's fit in each period, over the learning rows and the test rows."""
    partition = fit.partition
    rows = partition.portfolio.without_features().take(np.concatenate(partition.final))
    cuts = segments(final.model.schema, np.vstack([fit.rows.training.x, fit.rows.x]), None)
    assert rows.time is not None
    actuals = Actuals.of(partition.family, rows)
    return stability(actuals, np.r_[final.learning, final.test], cuts, rows.time)


def usual_tolerance(fit: FinalFit, final: FinalModel) -> float:
    """A gain in test deviance that is too small to matter."""
    training = fit.rows.training
    return TOLERANCE * training.family.deviance(training.response, final.learning)


def assessed(
    result: Found, fit: FinalFit, handover: Handover, clock: Clock, tolerance: float
) -> Found:
    """The result with its final model, judged on the test rows. `tolerance` is in deviance."""
    partition, rows, final = fit.partition, fit.rows, handover.final
    family, actuals, model = partition.family, rows.actuals, final.model
    rows.refuse_diverged(final.test, "test")
    test = partition.portfolio.take(partition.final[1])
    learning, baseline = learning_actuals(partition)
    predicted = {"model": final.test} | {name: each.test for name, each in handover.rivals.items()}
    predicted["null"] = np.full(len(test), family.balance(learning.response))
    if baseline is not None and test.baseline is not None:
        rebasing = family.balance(learning.response, baseline)
        predicted["baseline"] = family.to_link(test.baseline) + rebasing
    rivals = [name for name in predicted if name != "model"]
    gains = {name: paired_gain(actuals, final.test, predicted[name]) for name in rivals}

    tariff, effort = _tariff(fit, final, learning, baseline), _effort(fit, final, clock)
    given = (
        np.zeros(len(test))
        if rows.baseline is None or not model.baseline
        else family.to_link(rows.baseline)
    )
    x = tariff.model.schema.encode(test.features)[0] if tariff.precedes_recipe else rows.x
    predicted["rating_tables"] = tariff.tables.predict_link(x) + given
    tables = review(actuals, predicted, segments(model.schema, rows.x, test.audit))
    if partition.portfolio.time is not None:
        tables["stability"] = _stability(fit, final)
    tables["importance"] = explain.importance(model, rows.x, actuals, given, effort)
    tables["partial_dependence"] = explain.partial_dependence(model, rows.training.x, effort)
    losses = {name: actuals.deviance(values) for name, values in predicted.items()}
    shown = ["model", "default", "glm", "null"] + ["baseline"] * ("baseline" in losses)
    return replace(
        result,
        model=model,
        tariff=tariff,
        verdict=judge(gains, tolerance),
        test={name: losses.get(name) for name in shown},
        comparisons=pd.concat([result.comparisons, gain_table(gains)], ignore_index=True),
        actual_over_expected=learning.actual_over_expected(final.learning),
        test_actual_over_expected=actuals.actual_over_expected(final.test),
        review=tables,
        claim_rows=partition.claim_rows(),
        notes=[
            *partition.notes,
            *(f"Test rows: {note}" for note in rows.notes),
            *result.notes,
            *handover.notes,
            *_model_notes(final, tables["partial_dependence"], learning),
        ],
    )


def refitted(result: Found, refit: Refit, clock: Clock) -> Found:
    """The result with its model fitted to all rows. Its test figures stay as they were."""
    fit, final = refit.fit, refit.final
    actuals, baseline = learning_actuals(fit.partition)
    dependence = explain.partial_dependence(
        final.model, fit.rows.training.x, _effort(fit, final, clock)
    )
    of_tested_model = ("The effect of ", "The GLM's likelihood", "No `learning_rate`")
    notes = [note for note in result.notes if not note.startswith(of_tested_model)]
    return replace(
        result,
        refitted=True,
        model=final.model,
        tariff=_tariff(fit, final, actuals, baseline),
        actual_over_expected=actuals.actual_over_expected(final.learning),
        review=result.review | {"partial_dependence": dependence},
        notes=notes + _model_notes(final, dependence, actuals),
    )

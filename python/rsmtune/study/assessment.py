"""Opening the test rows: comparisons, the review, and the tariff that the model gives."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.models.composites import Blend
from rsmtune.models.dispersion import dispersion_for_errors
from rsmtune.models.glm import Linear
from rsmtune.models.metrics import Book
from rsmtune.pricing.distil import distil
from rsmtune.pricing.explain import importance, jagged_effects, partial_dependence
from rsmtune.pricing.review import review
from rsmtune.pricing.segments import segments
from rsmtune.pricing.tabulate import tabulate
from rsmtune.pricing.tariff import Tariff
from rsmtune.study.comparison import gain_table, judge, paired_gain
from rsmtune.study.experiment import Experiment, Fitted
from rsmtune.study.result import Result
from rsmtune.study.workers import Failure

TOLERANCE = 0.0005  # of the loss: a difference that no pricing decision would turn on


def on_all_rows(experiment: Experiment) -> Experiment:
    """The experiment whose final models learn from the test rows too."""
    return experiment.on(final=(np.arange(len(experiment.layout.portfolio)), np.arange(0)))


def without_constraints(experiment: Experiment) -> Experiment:
    """The experiment in which no column is monotone."""
    return experiment.on(roles=replace(experiment.layout.roles, monotone={}))


def _learning_book(experiment: Experiment) -> tuple[Book, Floats | None]:
    """The rows of the final fit, and the tariff in force there on the link scale."""
    layout = experiment.layout
    bare = replace(layout.portfolio, features=layout.portfolio.features[[]], audit=None)
    rows = bare.take(layout.final[0])
    tariff = None if rows.baseline is None else layout.family.to_link(rows.baseline)
    return Book.of(layout.family, rows), tariff


def _deployed(experiment: Experiment, fitted: Fitted) -> dict[str, Any]:
    """A model with its rating tables, whose total is right on the same rows."""
    model, training = fitted.model, experiment.final.training
    book, tariff = _learning_book(experiment)
    given = tariff if model.baseline and tariff is not None else 0.0
    scorer, family = model.members[0], model.family
    if isinstance(scorer, Blend) and len(scorer.parts) == 1:
        scorer = scorer.parts[0]
    if isinstance(scorer, Linear):
        eta, parameters = book.response.offset + fitted.learning, np.count_nonzero(scorer.beta)
        dispersion = dispersion_for_errors(family, book.response, eta, int(parameters))
        # The fit's weights were scaled to a mean of one.
        dispersion /= float(book.response.weight.mean())
        tables = tabulate(model, scorer, training.x, book.volume, dispersion)
    else:
        tables = distil(model, training, fitted.learning - given, book.volume)
    return {
        "model": model,
        "tariff": tables.shifted(family.balance(book.response, tables.score(training.x) + given)),
        "actual_over_expected": book.actual_over_expected(fitted.learning),
    }


def refitted(
    result: Result, experiment: Experiment, fitted: Fitted | Failure, effort: float = 1.0
) -> Result:
    """The result with its model fitted to all rows, and its test figures as they were."""
    if isinstance(fitted, Failure):
        note = f"The refit on all rows failed, so the tested model is kept. {fitted.message}"
        return replace(result, notes=[*result.notes, note])
    dependence = partial_dependence(fitted.model, experiment.final.training.x, effort)
    unit = _additive_unit(_learning_book(experiment)[0])
    notes = [note for note in result.notes if "is jagged" not in note]
    return replace(
        result,
        refitted=True,
        review=result.review | {"partial_dependence": dependence},
        notes=notes + jagged_effects(dependence, unit),
        **_deployed(experiment, fitted),
    )


def _additive_unit(book: Book) -> float | None:
    """The mean rate, where effects add to it."""
    return float(np.abs(book.response.y).mean()) if book.family.link == "identity" else None


def assessed(
    result: Result,
    experiment: Experiment,
    fitted: Fitted,
    rivals: Mapping[str, Fitted | Failure],
    effort: float = 1.0,
) -> Result:
    """The result with its final model, judged on the test rows. `effort` scales the samples."""
    layout, final, model = experiment.layout, experiment.final, fitted.model
    family, book, test = layout.family, final.book, layout.portfolio.take(layout.final[1])
    notes = [*layout.notes, *(f"Test rows: {note}" for note in final.notes), *result.notes]
    final.refuse_diverged(fitted.test, "test")
    notes += [
        note
        for part in (*model.members, model.base)
        if isinstance(part, Linear)
        for note in part.notes
    ]
    scores = {"model": fitted.test}
    for name, rival in rivals.items():
        if isinstance(rival, Failure):
            notes.append(
                f"The final fit of the {name} model failed ({rival.status}): {rival.message}"
            )
        else:
            scores[name] = rival.test
    learning, tariff = _learning_book(experiment)
    scores["null"] = np.full(len(test), family.balance(learning.response))
    if tariff is not None and test.baseline is not None:
        scores["baseline"] = family.to_link(test.baseline) + family.balance(
            learning.response, tariff
        )
    del learning, tariff
    gains = {
        name: paired_gain(book, fitted.test, s) for name, s in scores.items() if name != "model"
    }

    deployed = _deployed(experiment, fitted)
    given = np.zeros(len(test)) if final.tariff is None else family.to_link(final.tariff)
    tables: Tariff = deployed["tariff"]
    scores["rating_tables"] = tables.score(final.x) + given
    reviewed = review(book, scores, segments(model.schema, final.x, test.audit))
    reviewed["importance"] = importance(model, final.x, book, given, effort)
    reviewed["partial_dependence"] = partial_dependence(model, final.training.x, effort)
    unit = _additive_unit(book)
    losses = {name: book.deviance(score) for name, score in scores.items()}
    shown = ("model", "default", "glm", "null", *["baseline"] * ("baseline" in losses))
    return replace(
        result,
        **deployed,
        verdict=judge(gains, result.tolerance),
        test={name: losses.get(name) for name in shown},
        comparisons=pd.concat([result.comparisons, gain_table(gains)], ignore_index=True),
        test_actual_over_expected=book.actual_over_expected(fitted.test),
        review=reviewed,
        notes=notes + jagged_effects(reviewed["partial_dependence"], unit),
    )

"""Revising a study's tariff: holding a user's edits, fitting the rest, and testing the outcome."""

import hashlib
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.compute.workers import Threads
from rsmtune.data.columns import Floats
from rsmtune.errors import InputError
from rsmtune.evaluation.assessment import assessed, learning_actuals
from rsmtune.evaluation.clock import Clock
from rsmtune.evaluation.final_fit import FinalFit, FinalModel
from rsmtune.evaluation.finishing import Handover
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.partition import Partition
from rsmtune.models.fitted import Model
from rsmtune.models.tariff.fitting import TariffFit
from rsmtune.models.tariff.learner import TariffLearner
from rsmtune.models.tariff.options import TariffOptions
from rsmtune.models.training import Training
from rsmtune.pricing.edits import Edits
from rsmtune.pricing.perils import PerilTariffs
from rsmtune.pricing.reading import read_tariff, tariff_of_table
from rsmtune.pricing.revising import refitted_tables
from rsmtune.pricing.tariff import Tariff, own_tariff
from rsmtune.search.loop import one_thread
from rsmtune.spec import Execution
from rsmtune.study.repeating import partition_of
from rsmtune.study.result import Result, load_result


def revise(
    result: Result | str | Path,
    edited: Tariff | PerilTariffs | pd.DataFrame | str | Path,
    table: Any,
    *,
    claims: Any = None,
    out: str | Path | None = None,
) -> Result:
    """Hold the edits of a study's tariff, fit its other cells again, and say what the edits cost.

    The revised model is exactly its tables. Its `edits` list what was changed, and its
    `comparisons` have the gain against the ``unedited`` tariff on the study's test rows.

    Parameters
    ----------
    result
        A result of `tune`, `auto` or `revise`, or its folder.
    edited
        A file that `export` wrote, a tariff, or a data frame like its `table`.
    table, claims
        The study's own policies, and its single claims if it had a table of them.
    out
        A new folder for the revised result.
    """
    study = load_result(result) if isinstance(result, str | Path) else result
    if not isinstance(study, Result) or study.tariff is None or study.model is None:
        raise InputError(
            "Only a result of `tune` or `auto` has a tariff to revise. Revise the parts of a "
            "combination, and then combine them again."
        )
    if isinstance(edited, Tariff | PerilTariffs):
        edited = edited.table
    theirs = tariff_of_table(edited) if isinstance(edited, pd.DataFrame) else read_tariff(edited)
    # Tables without the facts of their base row tell only their link, and not their family.
    if not isinstance(theirs, Tariff) or (
        theirs.model.target and theirs.model.family.name != study.model.family.name
    ):
        raise InputError(
            "The edited tariff is not this study's: it has perils, or another family. Revise a "
            "part of a combination with its own tariff, and then combine again."
        )
    earlier = [] if study.edits is None else study.edits.query("change == 'held'").to_numpy()[:, :2]
    with one_thread():
        partition = partition_of(study, table, claims)
        edits = Edits.between(study.tariff, theirs, [tuple(each) for each in earlier])
        revised = _revised(study, edits, partition)
    if out is not None:
        revised.save(out)
    return revised


def _revised(result: Result, edits: Edits, partition: Partition) -> Result:
    assert result.model is not None
    assert result.tariff is not None
    original, params = result.model, {"base": "baseline"} if result.model.baseline else {}
    with closing(Threads(1, None, Execution().run_timeout)) as workers:
        glm = result.study.get("glm", "auto")
        fit = FinalFit(
            Fitter(partition, TariffLearner(), params, glm, result.study["seed"], workers)
        )
        rivals = {"glm": fit.glm()}
        fit.encode_by(edits.schema)
        fitted = fit
        if result.refitted:
            fitted = FinalFit(replace(fit.fitter, partition=partition.on_all_rows()))
            fitted.encode_by(edits.schema)
    training = fitted.rows.training
    tables = refitted_tables(edits, training, _goal(original, edits, training))
    model = Tariff(replace(original, schema=edits.schema), tables).as_model
    rivals["unedited"] = _on_rows(result.tariff.as_model, fit)
    handover = Handover(_on_rows(model, fit), None, rivals=rivals)
    listed = edits.listed(is_additive=model.family.link.is_additive)
    if edits.base is not None:
        bases = np.array([result.tariff.base_effect, Tariff(model, tables).base_effect])
        before, after = bases if model.family.link.is_additive else np.exp(bases)
        listed.loc[len(listed)] = ["base", None, "held", before, after]
    identity = hashlib.sha256(json.dumps(tables.to_stored()).encode()).hexdigest()
    bare = replace(
        result,
        study=result.study | {"edits": identity},
        edits=listed,
        comparisons=result.comparisons[:0],
        notes=_notes(result, edits, partition),
        leaderboard=None,
        ensemble=None,
        sizes=None,
        fallback=None,
        cut_short_at=None,
    )
    clock = Clock(monotonic(), None, 1, writes_report=False)
    tested = assessed(bare, fit, handover, clock, result.tolerance)
    ratio = learning_actuals(fitted.partition)[0].actual_over_expected(
        _on_rows(model, fitted).learning
    )
    test = tested.test | {"default": result.test["default"]}
    return replace(tested, verdict=result.verdict, test=test, actual_over_expected=ratio)


def _in_own_codes(model: Model, training: Training, x: Floats) -> Floats:
    """Encoded rows for a model whose columns lack the levels that the edits added."""
    x = x.copy()
    for j in training.schema.categorical:
        levels = pd.Series(training.schema.columns[j].levels)
        x[:, j] = np.r_[model.schema.columns[j].codes(levels), -1][x[:, j].astype(int)]
    return x


def _on_rows(model: Model, fit: FinalFit) -> FinalModel:
    """A model with its link values on both sides of the final split."""
    rows, training = fit.rows, fit.rows.training
    learning = model.predict_link(_in_own_codes(model, training, training.x))
    test = model.predict_link(_in_own_codes(model, training, rows.x), rows.baseline)
    return FinalModel(
        model, learning if training.start is None else learning + training.start, test
    )


def _goal(original: Model, edits: Edits, training: Training) -> Floats:
    """The link values to fit: the study's model, or a finer one if that cannot tell new bands."""
    if own_tariff(original) and any(each.has_new_bands for each in edits.tables):
        means = TariffFit(training, TariffOptions()).goal.means.y
        return training.family.to_link(means) - training.response.offset
    link_value = original.predict_link(_in_own_codes(original, training, training.x))
    return link_value if training.start is None else link_value + training.start


def _notes(result: Result, edits: Edits, partition: Partition) -> list[str]:
    notes = []
    if edits.base is not None:
        notes.append("The base rate was edited, so it is held, and the total is not rebalanced.")
    if monotone := list(partition.roles.monotone):
        notes.append(f"The tables of {', '.join(monotone)} are monotone, and stay as edited.")
    if result.refitted:
        notes.append("The study was refitted, so both tariffs have learned from the test rows.")
    return notes

"""The generalised linear model."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.doe.factors import Factor, Integer, Real
from rsmtune.errors import InputError
from rsmtune.models.component import Component, Summand
from rsmtune.models.families import Family
from rsmtune.models.linear import design
from rsmtune.models.linear.design import Basis, Term
from rsmtune.models.linear.dispersion import robust_dispersion
from rsmtune.models.linear.expressions import nodes
from rsmtune.models.linear.fisher import Design, maximise
from rsmtune.models.linear.separation import fit_with_credibility
from rsmtune.models.linear.terms import formula_terms
from rsmtune.models.protocol import AutoEntry, Learner, Settings, Task, require_range
from rsmtune.models.tariff.fitting import fit_tariff
from rsmtune.models.tariff.options import MOST_BINS
from rsmtune.models.tariff.tables import Tables
from rsmtune.models.training import Training

#: What `auto` calls the automatic GLM.
AUTOMATIC_GLM = "gam"
#: The `revision` of the GLM, and of every fit that builds on one.
GLM_REVISION = 3
_CHUNK, _MOST_PENALTY_ROUNDS, _MOST_SHAPE_ROUNDS = 16_384, 10, 12
# At these values, the automatic GLM takes each factor's credibility as it is learned.
_USUAL_PENALTY, _USUAL_SMOOTHING, _BINS_A_KNOT = 25.0, 5.0, 8


@dataclass
class Linear(Component):
    """Fitted terms and their coefficients."""

    kind: ClassVar[str] = "glm"
    schema: Schema
    terms: list[Term]
    beta: Floats
    # Just after a fit, a matrix whose product with its own transpose is the inverse of the
    # penalised information. It is not stored.
    covariance_root: Floats | None = None
    notes: Sequence[str] = ()

    def coefficients(self, schema: Schema) -> pd.Series:  # noqa: ARG002
        """The coefficients by name. A column that repeats earlier ones has zero."""
        return pd.Series(self.beta, index=design.column_names(self.terms))

    def predict_link(self, x: Floats) -> Floats:
        link_value = np.full(len(x), self.beta[0])
        for start in range(0, len(x), _CHUNK):
            rows = slice(start, start + _CHUNK)
            for term, span in zip(self.terms, design.spans(self.terms), strict=True):
                link_value[rows] += design.term_effect(term, self.beta[span], x[rows], self.schema)
        return link_value

    def summands(self) -> list[Summand]:
        summands = []
        for term, span in zip(self.terms, design.spans(self.terms), strict=True):
            read = {node[1] for basis in term for node in nodes(basis.tree) if node[0] == "column"}
            effect = partial(design.term_effect, term, self.beta[span], schema=self.schema)
            summands.append(Summand(sorted(read), effect))
        return summands

    def columns_used(self) -> set[int]:
        return {column for summand in self.summands() for column in summand.columns}

    def unseen_values(self, x: Floats) -> dict[str, int]:
        bases = {b.names[0].rpartition("[")[0]: b for term in self.terms for b in term}
        return {name: basis.count_unseen(x, self.schema) for name, basis in bases.items()}

    def save(self, stem: Path) -> None:
        stored = {
            "schema": self.schema.to_stored(),
            "terms": [[basis.to_stored() for basis in term] for term in self.terms],
            "beta": self.beta.tolist(),
        }
        stem.with_suffix(".json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:  # noqa: ARG003
        stored = json.loads(stem.with_suffix(".json").read_text())
        terms = [[Basis.from_stored(basis) for basis in term] for term in stored["terms"]]
        return cls(Schema.from_stored(stored["schema"]), terms, np.array(stored["beta"]))


class GLMLearner(Learner):
    """A GLM by formula, by named recipe, or automatic: a tariff without interactions."""

    name = "glm"
    formula_setting = "formula"
    honours_ordered_levels = True
    has_seed_noise = False
    defaults: ClassVar[Mapping[str, Any]] = {
        "formula": "auto",
        "penalty": None,
        "smoothing": 5.0,
        "knots": 8,
    }

    def default_factors(self, rows: int, params: Settings) -> dict[str, Factor]:  # noqa: ARG002
        is_automatic = params.get("formula", "auto") == "auto"
        return {
            "penalty": Real(0.1, 3000, log=True, default=25 if is_automatic else 0.1),
            "smoothing": Real(0.05, 500, log=True, default=5),
            "knots": Integer(1, 40, log=True, default=8),
        }

    def revision(self, family: Family) -> int:  # noqa: ARG002
        return GLM_REVISION

    def auto_entries(self) -> list[AutoEntry]:
        return [
            AutoEntry(AUTOMATIC_GLM, slowness=0.5, is_quick=True, is_simple=True),
            AutoEntry(self.name, fixed={"knots": 1}, slowness=0.5, is_quick=True, is_simple=True),
        ]

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        super().check(settings, task)
        completed = self.complete(settings)
        if task.monotone and completed["formula"] != "auto":
            raise InputError("The glm model honours `monotone` only with the formula 'auto'.")
        require_range(completed, "knots", 1, 200, whole=True)
        require_range(completed, "smoothing", 0)
        if completed["penalty"] is not None:
            require_range(completed, "penalty", 0)

    def why_ignored(self, name: str, settings: Settings, task: Task) -> str | None:  # noqa: ARG002
        formula = settings["formula"]
        if name == "smoothing" and formula != "auto":
            return "it belongs to the automatic GLM"
        if name == "knots" and formula != "auto" and "spline(" not in formula:
            return "the formula has no spline"
        return None

    def cost(self, settings: Settings, length: float | None) -> float:  # noqa: ARG002
        return float(settings["knots"])

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,  # noqa: ARG002
        *,
        final: bool,  # noqa: ARG002
    ) -> list[Component]:
        return [fit_glm(training, **settings)] * len(lengths)


def fit_glm(
    training: Training,
    formula: str = "auto",
    penalty: float | None = None,
    smoothing: float = 5.0,
    knots: int = 8,
) -> Linear | Tables:
    """Fit a GLM. Without a penalty, a formula gives the maximum-likelihood fit, as R's `glm`."""
    if formula != "auto":
        return _fit_formula(training, formula, penalty or 0.0, int(knots))
    return fit_tariff(
        training,
        max_interactions=0,
        shrinkage=1.0 if penalty is None else penalty / _USUAL_PENALTY,
        smoothing=smoothing / _USUAL_SMOOTHING,
        bins=min(_BINS_A_KNOT * int(knots), MOST_BINS),
    )


def _fit_formula(training: Training, formula: str, penalty: float, knots: int) -> Linear:
    x, schema, family, response = training.x, training.schema, training.family, training.response
    terms = _terms(training, formula, knots)
    matrix = Design(
        [design.design_matrix(terms, x[i : i + _CHUNK], schema) for i in range(0, len(x), _CHUNK)]
    )
    precision, start = _scaled_penalty(matrix, training, _prior_precision(training, terms, penalty))
    fit = maximise(matrix, family, response, precision, start)
    if penalty or not fit.runaway.any():
        information = response.weight * family.information(fit.eta)
        return Linear(schema, terms, fit.beta, fit.solver.root(information, precision))
    claim_weight = robust_dispersion(
        family, response, response.offset + family.balance(response), 1
    )
    beta, root = fit_with_credibility(matrix, family, response, fit.runaway, claim_weight)
    beta[0] += family.balance(response, matrix.times(beta))
    note = (
        f"The GLM's likelihood has no maximum for {fit.runaway.sum():,} rows, as in a level "
        "without claims. Each such level is priced as if it also had one claim at the book's rate."
    )
    return Linear(schema, terms, beta, root, [note])


def fit_family(training: Training, **settings: Any) -> Family:
    """The family with its own parameter, if it has one, estimated in turn with a GLM."""
    family = training.family
    # The automatic GLM's cells change from round to round, so more rounds would settle nothing.
    rounds = 2 if settings.get("formula", "auto") == "auto" else _MOST_SHAPE_ROUNDS
    for _ in range(rounds if family.has_shape else 0):
        glm = fit_glm(replace(training, family=family), **settings)
        before, family = (
            family,
            family.with_shape_of(training.response, glm.predict_link(training.x)),
        )
        if family == before:
            break
    return family


def _terms(training: Training, formula: str, knots: int) -> list[Term]:
    return formula_terms(formula, training.x, training.schema, int(knots), training.volume)


def check_formulas(glms: Sequence[Mapping[str, Any]], rows: Callable[[], Training]) -> None:
    """Refuse settings whose formula is unreadable, too large, or not finite in some of the rows."""
    completed = [{**GLMLearner.defaults, **each} for each in glms]
    formulas = {(each["formula"], each["knots"]) for each in completed if each["formula"] != "auto"}
    if formulas:
        training = rows()
        for formula, knots in sorted(formulas):
            for basis in chain.from_iterable(_terms(training, formula, knots)):
                basis.values(training.x, training.schema)


def _prior_precision(training: Training, terms: list[Term], penalty: float) -> Floats:
    """The penalty's matrix at a dispersion of one."""
    diagonal = [0.0]
    for term in terms:
        # Numbers are penalised per standard deviation, whatever their unit.
        variances = (_variances(basis, training) for basis in term)
        diagonal += (
            list(penalty * reduce(_products, variances)) if penalty else [0.0] * design.width(term)
        )
    return np.diag(diagonal)


def _products(first: Floats, second: Floats) -> Floats:
    return np.outer(first, second).ravel()


def _variances(basis: Basis, training: Training) -> Floats:
    """The variance of each column that holds numbers, and 1 for a level or a linear spline."""
    if basis.kind in ("levels", "spline"):
        return np.ones(len(basis.names))
    return basis.entries(training.x, training.schema)[1].var(axis=0)


def _scaled_penalty(matrix: Design, training: Training, precision: Floats) -> tuple[Floats, Floats]:
    """The penalty's matrix as the data scale it, and rough coefficients under it.

    Under a log link it is multiplied by the dispersion about the fit, which frees it of the
    currency. About the null model the dispersion would hold the signal too.
    """
    family, response = training.family, training.response
    beta = np.zeros(len(precision))
    beta[0] = family.balance(response)
    if not (precision.any() and family.link.is_multiplicative):
        return precision, beta
    scale = null_dispersion = (
        robust_dispersion(family, response, response.offset + beta[0], 1) or 1.0
    )
    for _ in range(_MOST_PENALTY_ROUNDS):
        rough = maximise(matrix, family, response, scale * precision, beta, 1e-3)
        beta, before = rough.beta, scale
        freedom = len(beta) - np.sum((scale * precision @ rough.root) * rough.root)
        scale = max(robust_dispersion(family, response, rough.eta, freedom), 1e-4 * null_dispersion)
        if abs(scale / before - 1) < 0.1:
            break
    return scale * precision, beta

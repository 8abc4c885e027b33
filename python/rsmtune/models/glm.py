"""The generalised linear model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import linalg

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.errors import InputError
from rsmtune.models import design
from rsmtune.models.design import Basis, Term
from rsmtune.models.families import Family, Response
from rsmtune.models.fisher import maximise
from rsmtune.models.protocol import Learner, Scorer, Settings, Task, Training, require_range

_CHUNK = 16_384
# The automatic recipe's prior precision of a level's effect: a standard deviation of 0.2.
_AUTOMATIC_PENALTY = 25.0


@dataclass
class Linear(Scorer):
    """Fitted terms and their coefficients."""

    kind: ClassVar[str] = "glm"
    schema: Schema
    terms: list[Term]
    beta: Floats
    # The inverse of the penalised information, just after a fit. It is not stored.
    covariance: Floats | None = None

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients by name. A column that repeats earlier ones has zero."""
        return pd.Series(self.beta, index=design.column_names(self.terms))

    def score(self, x: Floats) -> Floats:
        score = np.full(len(x), self.beta[0])
        for start in range(0, len(x), _CHUNK):
            rows = slice(start, start + _CHUNK)
            for term, span in zip(self.terms, design.spans(self.terms), strict=True):
                score[rows] += design.term_effect(term, self.beta[span], x[rows], self.schema)
        return score

    def save(self, stem: Path) -> None:
        stored = {
            "schema": asdict(self.schema),
            "terms": [[asdict(basis) for basis in term] for term in self.terms],
            "beta": self.beta.tolist(),
        }
        stem.with_suffix(".json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, stem: Path, trusted: Sequence[str]) -> Self:  # noqa: ARG003
        stored = json.loads(stem.with_suffix(".json").read_text())
        terms = [[Basis(**basis) for basis in term] for term in stored["terms"]]
        return cls(Schema.from_json(stored["schema"]), terms, np.array(stored["beta"]))


class GLMLearner(Learner):
    """A GLM by formula, by named recipe, or by the automatic recipe (``formula="auto"``)."""

    name = "glm"
    defaults: ClassVar[Mapping[str, Any]] = {
        "formula": "auto",
        "penalty": None,
        "smoothing": 5.0,
        "knots": 8,
    }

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
            return "it belongs to the automatic recipe"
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
    ) -> list[Scorer]:
        return [fit_glm(training, **settings)] * len(lengths)


def fit_glm(
    training: Training,
    formula: str = "auto",
    penalty: float | None = None,
    smoothing: float = 5.0,
    knots: int = 8,
) -> Linear:
    """Fit a GLM. Without a penalty, a formula gives the maximum-likelihood fit, as R's `glm`."""
    x, schema, automatic = training.x, training.schema, formula == "auto"
    if automatic:
        terms = design.automatic_terms(x, schema, int(knots))
    else:
        terms = design.formula_terms(formula, x, schema, int(knots))
    if penalty is None:
        penalty = _AUTOMATIC_PENALTY if automatic else 0.0
    blocks = [np.zeros((1, 1))]
    for term in terms:
        size = design.width(term)
        if automatic and term[0].kind == "spline":
            # A random walk from knot to knot; the slight ridge settles its level.
            steps = np.diff(np.eye(size), axis=0)
            blocks.append(smoothing * (size - 1) * steps.T @ steps + 1e-3 * np.eye(size))
        else:
            # Numbers are penalised per standard deviation, whatever their unit.
            numbers = [b.values(x, schema).var() for b in term if b.kind == "linear" and penalty]
            blocks.append(penalty * np.prod(numbers) * np.eye(size))
    precision = linalg.block_diag(*blocks) * _dispersion(training.family, training.response)
    ordered = [
        (span, training.signs[term[0].tree[1][1]])
        for term, span in zip(terms, design.spans(terms), strict=True)
        if automatic and term[0].kind == "spline"
    ]
    matrix = [
        design.design_matrix(terms, x[start : start + _CHUNK], schema)
        for start in range(0, len(x), _CHUNK)
    ]
    fit = maximise(matrix, training.family, training.response, precision, ordered)
    return Linear(schema, terms, *fit)


def _dispersion(family: Family, response: Response) -> float:
    """Pearson's dispersion about the null model, which makes a penalty free of the currency."""
    if family.link != "log":
        return 1.0
    mean = family.mean(response.offset + family.balance(response))
    pearson = response.weight * (response.y - mean) ** 2 / mean**family.power
    return max(float(pearson.mean()), 1e-12)

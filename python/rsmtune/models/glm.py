"""The generalised linear model, by penalised Fisher scoring."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from rsmtune.data.columns import Floats
from rsmtune.data.schema import Schema
from rsmtune.errors import DivergedError
from rsmtune.models import design
from rsmtune.models.design import Basis, Term
from rsmtune.models.families import Family, Response
from rsmtune.models.protocol import Learner, Scorer, Settings, Task, Training, require_range

_CHUNK = 16_384
_MAX_STEPS = 50
# The automatic recipe's prior precision of a level's effect: a standard deviation of 0.2.
_AUTOMATIC_PENALTY = 25.0


@dataclass
class Linear(Scorer):
    """Fitted terms and their coefficients."""

    kind: ClassVar[str] = "glm"
    schema: Schema
    terms: list[Term]
    beta: Floats

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients by name. A column that repeats earlier ones has zero."""
        return pd.Series(self.beta, index=design.column_names(self.terms))

    def score(self, x: Floats) -> Floats:
        parts = np.array_split(x, len(x) // _CHUNK + 1)
        return np.concatenate(
            [design.design_matrix(self.terms, part, self.schema) @ self.beta for part in parts]
        )

    def save(self, stem: Path) -> None:
        stored = {**asdict(self), "beta": self.beta.tolist()}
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
    matrix = design.design_matrix(terms, x, schema)
    blocks = [np.zeros((1, 1))]
    for term in terms:
        size = design.width(term)
        if automatic and term[0].kind == "spline":
            # A random walk from knot to knot; the slight ridge settles its level.
            steps = np.diff(np.eye(size), axis=0)
            blocks.append(smoothing * (size - 1) * steps.T @ steps + 1e-3 * np.eye(size))
        else:
            # Numbers are penalised per standard deviation, whatever their unit.
            numbers = [b.entries(x, schema)[1].var() for b in term if b.kind == "linear"]
            blocks.append(penalty * np.prod(numbers) * np.eye(size))
    precision = linalg.block_diag(*blocks) * _dispersion(training.family, training.response)
    return Linear(schema, terms, _maximise(matrix, training.family, training.response, precision))


def _dispersion(family: Family, response: Response) -> float:
    """Pearson's dispersion about the null model, which makes a penalty free of the currency."""
    if family.link != "log":
        return 1.0
    mean = family.mean(response.offset + family.balance(response))
    pearson = response.weight * (response.y - mean) ** 2 / mean**family.power
    return max(float(pearson.mean()), 1e-12)


def _gram(matrix: sparse.csr_array, weight: Floats) -> Floats:
    """``X' W X``; dense blocks of rows are fastest unless there are many levels."""
    total = np.zeros((matrix.shape[1],) * 2)
    for start in range(0, len(weight), _CHUNK):
        rows = slice(start, start + _CHUNK)
        if matrix.shape[1] > 300:
            total += (matrix[rows].T @ (matrix[rows] * weight[rows, None])).toarray()
        else:
            block = matrix[rows].toarray()
            block *= np.sqrt(weight[rows, None])
            total += block.T @ block
    return total


def _independent_columns(gram: Floats) -> list[int]:
    """The columns that are no combination of earlier ones, by a Cholesky sweep."""
    factor, kept = np.zeros_like(gram), []
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > 1e-11 * gram[j, j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
            kept.append(j)
    return kept


def _maximise(
    matrix: sparse.csr_array, family: Family, response: Response, precision: Floats
) -> Floats:
    def objective(beta: Floats) -> float:
        deviance = family.deviance(response, matrix @ beta) * response.weight.sum()
        return float(deviance + beta @ precision @ beta)

    beta = np.zeros(matrix.shape[1])
    beta[0] = family.balance(response)
    current = null = objective(beta)
    kept: list[int] = []
    for _ in range(_MAX_STEPS):
        eta = response.offset + matrix @ beta
        gradient = matrix.T @ (response.weight * family.slope(response.y, eta)) + precision @ beta
        curvature = _gram(matrix, response.weight * family.information(eta)) + precision
        if not np.isfinite(curvature).all():
            raise DivergedError("The GLM's information matrix is not finite.")
        kept = kept or _independent_columns(curvature)
        scale = np.sqrt(np.diag(curvature)[kept])
        scaled = curvature[np.ix_(kept, kept)] / np.outer(scale, scale) + 1e-14 * np.eye(len(kept))
        step = np.zeros_like(beta)
        step[kept] = np.linalg.solve(scaled, gradient[kept] / scale) / scale
        for halving in range(30):
            candidate = beta - step / 2**halving
            if (value := objective(candidate)) <= current:
                break
        else:
            break
        beta, gain, current = candidate, current - value, value
        if gain <= 1e-12 * null:
            break
    return beta

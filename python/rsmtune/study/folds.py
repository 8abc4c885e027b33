"""A fold, prepared once, and the jobs that workers run on it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.data.roles import Portfolio
from rsmtune.models.catalogue import with_base
from rsmtune.models.families import Family, Response
from rsmtune.models.fitted import Model
from rsmtune.models.glm import fit_glm
from rsmtune.models.protocol import Learner, Scorer, Settings, Training


@dataclass(frozen=True)
class Fold:
    """Training rows with the base that models build on, and the rows that score them."""

    training: Training
    base: Scorer | None
    x: Floats
    response: Response
    exposure: Floats | None
    offset: Floats | float
    target: Floats
    tariff: Floats | None  # on the scoring rows, where it is the base
    notes: list[str]

    @classmethod
    def prepare(
        cls,
        parts: tuple[Portfolio, Portfolio],
        family: Family,
        monotone: Mapping[str, int],
        base: str | None,
        glm: str,
    ) -> Self:
        """Encode both sides. `base` is ``"glm"``, ``"baseline"`` or None."""
        rows, scoring = parts
        training = Training.prepare(rows, family, monotone)
        linear = fit_glm(training, glm) if base == "glm" else None
        if base:
            training = with_base(training, rows, linear)
        x, notes = training.schema.encode(scoring.features)
        offset = 0.0 if scoring.offset is None else scoring.offset
        tariff = scoring.baseline if base == "baseline" else None
        response = family.response(scoring)
        return cls(
            training, linear, x, response, scoring.exposure, offset, scoring.target, tariff, notes
        )

    def expected(self, score: Floats) -> Floats:
        """The scoring rows' expected targets."""
        return self.training.family.expected(score + self.offset, self.exposure)


@dataclass(frozen=True)
class Scored:
    """One setting on one fold."""

    loss: float
    seconds: float
    length: int | None
    predicted: Floats | None


def training_seed(seed: int, fold: int, replicate: int) -> int:
    """The seed of a fit. It ignores the setting, so that settings can share a fit."""
    return int(np.random.SeedSequence([seed, fold, replicate]).generate_state(1)[0] >> 1)


def score_settings(
    context: tuple[Learner, Sequence[Fold]],
    *,
    fold: int,
    settings: Sequence[Settings],
    seed: int,
    keep_predictions: bool,
) -> list[Scored]:
    """Fit several settings on a fold, sharing what they can, and score each."""
    learner, rows, began = context[0], context[1][fold], time.perf_counter()
    results: list[Any] = []
    for scorer in learner.fit_many(rows.training, settings, seed):
        model = Model.balanced(rows.training, [scorer], rows.base, quick=True)
        score = model.score(rows.x, rows.tariff)
        loss = model.family.deviance(rows.response, score)
        results.append((loss, scorer.length, rows.expected(score) if keep_predictions else None))
    seconds = (time.perf_counter() - began) / len(settings)
    return [Scored(loss, seconds, length, predicted) for loss, length, predicted in results]


def fit_member(context: tuple[Learner, Fold], *, settings: Settings, seed: int) -> Scorer:
    """One member of a final model."""
    learner, rows = context
    return learner.fit_many(rows.training, [settings], seed, final=True)[0]

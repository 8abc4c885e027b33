"""A fold, prepared once, and the jobs that workers run on it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rsmtune.data.columns import Floats
from rsmtune.data.portfolio import Portfolio
from rsmtune.errors import DivergedError
from rsmtune.models.catalogue import with_base
from rsmtune.models.families import Family
from rsmtune.models.fitted import Model, refuse_worse_than_start
from rsmtune.models.glm import fit_glm
from rsmtune.models.metrics import Book, refuse_diverged
from rsmtune.models.protocol import Learner, Scorer, Settings, Training
from rsmtune.study.workers import Failure


@dataclass(frozen=True)
class Fold:
    """Training rows with the base that models build on, and the rows that score them."""

    training: Training
    base: Scorer | None
    x: Floats
    book: Book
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
        tariff = scoring.baseline if base == "baseline" else None
        return cls(training, linear, x, Book.of(family, scoring), tariff, notes)

    def refuse_diverged(self, score: Floats, rows: str) -> None:
        """Refuse scores of the scoring rows that are far worse than one flat rate."""
        training, family = self.training, self.training.family
        flat = family.balance(training.response)
        # A few scoring rows may lie close to the flat rate by chance, so its loss on the training
        # rows counts too.
        flat_loss = max(
            self.book.deviance(np.full(len(score), flat)),
            family.deviance(training.response, np.full(len(training.x), flat)),
        )
        refuse_diverged(self.book.deviance(score), flat_loss, rows)


@dataclass(frozen=True)
class Scored:
    """One setting on one fold."""

    loss: float
    seconds: float
    length: int | None
    score: Floats | None


@dataclass(frozen=True)
class Member:
    """Parts of a final model, with their summed scores on a fold's training and scoring rows."""

    scorers: list[Scorer]
    learning: Floats
    test: Floats

    @classmethod
    def of(cls, scorer: Scorer, rows: Fold) -> Self:
        """Score both sides of a fold."""
        training = rows.training
        learning = scorer.score(training.x)
        whole = learning if training.start is None else learning + training.start
        if not np.isfinite(whole).all():
            raise DivergedError("Predictions are not finite.")
        refuse_worse_than_start(training, whole + training.family.balance(training.response, whole))
        return cls(
            [scorer], learning, Model(training.family, training.schema, (scorer,)).score(rows.x)
        )


def training_seed(seed: int, fold: int, replicate: int) -> int:
    """The seed of a fit. It ignores the setting, so that settings can share a fit."""
    return int(np.random.SeedSequence([seed, fold, replicate]).generate_state(1)[0] >> 1)


def score_settings(
    folds: Sequence[Fold],
    *,
    learner: Learner,
    fold: int,
    settings: Sequence[Settings],
    seed: int,
    keep_scores: bool,
) -> list[Scored | Failure]:
    """Fit several settings on a fold, sharing what they can, and score each."""
    rows, began = folds[fold], time.perf_counter()
    scorers = learner.fit_many(rows.training, settings, seed)
    fitting = (time.perf_counter() - began) / len(settings)

    def scored(scorer: Scorer) -> Scored | Failure:
        began = time.perf_counter()
        try:
            model = Model.balanced(rows.training, [scorer], rows.base, quick=True)
            score = model.score(rows.x, rows.tariff)
            rows.refuse_diverged(score, "validation")
        except DivergedError as error:
            return Failure.of(error)
        seconds = fitting + time.perf_counter() - began
        return Scored(
            rows.book.deviance(score), seconds, scorer.length, score if keep_scores else None
        )

    return [scored(scorer) for scorer in scorers]


def fit_member(folds: Sequence[Fold], *, learner: Learner, settings: Settings, seed: int) -> Member:
    """One member of a final model."""
    (rows,) = folds
    return Member.of(learner.fit_many(rows.training, [settings], seed, final=True)[0], rows)

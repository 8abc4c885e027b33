"""A fitted model: scorers, with all that is needed to price a table and to store them."""

import importlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, Ints, as_table, refuse_rows
from rsmtune.data.roles import read_complete, read_volume
from rsmtune.data.schema import UNSEEN, Schema
from rsmtune.errors import DivergedError, InputError
from rsmtune.models.families import Family
from rsmtune.models.protocol import Scorer, Training

FORMAT = 1
_BALANCE_SAMPLE = 50_000
_SCORERS = {
    "glm": ("glm", "Linear"),
    "cann": ("cann.network", "Network"),
    "catboost": ("catboost", "CatBoostTrees"),
    "lightgbm": ("lightgbm", "LightGBMTrees"),
    "sklearn": ("sklearn", "Wrapped"),
}


@dataclass(frozen=True)
class Model:
    """``link(rate) = offset + base + mean of the members + shift``.

    The base is a GLM, the tariff in the column `baseline`, or nothing. The shift makes the
    predicted total equal the actual one on the training rows.
    """

    family: Family
    schema: Schema
    members: tuple[Scorer, ...]
    base: Scorer | None = None
    shift: float = 0.0
    exposure: str | None = None
    offset: str | None = None
    baseline: str | None = None

    @classmethod
    def balanced(
        cls,
        training: Training,
        members: Sequence[Scorer],
        base: Scorer | None = None,
        *,
        quick: bool = False,
    ) -> Self:
        """Join fitted scorers into a model whose training total is right.

        Scoring all training rows can take as long as the fit. A `quick` balance matches the
        null model's total on a sample instead, which is right to a few parts in a thousand.
        """
        family, response = training.family, training.response
        model = cls(family, training.schema, tuple(members), base)
        # Squared-error boosting starts at the mean and keeps totals all but exact. Left
        # unshifted, it equals the library's own model to the last digit.
        if family.name == "gaussian" and members[0].kind in ("catboost", "lightgbm"):
            return model
        rows: slice | Ints = slice(None)
        if quick and len(training.x) > 2 * _BALANCE_SAMPLE:
            rows = np.random.default_rng(0).choice(len(training.x), _BALANCE_SAMPLE, replace=False)
            null = family.mean(response.offset + family.balance(response))
            response = replace(response, y=null).take(rows)
        score = np.mean([member.score(training.x[rows]) for member in members], axis=0)
        if training.start is not None:
            score += training.start[rows]
        if not np.isfinite(score).all():
            raise DivergedError("Predictions are not finite.")
        return replace(model, shift=family.balance(response, score))

    def _score_known(self, x: Floats) -> Floats:
        score: Floats = np.mean([member.score(x) for member in self.members], axis=0) + self.shift
        return score if self.base is None else score + self.base.score(x)

    def score(self, x: Floats, tariff: Floats | None = None) -> Floats:
        """Link-scale scores of encoded rows. An unseen level gets the levels' mean effect."""
        unseen = {j: x[:, j] == UNSEEN for j in self.schema.categorical}
        new = np.any([np.zeros(len(x), dtype=bool), *unseen.values()], axis=0)
        score = np.zeros(len(x))
        if not new.all():
            score[~new] = self._score_known(x[~new] if new.any() else x)
        if new.any():
            columns = [j for j, rows in unseen.items() if rows.any()]
            draws = np.column_stack([self.schema.columns[j].typical_codes(j) for j in columns])
            for codes, count in zip(*np.unique(draws, axis=0, return_counts=True), strict=True):
                filled = x[new]
                for j, code in zip(columns, codes, strict=True):
                    filled[unseen[j][new], j] = code
                score[new] += self._score_known(filled) * count / len(draws)
        return score if tariff is None else score + self.family.to_link(tariff)

    def linear_predictor(self, table: pd.DataFrame) -> Floats:
        """Each row's rate for one unit of exposure, on the link scale."""
        table = as_table(table)
        x, notes = self.schema.encode(table)
        for note in notes:
            warnings.warn(note, stacklevel=4)
        tariff = read_complete(table, self.baseline)
        if tariff is not None:
            check_tariff(self.family, pd.Series(tariff, name=self.baseline))
        offset = read_complete(table, self.offset)
        return self.score(x, tariff) + (0.0 if offset is None else offset)

    def predict(self, table: pd.DataFrame, *, rate: bool = False) -> Floats:
        """The expected target for each row's exposure or, with `rate`, for one unit of it."""
        exposure = None if rate else read_volume(as_table(table), self.exposure)
        return self.family.expected(self.linear_predictor(table), exposure)

    def save(self, folder: Path) -> None:
        """Write the model as JSON and its libraries' own formats."""
        folder.mkdir(parents=True, exist_ok=True)
        for i, member in enumerate(self.members):
            member.save(folder / f"member-{i}")
        if self.base is not None:
            self.base.save(folder / "base")
        stored = {
            "format": FORMAT,
            "family": asdict(self.family),
            "schema": asdict(self.schema),
            "members": [member.kind for member in self.members],
            "base": self.base.kind if self.base else None,
            **{name: getattr(self, name) for name in ("shift", "exposure", "offset", "baseline")},
        }
        (folder / "model.json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, folder: Path, trusted: Sequence[str] = ()) -> Self:
        """Read a model that `save` wrote."""

        def scorer(kind: str, stem: str) -> Scorer:
            module, name = _SCORERS[kind]
            reader: type[Scorer] = getattr(
                importlib.import_module(f"rsmtune.models.{module}"), name
            )
            return reader.load(folder / stem, trusted)

        stored = json.loads((folder / "model.json").read_text())
        if stored.pop("format") != FORMAT:
            raise InputError(f"The model in {folder} is of a newer format; upgrade rsmtune.")
        return cls(
            Family(**stored.pop("family")),
            Schema.from_json(stored.pop("schema")),
            tuple(scorer(kind, f"member-{i}") for i, kind in enumerate(stored.pop("members"))),
            scorer(kind, "base") if (kind := stored.pop("base")) else None,
            **stored,
        )


def check_tariff(family: Family, rates: pd.Series) -> None:
    """Refuse tariff rates that the family's link cannot take."""
    if family.link != "identity":
        refuse_rows((rates <= 0).to_numpy(), rates, "is the tariff and must be positive")
    if family.name == "binomial":
        refuse_rows((rates >= 1).to_numpy(), rates, "is the tariff and must be below 1")

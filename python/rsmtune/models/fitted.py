"""A fitted model: scorers, with all that is needed to price a table and to store them."""

import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, Ints, as_table, refuse_rows
from rsmtune.data.exposure import refuse_longer_than_fitted
from rsmtune.data.portfolio import read_complete, read_volume
from rsmtune.data.schema import UNSEEN, Schema
from rsmtune.errors import DivergedError, InputError, reading
from rsmtune.models.families import Family
from rsmtune.models.metrics import refuse_diverged
from rsmtune.models.protocol import Scorer, Training, load_scorer

# Format 2 added `longest_exposure`, the checksums of the files, and the shares of a GLM's levels.
FORMAT = 2
_BALANCE_SAMPLE = 50_000


@dataclass(frozen=True)
class Model:
    """``link(rate) = offset + base + mean of the members + shift``.

    The base is a GLM, the tariff in the column `baseline`, or nothing. The shift makes the
    predicted total equal the actual one on the training rows. Prices, unlike scores, hold each
    control at its value in `held`, and carry the `loading` for capped claims.
    """

    family: Family
    schema: Schema
    members: tuple[Scorer, ...]
    base: Scorer | None = None
    shift: float = 0.0
    exposure: str | None = None
    offset: str | None = None
    baseline: str | None = None
    baseline_is_amount: bool = False
    loading: float = 1.0
    held: dict[str, float | str] = field(default_factory=dict)
    longest_exposure: float | None = None  # in training, but for the longest hundredth

    @classmethod
    def balanced(
        cls,
        training: Training,
        members: Sequence[Scorer],
        base: Scorer | None = None,
        *,
        quick: bool = False,
        known: Floats | None = None,
    ) -> Self:
        """Join fitted scorers into a model whose training total is right.

        Scoring all training rows can take as long as the fit. A `quick` balance matches the
        null model's total on a sample instead, which is right to a few parts in a thousand.
        `known` is the members' mean score on the training rows, where the caller has it.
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
        score = _mean_score(members, training.x[rows]) if known is None else known
        if training.start is not None:
            score = score + training.start[rows]
        if not np.isfinite(score).all():
            raise DivergedError("Predictions are not finite.")
        shift = family.balance(response, score)
        if not quick:
            refuse_worse_than_start(training, score + shift)
        return replace(model, shift=shift)

    def _score_known(self, x: Floats) -> Floats:
        score = _mean_score(self.members, x) + self.shift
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

    def encode(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        """Rows to price, and what their tariff and offset columns add on the link scale.

        Values that training did not cover are counted in warnings.
        """
        table = as_table(table).assign(**self.held)
        x, notes = self.schema.encode(table)
        for scorer in filter(None, (*self.members, self.base)):
            notes += [
                f"{count:,} rows have a value not met in training in {term} "
                "and get its neutral value."
                for term, count in scorer.unseen_values(x).items()
                if count
            ]
        outside = [f"{n:,} in {name!r}" for name, n in self.schema.outside(x).items() if n]
        if outside:
            notes.append(f"Values outside the training range: {', '.join(outside)}.")
        for note in notes:
            warnings.warn(note, stacklevel=2)
        given = np.zeros(len(x))
        if (tariff := read_complete(table, self.baseline)) is not None:
            exposure = read_volume(table, self.exposure) if self.baseline_is_amount else None
            self.check_exposure_unit(exposure)
            rates = pd.Series(tariff, name=self.baseline)
            given += self.family.to_link(annual_tariff(self.family, rates, exposure))
        if (offset := read_complete(table, self.offset)) is not None:
            given += offset
        return x, given

    def exposures(self, table: pd.DataFrame, *, rate: bool) -> Floats | None:
        """The exposures to price; None stands for one unit each."""
        table = as_table(table)
        if rate or self.exposure is None:
            return None
        if self.exposure.casefold() not in map(str.casefold, table.columns):
            unit = "for one claim" if self.family.exposure_is_claim_count else "annual rates"
            message = f"The table has no column {self.exposure!r}, so predictions are {unit}."
            warnings.warn(message, stacklevel=2)
            return None
        exposure = read_volume(table, self.exposure)
        self.check_exposure_unit(exposure)
        if exposure is not None and self.family.exposure_is_claim_count and not exposure.all():
            message = f"{np.sum(exposure == 0):,} rows have no claim, and get the cost of one."
            warnings.warn(message, stacklevel=2)
            return np.where(exposure == 0, 1.0, exposure)
        return exposure

    def check_exposure_unit(self, exposure: Floats | None) -> None:
        """Refuse exposures that seem to be in another unit than those of training."""
        if (
            exposure is not None
            and self.longest_exposure
            and not self.family.exposure_is_claim_count
        ):
            refuse_longer_than_fitted(exposure, str(self.exposure), self.longest_exposure)

    def linear_predictor(self, table: pd.DataFrame) -> Floats:
        """Each row's price for one unit of exposure, on the link scale."""
        x, given = self.encode(table)
        return self.score(x) + given + np.log(self.loading)

    def predict(self, table: pd.DataFrame, *, rate: bool = False) -> Floats:
        """The expected target for each row's exposure or, with `rate`, for one unit of it."""
        exposure = self.exposures(table, rate=rate)
        return self.family.expected(self.linear_predictor(table), exposure)

    def save(self, folder: Path) -> None:
        """Write the model as JSON and its libraries' own formats."""
        folder.mkdir(parents=True, exist_ok=True)
        for i, member in enumerate(self.members):
            member.save(folder / f"member-{i}")
        if self.base is not None:
            self.base.save(folder / "base")
        stored: dict[str, Any] = {item.name: getattr(self, item.name) for item in fields(self)}
        stored |= {
            "format": FORMAT,
            "family": asdict(self.family),
            "schema": asdict(self.schema),
            "members": [member.kind for member in self.members],
            "base": self.base.kind if self.base else None,
            "checksums": {path.name: _checksum(path) for path in sorted(folder.iterdir())},
        }
        (folder / "model.json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, folder: Path, trusted: Sequence[str] = ()) -> Self:
        """Read a model that `save` wrote, or say which of its files is damaged."""
        with reading(folder / "model.json"):
            stored = json.loads((folder / "model.json").read_text())
            if stored.pop("format") > FORMAT:
                raise InputError(f"The model in {folder} is of a newer format; upgrade rsmtune.")
            for name, checksum in stored.pop("checksums", {}).items():
                with reading(folder / name):
                    if _checksum(folder / name) != checksum:
                        raise ValueError("its contents have changed since it was written")
            kinds, base = enumerate(stored.pop("members")), stored.pop("base")
            return cls(
                Family(**stored.pop("family")),
                Schema.from_json(stored.pop("schema")),
                tuple(load_scorer(kind, folder / f"member-{i}", trusted) for i, kind in kinds),
                load_scorer(base, folder / "base", trusted) if base else None,
                **stored,
            )


def _checksum(path: Path) -> str:
    # Version control may change the line ends of a text file.
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def refuse_worse_than_start(training: Training, score: Floats) -> None:
    """Refuse scores of the training rows that are far worse than a flat rate, and than the base."""
    family, response = training.family, training.response
    starts = [np.zeros(len(score))] + ([] if training.start is None else [training.start])
    start_loss = max(family.deviance(response, s + family.balance(response, s)) for s in starts)
    refuse_diverged(family.deviance(response, score), start_loss, "training")


def _mean_score(members: Sequence[Scorer], x: Floats) -> Floats:
    return sum((member.score(x) for member in members), np.zeros(len(x))) / len(members)


def annual_tariff(family: Family, tariff: pd.Series, exposure: Floats | None = None) -> Floats:
    """A tariff as annual rates that the link can take. With `exposure`, it is in amounts."""
    rates = tariff.to_numpy(float)
    if exposure is not None:
        with np.errstate(all="ignore"):
            rates = family.over(rates, 1 / exposure)
        refuse_rows(~np.isfinite(rates), tariff, "is an amount that gives no annual rate")
    if family.link != "identity":
        refuse_rows(rates <= 0, tariff, "is the tariff and must be positive")
    if family.name == "binomial":
        refuse_rows(rates >= 1, tariff, "is the tariff and must be below 1")
    return rates

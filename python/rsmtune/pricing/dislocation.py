"""Who would pay how much more or less."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rsmtune.data.columns import Floats, as_table, refuse_rows
from rsmtune.data.portfolio import read_complete
from rsmtune.errors import InputError
from rsmtune.models.fitted import Model
from rsmtune.pricing.segments import Segments, priced_segments

_CHANGES = [-0.25, -0.1, -0.02, 0.02, 0.1, 0.25]
_SEGMENTS_SHOWN = 5
_BASES = {
    "equal totals": "At equal totals, which shows only who pays more and who less",
    "as charged": "Against the premiums as charged, which includes any difference in level",
}


@dataclass(frozen=True, repr=False)
class Dislocation:
    """New prices against the premiums of a renewal book.

    Each table has both a `basis`: ``equal totals``, where the new prices are first scaled to the
    premiums' total, and ``as charged``, where they are not.

    Attributes
    ----------
    level
        The new prices' total over the premiums' total.
    changes
        By size of change, the `share` of the exposure and its mean `change`.
    segments
        For each band of each feature, the mean `change`, and the shares whose price moves by more
        than 10%, `up_10` and `down_10`.
    """

    level: float
    changes: pd.DataFrame
    segments: pd.DataFrame

    def __repr__(self) -> str:
        lines = [f"The new prices come to {self.level:.1%} of the premiums charged."]
        for basis, meaning in _BASES.items():
            lines.append(f"{meaning}:")
            sizes = self.changes[self.changes["basis"] == basis]
            lines += [
                f"  {row.band:<14} {row.share:6.1%} of the exposure" for row in sizes.itertuples()
            ]
        moved = self.segments.query("basis == 'equal totals' and share >= 0.01")
        moved = moved.sort_values("change", key=abs, ascending=False).head(_SEGMENTS_SHOWN)
        lines += ["The segments that move most, at equal totals:"] * bool(len(moved))
        lines += [f"  {row.column} {row.band}: {row.change:+.1%}" for row in moved.itertuples()]
        return "\n".join(lines)


def dislocation(
    model: Model, table: pd.DataFrame, premium: str, *, is_amount: bool, rates: Floats | None = None
) -> Dislocation:
    """Compare annual prices with a column of annual premiums, or of amounts for the exposure.

    `rates` are those prices, where they are not the model's own.
    """
    if not model.family.link.is_multiplicative:
        raise InputError("Dislocation compares amounts, which this model's family does not give.")
    table = as_table(table)
    charged = read_complete(table, premium)
    assert charged is not None
    refuse_rows(
        charged <= 0, pd.Series(charged, name=premium), "is the premium and must be positive"
    )
    has_exposure = str(model.exposure).casefold() in map(str.casefold, table.columns)
    exposure = model.exposures(table, rate=not has_exposure)
    if is_amount and exposure is None:
        raise InputError("A premium that is an amount needs the exposure column beside it.")
    volume = np.ones(len(table)) if exposure is None else exposure
    if is_amount:
        rule = "is zero, so its premium gives no annual rate"
        refuse_rows(volume == 0, pd.Series(volume, name=model.exposure), rule)
        charged = charged / volume
    x, given = model.encode(table, reads_unused=True)
    ours = (
        model.markup * model.family.mean(model.predict_link(x) + given) if rates is None else rates
    )
    level, cuts = float(volume @ ours / (volume @ charged)), priced_segments(model, table, x, None)
    moves = {
        basis: price_changes(volume, ours / scale, charged, cuts)
        for basis, scale in zip(_BASES, (level, 1.0), strict=True)
    }
    changes, segments = (
        pd.concat(
            [each[place].assign(basis=basis) for basis, each in moves.items()], ignore_index=True
        )
        for place in (0, 1)
    )
    return Dislocation(level, changes, segments)


def price_changes(
    volume: Floats, ours: Floats, theirs: Floats, cuts: list[Segments]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The changes from their annual rates to ours: by size of change, and by segment."""
    change = ours / theirs - 1
    edges = [f"{edge:+.0%}" for edge in _CHANGES]
    names = [f"below {edges[0]}", *map("{} to {}".format, edges, edges[1:]), f"above {edges[-1]}"]
    sizes = Segments("change", "", np.searchsorted(_CHANGES, change), names)
    totals = {"new": volume * ours, "old": volume * theirs}
    totals |= {"up_10": volume * (change > 0.1), "down_10": volume * (change < -0.1)}

    def table(cut: Segments) -> pd.DataFrame:
        sums = cut.table(volume, **totals)
        return sums.assign(
            share=sums["exposure"] / volume.sum(),
            change=sums["new"] / sums["old"] - 1,
            up_10=sums["up_10"] / sums["exposure"],
            down_10=sums["down_10"] / sums["exposure"],
        ).drop(columns=["new", "old"])

    by_size = table(sizes)
    by_segment = pd.concat([by_size[:0], *map(table, cuts)], ignore_index=True)
    return by_size[["band", "share", "change"]].reset_index(drop=True), by_segment

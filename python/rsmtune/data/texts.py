"""A column of text, and the numbers or dates that it may spell."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rsmtune.data import dates
from rsmtune.data.numbers import is_missing_word, read_by_either_mark
from rsmtune.errors import InputError

_SAMPLE = 50
_WIDEST_SPAN_OF_SHORT_YEARS = 90 * 365


@dataclass(frozen=True)
class Texts:
    """A column's distinct texts, without outer spaces, and each row's place among them."""

    name: str
    distinct: pd.Series
    places: NDArray[np.intp]

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """Take any column as text. A missing value is the empty text."""
        places, values = pd.factorize(column)
        distinct = pd.Series(values).astype(str).str.strip()
        if (places < 0).any():
            places = np.where(places < 0, len(distinct), places)
            distinct = pd.concat([distinct, pd.Series([""], dtype=str)], ignore_index=True)
        return cls(str(column.name), distinct, places)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How many rows hold each text."""
        return np.bincount(self.places, minlength=len(self.distinct))

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Which texts are no word for a missing value."""
        return ~is_missing_word(self.distinct).to_numpy(bool)

    @cached_property
    def spell_times(self) -> bool:
        """Whether most of the first texts are dates, periods or durations."""
        sample = self.distinct[self.present].iloc[:_SAMPLE]
        day_first = dates.day_comes_first(sample) is not False
        days = [dates.as_days(text, day_first=day_first) for text in sample]
        return bool(2 * np.isfinite(days).sum() > len(sample))

    def days(self, day_first: bool | None = None) -> NDArray[np.float64]:
        """Each text in days, or NaN. `day_first` serves where these texts do not show it."""
        texts = self.distinct.tolist()
        if (shown := dates.day_comes_first(texts)) is not None:
            day_first = shown
        days = np.array([dates.as_days(text, day_first=day_first is not False) for text in texts])
        if day_first is None:
            for text, day in zip(texts, days, strict=True):
                if (
                    dates.has_year_last(text)
                    and abs(dates.as_days(text, day_first=False) - day) > 0
                ):
                    raise InputError(
                        f"Column {self.name!r} holds dates that could have the day or the month "
                        f"first, such as {text!r}. Write them as 2024-12-31."
                    )
        if (
            np.isfinite(days).any()
            and np.nanmax(days) - np.nanmin(days) > _WIDEST_SPAN_OF_SHORT_YEARS
        ):
            earliest = texts[int(np.nanargmin(days))]
            if dates.has_short_year(earliest):
                raise InputError(
                    f"Column {self.name!r} holds dates whose century is unclear, such as "
                    f"{earliest!r}. Write them as 2024-12-31."
                )
        return days

    @cached_property
    def quantities(self) -> NDArray[np.float64]:
        """Each text as a number, with times in days; NaN where it is missing or spells none."""
        if self.spell_times:
            return self.days()
        readings, mark = read_by_either_mark(self.distinct)
        with_comma = self.distinct[readings["."].notna() & self.distinct.str.contains(",")]
        if mark is None and len(with_comma) and readings["."].count() == self.present.sum():
            raise InputError(
                f"Column {self.name!r} holds text such as {with_comma.iloc[0]!r}, whose comma "
                "could be a decimal or a thousands mark. Make it numeric, or list it in "
                "`categorical`."
            )
        return readings[mark or "."].to_numpy(float)

"""Dates, periods and durations written as text, read as numbers of days."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone

import numpy as np

_MONTH_NAMES = (
    "jan|j\u00e4n|ene|gen",
    "feb|f[e\u00e9]v",
    "mar|m\u00e4r|mrz|mrt|maa",
    "apr|avr|abr",
    "ma[yig]|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|ao[u\u00fb]|ago",
    "sep|set",
    "o[ck]t|ott",
    "nov",
    "de[cz]|d[\u00e9i]c",
)
_NAME = rf"(?P<name>(?:{'|'.join(_MONTH_NAMES)})[^\W\d]{{0,7}})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_RECENT_YEAR = r"(?P<year>(?:19|20)\d\d)"
_TIME = (
    r"(?:[ T:,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone_sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
# In these two forms, only other dates can show whether the day or the month comes first.
_YEAR_LAST = (
    r"(?P<first>\d\d?)(?P<mark>[./-]) ?(?P<other>\d\d?)[./-] ?(?P<year>\d{4})",
    r"(?=\d+/|\d\d.\d\d)(?P<first>\d\d?)(?P<mark>[./-])(?P<other>\d\d?)[./-](?P<year>\d\d)",
)
_DAYS = (
    r"(?P<year>\d{4})[./-](?P<month>\d\d?)[./-](?P<day>\d\d?)",
    r"(?P<year>\d{4})\u5e74(?P<month>\d\d?)\u6708(?P<day>\d\d?)\u65e5",
    *_YEAR_LAST,
    rf"{_WEEKDAY}{_DAY}(?: de |[ /-])?{_NAME}(?: de |[ ,/-]*){_YEAR}",
    rf"{_WEEKDAY}{_NAME}[ /-]{_DAY}[ ,/-]+{_YEAR}",
    rf"(?P<year>\d{{4}})[ /-]{_NAME}[ /-]{_DAY}",
)
_PERIODS = (
    rf"{_RECENT_YEAR}[/m-](?P<month>\d\d)",
    rf"(?P<month>\d\d?)/{_RECENT_YEAR}",
    rf"{_NAME}[ /-]?{_RECENT_YEAR}",
    r"(?P<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-(?P<year>\d\d)",  # as in Excel
    rf"{_RECENT_YEAR}[ -]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[ /-]?{_RECENT_YEAR}",
)
_YEAR_AFTER_TIME = rf"{_WEEKDAY}{_NAME} +{_DAY}{_TIME} ?(?P<year>\d{{4}})"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (*(day + _TIME for day in _DAYS), _YEAR_AFTER_TIME, *_PERIODS)
]
_OPEN_ORDER = re.compile(r"(\d\d?)([./-]) ?(\d\d?)[./-] ?(?:\d{4}|\d\d)(?:[ T,].*)?")
_DURATION = re.compile(
    r"(?:(?P<days>-?\d+) days?,? ?)?"
    r"(?:\+?(?P<hours>\d+):(?P<minutes>\d\d)(?::(?P<seconds>[\d.]+))?)?"
    r"|P(?P<iso_days>\d+)D(?:T0H0M0S)?"
)
_EPOCH, _ONE_DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
# As in Excel, a year of two digits lies between 1930 and 2029.
_FIRST_SHORT_YEAR = 1930


def has_year_last(text: object) -> bool:
    """Whether a value is a date like 01/02/2024, whose day could come first or second."""
    return isinstance(text, str) and bool(_OPEN_ORDER.fullmatch(text.strip()))


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """The order that dates with the year last show, if any. Dotted dates have the day first."""
    day_first = month_first = dotted = 0
    for parts in filter(None, map(_OPEN_ORDER.fullmatch, texts)):
        day_first += int(parts[1]) > 12
        month_first += int(parts[3]) > 12
        dotted += parts[2] == "."
    if day_first != month_first:
        return day_first > month_first
    return True if dotted else None


def is_date(text: str) -> bool:
    """Whether a text has the form of a date or a period."""
    return _date_parts(text) is not None


def has_short_year(text: str) -> bool:
    """Whether a date leaves out its century."""
    parts = _date_parts(text)
    return parts is not None and len(parts["year"]) == 2


def _date_parts(text: str) -> dict[str, str] | None:
    for form in _FORMS:
        if found := form.fullmatch(text):
            return {name: value for name, value in found.groupdict().items() if value}
    return None


def _moment(parts: dict[str, str], *, day_first: bool) -> datetime:
    year, month, day = int(parts["year"]), int(parts.get("month", 1)), int(parts.get("day", 1))
    if len(parts["year"]) == 2:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    if "first" in parts:
        first, other = int(parts["first"]), int(parts["other"])
        day, month = (first, other) if day_first else (other, first)
    elif "quarter" in parts:
        month = 3 * int(parts["quarter"]) - 2
    elif "name" in parts:
        name = parts["name"].lower()
        month = next(n for n, starts in enumerate(_MONTH_NAMES, 1) if re.match(starts, name))
    hour = int(parts.get("hour", 0))
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    ahead = timedelta(
        hours=int(parts.get("zone_hour", 0)), minutes=int(parts.get("zone_minute", 0))
    )
    zone = timezone(-ahead if parts.get("zone_sign") == "-" else ahead)
    minute = datetime(year, month, day, hour, int(parts.get("minute", 0)), tzinfo=zone)
    return minute + timedelta(seconds=float(parts.get("second", 0)))


def as_days(text: str, *, day_first: bool = True) -> float:
    """A date, or the start of a period, in days since 1970; a duration in days; else NaN.

    Examples
    --------
    >>> [as_days(text) for text in ("02JAN1970", "1970Q2", "1 days 12:00:00", "R24")]
    [1.0, 90.0, 1.5, nan]
    """
    try:
        if parts := _date_parts(text):
            return (_moment(parts, day_first=day_first) - _EPOCH) / _ONE_DAY
        if text and (span := _DURATION.fullmatch(text)):
            lengths = {
                unit.removeprefix("iso_"): float(n) for unit, n in span.groupdict().items() if n
            }
            return timedelta(**lengths) / _ONE_DAY
    except (ValueError, OverflowError):  # such as the 30th of February
        pass
    return np.nan

"""Numbers written as text, with their thousands marks, currencies and units."""

import re

import numpy as np
import pandas as pd

#: These mean "missing" among numbers and dates. In a column of text, NA may well be a region.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?", ".", "-", "0000-00-00"}
)
#: What a spreadsheet shows in place of a formula's result, in any language: #DIV/0!, #NAME?
SPREADSHEET_ERROR = r"#[A-Z][A-Z/0]+[!?]"
_THOUSANDS_MARKS = {".": ", '\u00a0\u202f\u2019", ",": ". '\u00a0\u202f\u2019"}
# Only a currency may stand before a number, since "Zone 4" and "R24" are categories.
_CURRENCY = (
    "[A-Z]{0,2}[$\u20ac\u00a3\u00a5\u20b9]|S?Fr\\.|kr\\.?|Rs\\.?"
    "|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|HUF|INR|JPY|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
)
# A unit without a space before it, as in 1600cc, starts with a small letter. 4WD and 12b are codes.
_UNIT = r"(?:\s|(?=[a-z][^\W\d_]))(?P<word>[^\W\d_]+[23\u00b2\u00b3]?(?:/[a-z]+)?)"
_WITH_UNIT = re.compile(
    rf"(?P<sign>[+-]?)(?:(?P<currency>{_CURRENCY})\s*)?(?P<number>[+-]?[\d.,].*?)"
    rf"(?:\s*(?P<symbol>%|{_CURRENCY})|{_UNIT})?"
)
# Padded numbers that are rarer than this among unpadded ones are slips, and not codes.
_SHARE_OF_SLIPS = 0.05


def is_missing_word(texts: pd.Series) -> pd.Series:
    """Which texts stand for a missing number or date."""
    return texts.str.lower().isin(MISSING_WORDS)


def _number_pattern(mark: str) -> str:
    thousands = f"[{_THOUSANDS_MARKS[mark]}]"
    # India groups its lakhs and crores in twos.
    whole = (
        rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}|\d+"
    )
    point = re.escape(mark)
    return rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"


def _bare_numbers(texts: pd.Series, mark: str) -> pd.Series:
    """The value of each text that is only a number, and NaN for the others."""
    digits = texts[texts.str.fullmatch(_number_pattern(mark)).astype(bool)]
    digits = digits.str.replace(f"[{_THOUSANDS_MARKS[mark]}]", "", regex=True)
    return digits.str.replace(",", ".").astype(float).reindex(texts.index)


def _number_and_unit(text: str) -> tuple[str, str, bool]:
    """Split a text into its signed number and its unit, and say if the unit is a plain word."""
    text = re.sub("^[\u2212\u2013]|(?<=[\\seE])\u2212", "-", text)
    # A dash after the decimal mark, as in 1.200,- stands for no cents.
    text = re.sub("(?<=\\d[.,])[-\u2013]$", "00", text)
    if accounting := re.fullmatch(r"\((.+)\)|([\d.,' ]*\d)-", text):
        text = f"-{accounting[1] or accounting[2]}"
    parts = _WITH_UNIT.fullmatch(text)
    if parts is None:
        return "", "", False
    symbol, word = parts["currency"] or parts["symbol"], parts["word"]
    unit = symbol or (word or "").lower().removesuffix("s")
    return parts["sign"] + parts["number"], unit, bool(word)


def read_numbers(texts: pd.Series, mark: str) -> pd.Series:
    """Read texts as numbers with the decimal `mark`. A text that is no number gives NaN.

    All must be in one currency or unit: a text in any but the commonest gives NaN too.

    Examples
    --------
    >>> read_numbers(pd.Series(["CHF 1'000.50", "(20)", "EUR 5", "CHF 3"]), ".").tolist()
    [1000.5, -20.0, nan, 3.0]
    """
    numbers = _bare_numbers(texts, mark)
    others = texts[numbers.isna() & texts.str.contains(r"\d").astype(bool)]
    # A column of names or codes is told by its first values, which saves reading the rest.
    if not any(_number_and_unit(text)[0] for text in others.iloc[:50]):
        return numbers
    parts = pd.DataFrame(
        map(_number_and_unit, others), others.index, ["number", "unit", "unit_is_word"]
    )
    parts["value"] = _bare_numbers(parts["number"], mark)
    # A word is a unit only if every number has it: "10 plus" after "9" is a category.
    parts = parts[parts["value"].notna() & ~(parts["unit_is_word"] & numbers.notna().any())]
    units = parts.loc[parts["unit"] != "", "unit"]
    parts = parts[parts["unit"].isin(["", *units.mode().iloc[:1]])]
    values = parts["value"].mask(parts["unit"] == "%", (parts["value"] / 100).round(14))
    return numbers.fillna(values)


def read_by_either_mark(texts: pd.Series) -> tuple[dict[str, pd.Series], str | None]:
    """Read texts with a decimal point and with a decimal comma, and say which mark reads more."""
    by_point = read_numbers(texts, ".")
    if not texts.str.contains("[.,]").any():
        return {".": by_point, ",": by_point}, None
    readings = {".": by_point, ",": read_numbers(texts, ",")}
    if readings["."].count() == readings[","].count():
        return readings, None
    return readings, max(readings, key=lambda mark: readings[mark].count())


def are_codes(texts: pd.Series, counts: np.ndarray) -> bool:
    """Whether digits are codes, by their leading zeros or by more digits than a float holds.

    `counts` says how many rows hold each text.
    """
    is_digits = texts.str.fullmatch(r"\d+").to_numpy(bool)
    widths = texts[is_digits].str.len()
    if (widths > 15).any():
        return True
    is_padded = texts.str.fullmatch(r"0\d+").to_numpy(bool)
    if not is_padded.any():
        return False
    padded_share = counts[is_padded].sum() / counts[~is_missing_word(texts).to_numpy()].sum()
    return bool(widths.nunique() == 1 or padded_share >= _SHARE_OF_SLIPS)

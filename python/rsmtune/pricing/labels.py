"""What a band's name says of its ends, and whether someone has edited that name."""

import re
import zlib
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

import numpy as np

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_DAY = r"\d{4}-\d\d-\d\d(?:T[\d:]+)?"


class Span(NamedTuple):
    """Where a band starts, where the next must start, and whether it is named by whole numbers."""

    start: float
    end: float
    is_whole: bool = False


def span_of(name: str, *, is_date: bool) -> Span | None:
    """The span of a name such as ``<25``, ``18-20``, ``25 to <50`` or ``50+``, if it is one."""
    value = f"({_DAY if is_date else _NUMBER})"
    read = _days if is_date else float
    try:
        if found := re.fullmatch(rf"<\s*{value}", name):
            return Span(-inf, read(found[1]))
        if found := re.fullmatch(rf"{value}\s*(?:\+|on)", name):
            return Span(read(found[1]), inf)
        if found := re.fullmatch(rf"{value}\s*to\s*<\s*{value}", name):
            return Span(read(found[1]), read(found[2]))
        if found := re.fullmatch(rf"{value}(?:\s*(?:-|to)\s*{value})?", name):
            first, last = read(found[1]), read(found[2] or found[1])
            return None if first % 1 or last % 1 else Span(first, last + 1, is_whole=True)
    except ValueError:
        return None
    return None


def _days(text: str) -> float:
    return float(np.datetime64(text, "s").astype(np.int64) / 86_400)


def check_of(names: Iterable[object], cell: object) -> str:
    """A mark of a row's band names, and after a slash its cell, as they were exported.

    Its first letter keeps it text in a spreadsheet.
    """
    text = "\n".join(name for name in names if isinstance(name, str) and name)
    return f"k{zlib.crc32(text.encode()) % 2**20:05x}/{cell}"

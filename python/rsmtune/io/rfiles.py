"""Data frames from R: files through pyreadr, an installed package through rpy2.

Both libraries are imported on use: pyreadr is AGPL, and rpy2 is GPL and needs R.
"""

import bz2
import gzip
import io
import lzma
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.errors import InputError, SetupError

_DECOMPRESSORS = {b"\x1f\x8b": gzip, b"BZ": bz2, b"\xfd7": lzma}
_MISSING_INTEGER, _MISSING_INTEGER64 = -(2**31), -(2**63)
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
# Labelled numbers are codes, unless there are so many that only a few can have a label.
_MOST_LABELLED_CODES = 50


def read_r_file(path: Path) -> pd.DataFrame:
    """Read the one data frame in an ``.rda``, ``.RData`` or ``.rds`` file."""
    from pyreadr._pyreadr_parser import PyreadrParser
    from pyreadr.custom_errors import LibrdataError, PyreadrError

    class ColumnParser(PyreadrParser):
        """Collects each column's plain values, and the text attributes that come before them."""

        def handle_value_label(self, name: str | None, index: int) -> None:
            attributes = self.current_table.value_labels.setdefault(self.column_index + 1, [])
            if index == 0:
                attributes.append([])
            attributes[-1].append(name)

    parser = ColumnParser()
    try:
        parser.parse(b"", io.BytesIO(_with_classes_exposed(path)))
        frames = [_frame(table) for table in parser.table_data if table.column_names]
    except (
        LibrdataError,
        PyreadrError,
        ValueError,
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        raise InputError(f"{path.name} is not a readable R data frame: {error}") from error
    if len(frames) != 1:
        raise InputError(
            f"{path.name} holds {len(frames)} data frames, not one. Save the one with saveRDS()."
        )
    return frames[0]


def _with_classes_exposed(path: Path) -> bytes:
    """The file's contents, with the attributes `class` and `units` renamed to `levels`.

    pyreadr passes on no attribute but `levels`, and itself takes every date and time for a
    double, which misreads those that R holds as integers. This way it reports each class, and
    converts nothing.
    """

    def symbol(name: bytes) -> bytes:
        return struct.pack(">3i", 1, 0x40009, len(name)) + name

    contents = path.read_bytes()
    if decompressor := _DECOMPRESSORS.get(contents[:2]):
        contents = decompressor.decompress(contents)
    for name in (b"class", b"units"):
        contents = contents.replace(symbol(name), symbol(b"levels"))
    return contents


def _frame(table: Any) -> pd.DataFrame:
    columns = {}
    for position, values in enumerate(table.columns):
        name = table.column_names.get(position) or table.column_names_special.get(position)
        storage, attributes = (
            table.column_types[position].name,
            table.value_labels.get(position, []),
        )
        columns[name] = _column(values, storage, attributes)
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError("one of its columns is a matrix or a list")
    return pd.DataFrame(columns)


def _column(values: Any, storage: str, attributes: list[list[str]]) -> pd.Series:
    """An R vector as a pandas column, given its levels, classes and units in the file's order."""
    if storage == "CHARACTER":
        return pd.Series(values, dtype=object).infer_objects()
    # The attributes of a text column come after it, and so are met with the next column's.
    attributes = [each for each in attributes if each[-1] != "character" and each != ["AsIs"]]
    factor = next((each for each in attributes[::-1] if each[-1] == "factor"), None)
    if factor is not None:
        levels = next((each for each in attributes if each is not factor), [])
        named = pd.Index([level for level in levels if level is not None])
        codes = np.r_[-1, named.get_indexer(levels)][np.where(values > 0, values, 0)]
        return pd.Series(pd.Categorical.from_codes(codes, named, ordered="ordered" in factor))
    words = {word for attribute in attributes for word in attribute}
    if "integer64" in words:
        whole = values.view(np.int64)
        is_missing = whole == _MISSING_INTEGER64
        return pd.Series(pd.arrays.IntegerArray(whole, is_missing) if is_missing.any() else whole)
    column = pd.Series(values)
    if storage != "NUMERIC":
        column = column.mask(column == _MISSING_INTEGER)
    if storage == "LOGICAL":
        return column.astype("boolean" if column.hasnans else bool)
    if "haven_labelled" in words and column.nunique() <= _MOST_LABELLED_CODES:
        return column.astype("category")
    if words & {"Date", "POSIXct", "difftime"}:
        unit = next(iter(words & set(_SECONDS)), "days" if "Date" in words else "secs")
        microseconds = (column.where(np.isfinite(column)) * (_SECONDS[unit] * 1e6)).round()
        kind = "timedelta64[us]" if "difftime" in words else "datetime64[us]"
        return pd.Series(microseconds.to_numpy().astype(kind))
    return column


# Evaluated in an environment of its own, so that an R user's workspace stays untouched.
_FETCH = """function(name, package) {
  if (!nzchar(system.file(package = package))) return(NULL)
  store <- new.env()
  suppressWarnings(utils::data(list = name, package = package, envir = store))
  if (!is.data.frame(store[[name]])) return(NULL)
  lapply(store[[name]], function(x) {
    if (is.character(x) || inherits(x, c("Date", "POSIXt"))) x <- factor(as.character(x))
    list(as.double(x), as.character(levels(x)))
  })
}"""


def read_r_package(name: str, package: str) -> pd.DataFrame:
    """Read a data set of an installed R package, or raise `SetupError` with the reason."""
    try:
        from rpy2 import robjects
    except (ImportError, RuntimeError, ValueError, OSError) as error:
        raise SetupError(f"rpy2 or R is not available ({error})") from error
    columns = robjects.r(_FETCH)(name, package)
    if columns is robjects.NULL:
        raise SetupError(f"R has no package {package} that holds {name}")
    frame: dict[str, np.ndarray | pd.Categorical] = {}
    for column, (vector, levels) in zip(columns.names, columns, strict=True):
        values = np.array(vector.memoryview())
        codes = np.nan_to_num(values).astype(np.int64) - 1
        frame[column] = (
            pd.Categorical.from_codes(codes, pd.Index(list(levels))) if len(levels) else values
        )
    return pd.DataFrame(frame)

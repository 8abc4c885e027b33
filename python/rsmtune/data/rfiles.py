"""Data frames from R: files through pyreadr, an installed package through rpy2.

Both libraries are imported on use: pyreadr is AGPL, and rpy2 is GPL and needs R.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from rsmtune.errors import InputError, SetupError


def read_r_file(path: Path) -> pd.DataFrame:
    """Read the one data frame in an ``.rda``, ``.RData`` or ``.rds`` file."""
    from pyreadr._pyreadr_parser import PyreadrParser
    from pyreadr.custom_errors import LibrdataError, PyreadrError

    class ColumnParser(PyreadrParser):
        # `pyreadr.read_r` takes one column's `dim` attribute for the whole table's, and so
        # refuses frames with a 1-d array in them, such as the 2017 freMTPL2freq.
        def handle_dim(self, *_: object) -> None:
            return None

        def handle_dim_name(self, *_: object) -> None:
            return None

    parser = ColumnParser()
    try:
        parser.parse(os.fsencode(path))
        tables = [table for table in parser.table_data if table.column_names]
        frames: list[pd.DataFrame] = [table.convert_to_dataframe() for table in tables]
    except (LibrdataError, PyreadrError, ValueError) as error:
        raise InputError(f"{path.name} is not a readable R data frame: {error}") from error
    if len(frames) != 1:
        raise InputError(
            f"{path.name} holds {len(frames)} data frames, not one. Save the one with saveRDS()."
        )
    return frames[0].infer_objects().reset_index(drop=True)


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

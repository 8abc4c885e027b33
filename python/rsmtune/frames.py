"""The tables that callers may pass: those of pandas, Arrow and polars."""

from typing import Any

import pandas as pd

from rsmtune.errors import InputError


def is_table(value: object) -> bool:
    """Whether a value has named columns: a pandas frame, or a table that speaks Arrow."""
    return isinstance(value, pd.DataFrame) or (
        hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema")
    )


def to_pandas(table: Any, argument: str = "table") -> pd.DataFrame:
    """Return a table as a pandas frame, or refuse what is no table."""
    if not is_table(table):
        raise InputError(
            f"`{argument}` must be a pandas, Arrow or polars table, not {type(table).__name__}."
        )
    if isinstance(table, pd.DataFrame):
        return table
    import pyarrow as pa

    arrow = pa.table(table)
    for position, column in enumerate(arrow.schema):
        if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
            # This is how polars holds categories, and pandas cannot take them so.
            plain = arrow[position].cast(pa.dictionary(pa.int32(), pa.string()))
            arrow = arrow.set_column(position, column.name, plain)
    frame = arrow.to_pandas()
    for column in arrow.schema:
        if pa.types.is_integer(column.type) and arrow[column.name].null_count:
            # As floats, long policy numbers would lose their last digits.
            whole = arrow[column.name].to_pandas(types_mapper=lambda _: pd.Int64Dtype())
            frame[column.name] = whole.array
    return frame

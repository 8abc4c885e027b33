"""Writing rating tables to a file, without replacing anyone's work."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from rsmtune.errors import InputError
from rsmtune.io.writing import headings, refuse_replacing, replacing, require_ending, write_table
from rsmtune.models.fitted import Model
from rsmtune.pricing.labels import check_of
from rsmtune.pricing.listing import PERIL, by_peril
from rsmtune.pricing.sheets import VALUE_HEADINGS, mark_of_prices, rows_in_frame, was_edited
from rsmtune.pricing.sql import FIRST_LINE, tariff_query
from rsmtune.pricing.workbook import INDEX_TITLE, write_tariff_workbook


def export_rows(
    rows: pd.DataFrame,
    models: Mapping[str, Model],
    path: str | Path,
    *,
    overwrite: bool,
    digits: int | None,
) -> None:
    """Write a tariff's `table`, whose relativities have been rounded to any `digits`.

    `models` has each peril's model. That of a tariff without perils has an empty name.
    """
    path = Path(path).expanduser()
    require_ending(path, "rating tables", (".csv", ".xlsx", ".sql"))
    refuse_replacing(path, "rating tables", _holds_rating_tables, overwrite=overwrite)
    has_tables = path.exists() and path.stat().st_size and path.suffix.lower() != ".sql"
    if has_tables and not overwrite and was_edited(path):
        raise InputError(
            f"{path} has been edited since it was exported. Choose another name, or use "
            "`overwrite` to replace it."
        )
    if digits is not None and "relativity" in rows:
        # The way through the logarithm leaves an error in the last place.
        rows.loc[rows["table"] != "base", "relativity"] = rows["relativity"].round(digits)
    if path.suffix.lower() == ".sql":
        with replacing(path) as draft:
            draft.write_text(tariff_query(models, by_peril(rows)), encoding="utf-8", newline="")
        return
    names = rows.filter(regex=r"^band_\d+$").itertuples(index=False)
    checks = list(map(check_of, names, rows["cell"]))
    rows["check"] = [mark_of_prices(rows_in_frame(rows)), *checks[1:]]
    if path.suffix.lower() == ".csv":
        write_table(rows, path)
    else:
        write_tariff_workbook(models, by_peril(rows), path)


def _holds_rating_tables(path: Path) -> bool:
    if path.suffix.lower() == ".sql":
        return path.read_text(encoding="utf-8").startswith(FIRST_LINE)
    sheets = headings(path)
    # An index and the sheet that prices a policy come first.
    if sheets[0][:1] == [INDEX_TITLE]:
        sheets = sheets[2:]
    return all(
        names[:1] in (["table"], [PERIL]) and set(VALUE_HEADINGS) & set(names) for names in sheets
    )

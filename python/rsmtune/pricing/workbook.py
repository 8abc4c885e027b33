"""A tariff as a workbook: an index, a sheet that prices one policy, and a sheet for each table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from xlsxwriter.utility import xl_range_abs

from rsmtune.data.columns import MISSING_LEVEL, OTHER, RARE_LEVEL
from rsmtune.data.schema import SPREADSHEET_DAY_OF_1970
from rsmtune.io.writing import new_workbook
from rsmtune.models.fitted import Model
from rsmtune.pricing.facts import facts_in_words
from rsmtune.pricing.formulas import columns_beside_tables, rate_formula

INDEX, PRICE, INDEX_TITLE = "Index", "Price a policy", "Rating tables"
_HOW_TO_EDIT = (
    "Edit a relativity, or where a band starts in its `from` column, on the table's own sheet. "
    "rsmtune reads the saved file back. This sheet only describes the tariff as it was exported."
)


@dataclass(frozen=True)
class _Peril:
    """A peril's model, and its tables by their sheets' titles, the base first."""

    name: str
    model: Model
    sheets: dict[str, pd.DataFrame]

    def label(self, text: str) -> str:
        return f"{self.name}: {text}" if self.name else text


def write_tariff_workbook(
    models: Mapping[str, Model], rows: Mapping[str, pd.DataFrame], path: Path
) -> None:
    """Write each peril's model and rows of `Tariff.table`. A lone one has no name."""
    perils, numbers = [], count(1)
    for peril, model in models.items():
        sheets = {}
        for name, own in rows[peril].groupby("table", sort=False):
            # Its number keeps a title apart from the others, however it is cut short.
            title = (
                f"{next(numbers)} {peril[:12]} {str(name).split(': ', 1)[-1]}" if peril else name
            )
            title = "".join(c if c.isalnum() else " " for c in str(title).replace(":", ""))
            used = [n for n in own if own[n.replace("from_", "column_")].notna().any()]
            sheets[title[:31]] = own[used]
        perils.append(_Peril(peril, model, sheets))
    with new_workbook(path) as book:
        bold = book.format({"bold": True})
        _write_index(book.add_sheet(INDEX), perils, bold)
        price_sheet = _PriceSheet(book, perils, bold)
        price_sheet.write()
        for title, own in price_sheet.sheets.items():
            sheet = book.add_table(title, own)
            sheet.freeze_panes(1, 0)
            sheet.autofit()


def _write_index(sheet: Any, perils: Sequence[_Peril], bold: Any) -> None:
    sheet.write(0, 0, INDEX_TITLE, bold)
    sheet.write(1, 0, _HOW_TO_EDIT)
    rows = count(2)
    for peril in perils:
        next(rows)
        if peril.name:
            sheet.write_row(next(rows), 0, ["Peril", peril.name], bold)
        base = next(iter(peril.sheets.values()))
        for fact in {"Rule": base["rule"].iloc[0], **facts_in_words(peril.model)}.items():
            sheet.write_row(next(rows), 0, fact)
        next(rows)
        sheet.write_row(next(rows), 0, ["Sheet", "Rows", "Cells"], bold)
        for (title, own), row in zip(peril.sheets.items(), rows, strict=False):
            sheet.write_url(row, 0, f"internal:'{title}'!A1", string=own["table"].iloc[0])
            sheet.write_row(row, 1, [len(own), own["cell"].nunique()])
    sheet.set_column(0, 0, 50)
    sheet.set_column(1, 2, 14)


class _PriceSheet:
    """A policy's values at the top, and below them live formulas that look each table up."""

    def __init__(self, book: Any, perils: Sequence[_Peril], bold: Any) -> None:
        self.book, self.perils, self.bold = book, perils, bold
        self.sheet = book.add_sheet(PRICE)
        self.sheets = {title: own for peril in perils for title, own in peril.sheets.items()}
        models = [peril.model for peril in perils]
        self.dates = {c.name for model in models for c in model.schema.columns if c.is_date}
        examples: dict[str, Any] = {}
        for own in self.sheets.values():
            usual = own.iloc[own["exposure"].fillna(0).argmax() if "exposure" in own else 0]
            for k in _side_numbers(own):
                value = usual[f"band_{k}" if own[f"from_{k}"].isna().all() else f"from_{k}"]
                examples.setdefault(usual[f"column_{k}"], value)
        for model in models:
            for name in columns_beside_tables(model):
                examples.setdefault(name, 0 if name == model.offset else 0.1)
        self.examples = examples
        self.inputs = {name: f"$B${row}" for row, name in enumerate(examples, 2)}

    def write(self) -> None:
        """Fill the sheet. Formulas get no stored result, so that every program works them out."""
        sheet = self.sheet
        sheet.write_row(0, 0, ["Column", "The policy's value"], self.bold)
        for row, (name, example) in enumerate(self.examples.items(), 1):
            style = {"bg_color": "#fff8dc"} | (
                {"num_format": "yyyy-mm-dd"} if name in self.dates else {}
            )
            if name in self.dates:
                example += SPREADSHEET_DAY_OF_1970
            sheet.write(row, 0, name)
            sheet.write(row, 1, None if pd.isna(example) else example, self.book.format(style))
        last, rates = len(self.examples), []
        for peril in self.perils:
            last = self._write_peril(peril, last + 2)
            rates.append(f"B{last + 1}")
        if self.perils[0].name:
            sheet.write(last + 2, 0, "Annual rate", self.bold)
            sheet.write_formula(last + 2, 1, f"={'+'.join(rates)}", self.bold, "")
        sheet.set_column(0, 0, 36)
        sheet.set_column(1, 4, 20)

    def _write_peril(self, peril: _Peril, first: int) -> int:
        """Write the lookups of one tariff from a row on. Returns the row of its rate."""
        sheet, family = self.sheet, peril.model.family
        heading = "addition" if family.link.is_additive else "relativity"
        titles = [peril.label("Rating table"), heading.capitalize(), "The row that applies"]
        sheet.write_row(first, 0, titles, self.bold)
        for row, (title, own) in enumerate(peril.sheets.items(), first + 1):
            matches = [self._match(title, k, row) for k in _side_numbers(own)]
            sheet.write(row, 0, own["table"].iloc[0])
            product = "*".join([*matches, self._range(title, heading)])
            sheet.write_formula(row, 1, f"=SUMPRODUCT({product})", None, "")
        terms = [f"B{row}" for row in range(first + 2, first + 2 + len(peril.sheets))]
        rate = rate_formula(peril.model, terms, self.inputs.__getitem__, " ")
        last = first + len(peril.sheets) + 2
        name = "Cost of a claim" if family.exposure_is_claim_count else "Annual rate"
        sheet.write(last, 0, peril.label(name), self.bold)
        sheet.write_formula(last, 1, f"={rate}", self.bold, "")
        return last

    def _range(self, title: str, heading: str) -> str:
        own = self.sheets[title]
        column = own.columns.get_loc(heading)
        return f"'{title}'!{xl_range_abs(1, column, len(own), column)}"

    def _match(self, title: str, k: int, row: int) -> str:
        """Write the band or level that applies on one side. Returns the test of each row for it."""
        own = self.sheets[title]
        name, found = own[f"column_{k}"].iloc[0], xl_range_abs(row, 1 + k, row, 1 + k)
        given = self.inputs[name]
        if own[f"from_{k}"].notna().any():
            starts = self._range(title, f"from_{k}")
            # Text that is no number gives an error here, and so no price.
            value = f"({given}-{SPREADSHEET_DAY_OF_1970 * (name in self.dates)})"
            reached = f"SUMPRODUCT(ISNUMBER({starts})*({starts}<={value}))"
            formula = f'=IF({given}="","",SMALL({starts},MAX({reached},1)))'
            match = f'({starts}&""={found}&"")'
        else:
            levels = pd.Series(own[f"band_{k}"].unique())
            fold = "" if levels.str.lower().duplicated().any() else "LOWER"
            listed = f"{fold}({self._range(title, f'band_{k}')})"
            text = f'IF(ISLOGICAL({given}),IF({given},"true","false"),{given}&"")'
            value = f'IF({given}="","{MISSING_LEVEL}",{text})'
            other = RARE_LEVEL if (levels == RARE_LEVEL).any() else OTHER
            is_listed = f"SUMPRODUCT(--EXACT({listed},{fold}({value})))>0"
            formula = f'=IF({is_listed},{value},"{other}")'
            match = f"EXACT({listed},{fold}({found}))"
        self.sheet.write_formula(row, 1 + k, formula, None, "")
        return match


def _side_numbers(rows: pd.DataFrame) -> range:
    return range(1, rows.filter(regex=r"^column_\d+$").shape[1] + 1)

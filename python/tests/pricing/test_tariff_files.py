"""The file is the tariff: every form of it gives the same prices, and a bad edit is refused."""

import csv
import sqlite3
import subprocess

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

import rsmtune as rt
from support import ROOT, by_sql, converted, fits_in_this_process, invoke, policies_with

pytestmark = pytest.mark.filterwarnings("ignore:.*neutral value")
ZONE = "zone \"A'); DROP TABLE policies; --"
LEVELS = dict(
    zip("abcdefgh", ["=1+1", "O'Hara", "Évry", "-x", "007", "NA b", "*", None], strict=True)
)


def rate(t):
    by_zone = t.zone.map(dict(zip("abcdefgh", np.linspace(-0.9, 0.9, 8), strict=True)))
    later = t.start >= "2021-07-01"
    return 0.3 * np.exp(by_zone + (t.age < 30) * (t.fuel == "x") + (t.value > 9000) / 2 + later / 2)


def book(family):
    table = policies_with(rate, family, rows=12_000).drop(columns="rate")
    table = table.assign(zone=table.zone.map(LEVELS), fuel=table.fuel == "x", old=0.2)
    table["value"] = table.value.mask(table.index % 11 == 0)
    return table.assign(old=0.1 * table.years * (1 + table.age / 80)).rename(columns={"zone": ZONE})


CASES = {
    "poisson": ("poisson", {}),
    "gaussian": ("gaussian", {}),
    "odds": ("binomial", {"exposure": None, "ignore": ["years", "old"]}),
    "hazard": ("binomial", {}),
    "on the tariff in force": (
        "tweedie",
        {"baseline": "old", "baseline_is_amount": True, "ignore": [], "cap": 0.99}
        | {"params": {"base": "baseline"}},
    ),
}


@pytest.fixture(scope="module")
def studies():
    found = {}
    with fits_in_this_process():
        for name, (family, arguments) in CASES.items():
            usual = {
                "exposure": "years",
                "ignore": "old",
                "space": {},
                "folds": 1,
                "progress": False,
            }
            found[name] = rt.tune(
                book(family), "y", model="tariff", family=family, **usual | arguments
            )
    return found


def awkward_policies(tariff):
    """Some policies; and others with a gap, a new level, or a value on or just below each edge."""
    usual, table = book("poisson").drop(columns="y"), tariff.table
    changes = [("age", np.nan), ("value", np.nan), ("start", pd.NaT), (ZONE, "new"), ("age", -5)]
    for name, start in table[["column_1", "from_1"]].dropna().drop_duplicates().to_numpy():
        for value in (start, start - (1e-6 if name == "value" else 1)):
            changes.append((name, pd.Timestamp(int(value), unit="D") if name == "start" else value))
    rows = usual[: 16 + len(changes)].astype({"age": float, ZONE: object})
    for row, (name, value) in enumerate(changes, 16):
        rows.loc[row, name] = value
    return rows


@pytest.mark.parametrize("name", CASES)
def test_the_files_and_the_query_give_the_models_prices(studies, name, tmp_path):
    result = studies[name]
    rows = awkward_policies(result.tariff)
    rates = result.predict(rows, rate=True)
    assert {ZONE, "age", "value", "start"} <= set(result.tariff.table.column_1)
    for ending in ("xlsx", "csv", "sql"):
        result.tariff.export(tmp_path / f"t.{ending}")
    for ending in ("xlsx", "csv"):
        read = rt.read_tariff(tmp_path / f"t.{ending}")
        np.testing.assert_allclose(read.predict(rows), result.predict(rows), rtol=1e-12)
        pd.testing.assert_frame_equal(read.table, result.tariff.table, check_dtype=False)
    for connect in (lambda: sqlite3.connect(":memory:"), duckdb.connect):
        prices = by_sql(connect, (tmp_path / "t.sql").read_text(), rows)
        np.testing.assert_allclose(prices, rates, rtol=1e-9)


@pytest.mark.r
def test_plain_r_gives_the_models_prices(studies, tmp_path):
    for number, result in enumerate(studies.values()):
        result.tariff.export(tmp_path / f"tariff-{number}.csv")
        awkward_policies(result.tariff).to_csv(tmp_path / f"rows-{number}.csv", index=False)
    script = f"""
        for (file in c("convert.R", "plain_prices.R")) source(file.path("{ROOT}", "r", file))
        for (n in 0:{len(studies) - 1}) {{
          tables <- read.csv(sprintf("tariff-%d.csv", n), colClasses = "character", na.strings = "")
          rows <- read.csv(sprintf("rows-%d.csv", n), check.names = FALSE, na.strings = "")
          rows$start <- as.Date(rows$start)
          writeLines(sprintf("%.17g", plain_prices(tables, rows, FALSE)), sprintf("prices-%d", n))
        }}"""
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    for number, result in enumerate(studies.values()):
        prices = result.predict(awkward_policies(result.tariff))
        np.testing.assert_allclose(np.loadtxt(tmp_path / f"prices-{number}"), prices, rtol=1e-9)


@pytest.mark.office
def test_libreoffice_works_out_the_same_prices_and_saves_the_same_tariff(studies, tmp_path):
    paths, rates = [], []
    for number, result in enumerate(studies.values()):
        rows = awkward_policies(result.tariff)
        rows = rows[8:36] if number == 0 else rows[19:21]
        rates += list(result.predict(rows, rate=True))
        result.tariff.export(exported := tmp_path / f"tariff-{number}.xlsx")
        workbook = openpyxl.load_workbook(exported)
        for label, policy in rows.iterrows():
            for name, cell in workbook["Price a policy"]["A2:B9"]:
                if name.value is None:
                    break
                cell.value = None if pd.isna(policy[name.value]) else policy[name.value]
                cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
            paths.append(tmp_path / f"policy-{number}-{label}.xlsx")
            workbook.save(paths[-1])
    *priced, untouched = converted([*paths, tmp_path / "tariff-0.xlsx"], "xlsx", tmp_path / "saved")
    prices = [
        openpyxl.load_workbook(path, data_only=True)["Price a policy"]["B"][-1].value
        for path in [*priced, untouched]
    ]
    np.testing.assert_allclose(prices[:-1], rates, rtol=1e-9)
    assert prices[-1] > 0
    result = studies["poisson"]
    rows = awkward_policies(result.tariff)
    result.tariff.export(tmp_path / "t.csv")
    for path in (untouched, *converted([untouched], "ods", tmp_path / "saved")):
        np.testing.assert_allclose(
            rt.read_tariff(path).predict(rows), result.predict(rows), rtol=1e-9
        )


@pytest.fixture
def edited(studies, tmp_path):
    """A function that applies an edit to the sheet of a column, and reads the workbook back."""

    def read(column, edit):
        studies["poisson"].tariff.export(path := tmp_path / "t.xlsx", overwrite=True)
        workbook = openpyxl.load_workbook(path)
        edit(next(s for s in workbook if s.title[0].isdigit() and s["A2"].value.endswith(column)))
        workbook.save(path)
        return rt.read_tariff(path)

    return read


def put(address, value):
    return lambda sheet: sheet.__setitem__(address, value)


@pytest.mark.parametrize(
    ("column", "edit", "message"),
    [
        (
            ": age",
            put("E3", "1,1x"),
            r"t.xlsx, sheet '1 age', cell E3: .*positive number, not '1,1x'",
        ),
        (": age", put("E3", "1,100"), "cell E3"),
        (": age", put("E3", None), "cell E3: .*an empty cell"),
        (": age", put("E3", 0), "cell E3"),
        (": age", put("E2", "#DIV/0!"), "cell E2"),
        (": age", put("D3", "thirty"), "cell D3: a band must start at a number"),
        (": age", put("C3", "99+"), "cell C3: the band is named '99.', but starts at .* cell D3"),
        (": age", put("C2", "18-19"), "cell C2: the band '18-19' leaves a gap"),
        (": age", put("C2", "18-99"), "cell C2: the band '18-99' overlaps"),
        (": age", lambda sheet: sheet.delete_rows(3), "cell C2: .* leaves a gap"),
        (
            ": age",
            lambda sheet: sheet.append([c.value for c in sheet[2]]),
            "overlaps that of cell D2",
        ),
        (": age", lambda sheet: sheet.delete_rows(sheet.max_row), r"no row is for age \(missing\)"),
        (": age", lambda sheet: sheet.delete_rows(1), "sheet '1 age' has no rows under"),
        (ZONE, lambda sheet: sheet.append([c.value for c in sheet[2]]), "overlaps that of cell C2"),
        (ZONE, lambda sheet: sheet.delete_rows(sheet.max_row), r"no row is for .* \(other\)"),
        ("x fuel", lambda sheet: sheet.delete_rows(3), "gap: no row is for age from 18 with fuel"),
    ],
)
def test_a_bad_edit_is_refused_by_sheet_and_cell(edited, column, edit, message):
    with pytest.raises(rt.InputError, match=message):
        edited(column, edit)


def test_an_edited_relativity_or_edge_moves_only_its_own_policies(studies, edited):
    tariff, rows = studies["poisson"].tariff, book("poisson")[:500]
    first, second = tariff.table.query("table == '1: age'").iloc[:2].itertuples()
    raised = edited(": age", put("E2", 1.5 * first.relativity))
    np.testing.assert_allclose(
        raised.predict(rows) / tariff.predict(rows), np.where(rows.age < second.from_1, 1.5, 1)
    )
    moved = edited(": age", put("D3", second.from_1 - 2))
    changes = rows.age.between(second.from_1 - 2, second.from_1 - 1)
    np.testing.assert_allclose(
        moved.predict(rows) / tariff.predict(rows),
        np.where(changes, second.relativity / first.relativity, 1),
    )
    assert moved.table.band_1[1] == f"18-{second.from_1 - 3:.0f}"


def test_a_csv_file_as_a_european_spreadsheet_saves_it_is_the_same_tariff(studies, tmp_path):
    tariff = studies["on the tariff in force"].tariff
    tariff.export(path := tmp_path / "t.csv")
    table = pd.read_csv(path, dtype={"band_1": str, "band_2": str}).rename(columns=str.upper)
    text = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    path.write_bytes(f"Tariff 2027\r\n\r\n{text};;;\r\n".encode("cp1252"))
    rows = awkward_policies(tariff)
    np.testing.assert_allclose(rt.read_tariff(path).predict(rows), tariff.predict(rows), rtol=1e-12)
    assert rt.read_tariff(path).model.cap == pytest.approx(tariff.model.cap)


def test_rounding_gives_the_same_tariff_in_every_form(studies, tmp_path):
    tariff, rows = studies["poisson"].tariff, book("poisson")[:200]
    for ending in ("csv", "sql"):
        tariff.export(tmp_path / f"t.{ending}", digits=2)
    written = [
        row["relativity"] for row in csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    ]
    assert max(map(len, written[1:])) == 4
    rates = rt.read_tariff(tmp_path / "t.csv").predict(rows, rate=True)
    np.testing.assert_allclose(
        by_sql(duckdb.connect, (tmp_path / "t.sql").read_text(), rows), rates
    )
    np.testing.assert_allclose(tariff.rounded(2).predict(rows, rate=True), rates)
    with pytest.raises(rt.InputError, match="rounded to zero"):
        tariff.export(tmp_path / "t.csv", digits=0)


def test_the_commands_take_a_file_as_they_take_a_folder(studies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    studies["on the tariff in force"].save("study", report=False)
    book("tweedie")[:3000].to_csv("rows.csv", index=False)
    assert invoke("export", "study", "--out", "t.xlsx").exit_code == 0
    for source in ("study", "t.xlsx"):
        assert invoke("predict", source, "rows.csv", "--out", f"{source}-p.csv").exit_code == 0
        assert invoke("explain", source, "rows.csv", "--out", f"{source}-e.csv").exit_code == 0
        assert (
            "each claim capped"
            in invoke("evaluate", source, "rows.csv", "--out", f"{source}-v").output
        )
        moved = invoke("dislocation", source, "rows.csv", "--premium", "old", "--premium-is-amount")
        assert "At equal totals" in moved.output
    for name in ("p.csv", "v/overall.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"study-{name}"), pd.read_csv(f"t.xlsx-{name}"))
    for source in ("study", "t.xlsx"):
        reasons = pd.read_csv(f"{source}-e.csv")
        product = reasons.base * reasons.filter(like="factor ").prod(axis=1)
        np.testing.assert_allclose(product, pd.read_csv("study-p.csv").annual_rate, rtol=1e-12)
        np.testing.assert_allclose(product, reasons.annual_rate, rtol=1e-12)
    assert invoke("export", "t.xlsx", "--out", "t.sql").exit_code == 0
    assert "no file" in invoke("predict", "absent.xlsx", "rows.csv", "--out", "p.csv").output
    assert "no rating tables" in invoke("predict", "rows.csv", "rows.csv", "--out", "p.csv").output


def test_a_cell_number_alone_does_not_join_a_group(edited):
    def renumber(sheet):
        place = [cell.value for cell in sheet[1]].index("cell") + 1
        sheet.cell(2, place).value = 2

    with pytest.raises(rt.InputError, match="to join cell 2, this row needs"):
        edited(ZONE, renumber)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("ending", ["xlsx", "csv"])
def test_an_export_replaces_an_earlier_one(studies, name, ending, tmp_path):
    for digits in (None, 3, None):
        studies[name].tariff.export(tmp_path / f"t.{ending}", digits=digits)
    assert len(rt.read_tariff(tmp_path / f"t.{ending}").cells) == len(studies[name].tariff.cells)


def test_an_export_does_not_replace_someones_edits(studies, edited, tmp_path):
    edited(": age", put("E2", 1.5))
    with pytest.raises(rt.InputError, match="has been edited"):
        studies["poisson"].tariff.export(tmp_path / "t.xlsx")
    assert rt.read_tariff(tmp_path / "t.xlsx").table.relativity[1] == pytest.approx(1.5)


@pytest.mark.parametrize("ending", ["xlsx", "csv"])
def test_one_flat_rate_is_a_tariff_too(ending, tmp_path):
    rows = policies_with(lambda _: 0.2, rows=2000).drop(columns="rate")
    with fits_in_this_process():
        result = rt.tune(rows, "y", exposure="years", model="tariff", space={}, progress=False)
    assert result.tariff.size == "one flat rate"
    for name in (f"t.{ending}", "t.sql"):
        result.tariff.export(tmp_path / name)
    read = rt.read_tariff(tmp_path / f"t.{ending}")
    np.testing.assert_allclose(read.predict(rows), result.predict(rows))
    np.testing.assert_allclose(
        by_sql(duckdb.connect, (tmp_path / "t.sql").read_text(), rows), read.explain(rows).base
    )
    assert "No column has drifted" in str(read.evaluate(rows))
    assert rt.revise(result, read, rows).edits.empty


@pytest.mark.parametrize("name", CASES)
def test_a_revision_without_edits_keeps_the_prices_under_every_link(studies, name):
    result, table = studies[name], book(CASES[name][0])
    revised = rt.revise(result, result.tariff, table)
    np.testing.assert_allclose(revised.predict(table), result.predict(table), rtol=1e-6)
    assert revised.test["model"] == pytest.approx(result.test["model"])

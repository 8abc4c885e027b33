import datetime
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsmtune as rt
from rsmtune.io.writing import write_table
from support import portfolio, prepared, with_cell

CLEAN = "Code,Region,Cost,Claims\n007,NA,1200.5,0\n010,Île,,2\n012,EU,0.25,1\n"
SAVED = {
    "semicolons": "Code;Region;Cost;Claims\r\n007;NA;1200,5;0\r\n010;Île;;2\r\n012;EU;0,25;1\r\n",
    "thousands": "Code;Region;Cost;Claims\n007;NA;1.200,5;0\n010;Île;NA;2\n012;EU;0,25;1\n",
    "quoted": CLEAN.replace("1200.5", '"1,200.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "title": "Motor book, 2024\n\n" + CLEAN,
    "padded title": "Motor book,,,\n,,,\n" + CLEAN + ",,,\n",
    "empty rows": CLEAN.replace("\n", "\n\n"),
    "empty column": CLEAN.replace("\n", ",\n"),
    "currency": CLEAN.replace("1200.5", '"€ 1,200.50"').replace("0.25", "€0.25"),
    "total": CLEAN + "Total,,1200.75,3\n",
    "old Mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", ", "),
}


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "book.CSV").write_bytes(text.encode(saved_as))
        return rt.read_table(tmp_path / "book.CSV", **options)

    return read


def test_codes_and_regions_stay_text(read):
    table = read(CLEAN)
    assert table.Code.tolist() == ["007", "010", "012"]
    assert table.Region.tolist() == ["NA", "Île", "EU"]
    np.testing.assert_array_equal(table.Cost, [1200.5, np.nan, 0.25])
    assert table.Claims.dtype == "int64"


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, text):
    pd.testing.assert_frame_equal(read(text), read(CLEAN))


def test_doubt_is_named_and_an_option_settles_it(read):
    with pytest.raises(rt.InputError, match="'1.234' in column 'a'"):
        read("a;b\n1.234;2\n")
    assert read("a;b\n1.234;2\n", decimal=",").a.tolist() == [1234]


def test_windows_encodings_are_read_and_others_can_be_named(read):
    for saved_as in ("cp1252", "utf-16"):
        pd.testing.assert_frame_equal(read(CLEAN, saved_as), read(CLEAN))
    assert read("a,b\n1,Łódź\n", "cp1250", encoding="cp1250").b[0] == "Łódź"
    for saved_as, named in (("cp1252", "utf-8"), ("utf-16-le", None)):
        with pytest.raises(rt.InputError, match="Name its `encoding`"):
            read(CLEAN, saved_as, encoding=named)


def test_percentages_are_shares(read):
    assert read("a;b\n12,5%;1\n7 %;2\n").a.tolist() == [0.125, 0.07]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [
    ["Code", "Region", "Cost", "Claims"],
    ["007", "NA", 1200.5, 0],
    ["010", "Île", None, 2],
    ["012", "EU", 0.25, 1],
]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Motor book", 2024], [], *ROWS[:2], [], *ROWS[2:], ["Total", None, 1200.75, 3]],
        [[None, *row] for row in ROWS],
        [*ROWS[:3], ["012", " EU ", "0,25", "1"]],
    ],
)
def test_a_workbook_reads_as_the_clean_text_file(read, tmp_path, rows):
    path = workbook(tmp_path / "book.xlsx", Notes=[["Exported in May"]], Policies=rows)
    pd.testing.assert_frame_equal(rt.read_table(path), read(CLEAN))


def test_several_sheets_need_a_name(tmp_path):
    days = [["day", "x"], [datetime.date(2024, 2, 1), 1.234]]
    path = workbook(tmp_path / "book.xlsx", Policies=ROWS, Days=days)
    with pytest.raises(rt.InputError, match="'Policies', 'Days'.*`sheet`"):
        rt.read_table(path)
    assert rt.read_table(path, sheet="days").to_numpy().tolist() == [["2024-02-01", 1.234]]


def test_arff_and_sas_files(tmp_path):
    (tmp_path / "t.arff").write_text(
        "% A comment\n@RELATION t\n@ATTRIBUTE 'cost a' REAL\n@ATTRIBUTE code {'01',NA}\n"
        "@ATTRIBUTE gas STRING\n@DATA\n0,'01',Diesel\n?,NA,'Regular'\n"
    )
    table = rt.read_table(tmp_path / "t.arff")
    assert (table.code.tolist(), table.gas[1]) == (["01", "NA"], "Regular")
    np.testing.assert_array_equal(table["cost a"], [0, np.nan])
    written = pd.DataFrame({"cost": [0.0, np.nan], "code": ["01", "NA"]})
    pyreadstat.write_xport(written, str(tmp_path / "t.xpt"))
    pd.testing.assert_frame_equal(rt.read_table(tmp_path / "t.xpt"), written, check_dtype=False)


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "arff", "sas7bdat", "xpt", "rds"])
def test_a_damaged_file_is_named(tmp_path, ending):
    (path := tmp_path / f"t.{ending}").write_text("not that kind of file")
    with pytest.raises(rt.InputError, match=f"t.{ending} is not a readable"):
        rt.read_table(path)


def test_a_level_keeps_its_meaning_however_a_later_file_spells_it(policies):
    codes = np.array(["007", "1.10", "A1", "Nord"])[policies.VehPower % 4]
    model = rt.GLM().fit(pd.DataFrame({"code": codes}), policies.ClaimNb)
    expected = model.predict(pd.DataFrame({"code": ["007", "1.10", "Nord"]}))
    np.testing.assert_array_equal(model.predict(pd.DataFrame({"code": [7, 1.1, "NORD"]})), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), ("a,a\n1,2\n", "named 'a'"), ("a,b\n1,2\n3,4\n5,6,7\n", "unequal length")],
)
def test_broken_files_are_refused(read, text, message):
    with pytest.raises(rt.InputError, match=message):
        read(text)


def test_floats_survive_csv_and_parquet_exactly(tmp_path):
    table = pd.DataFrame({"a": np.random.default_rng(0).normal(size=50) * 1e-7, "b": True})
    write_table(table, tmp_path / "t.csv")
    table.to_parquet(tmp_path / "t.parquet")
    assert all(rt.read_table(tmp_path / name).equals(table) for name in ("t.csv", "t.parquet"))


def test_written_text_is_never_a_formula(tmp_path):
    write_table(pd.DataFrame({"=name": pd.Categorical(["=1+1"]), "n": [-1]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=name,n\n'=1+1,-1\n"


@pytest.mark.r
def test_r_files_keep_their_missing_values(tmp_path):
    code = (
        "x <- y <- data.frame(n = c(1L, NA), f = factor(c(NA, 'b'))); saveRDS(x, 'x.rds');"
        "save(x, file = 'x.rda'); save(x, y, file = 'two.rda')"
    )
    subprocess.run(["Rscript", "-e", code], cwd=tmp_path, check=True)
    for name in ("x.rds", "x.rda"):
        assert rt.read_table(tmp_path / name).isna().to_numpy().tolist() == [
            [False, True],
            [True, False],
        ]
    with pytest.raises(rt.InputError, match="2 data frames"):
        rt.read_table(tmp_path / "two.rda")


@pytest.mark.parametrize("label", ["", "Total", "Insgesamt", "\u5408\u8a08"])
@pytest.mark.parametrize("place", ["last", "first", "subtotals"])
def test_totals_are_found_by_their_sums(read, label, place):
    table = portfolio(60)

    def total(rows):
        return pd.DataFrame([{"Zone": label, **rows[["Exposure", "ClaimNb"]].sum().round(2)}])

    parts = {
        "last": [table, total(table)],
        "first": [total(table), table],
        "subtotals": [table[:30], total(table[:30]), table[30:], total(table[30:]), total(table)],
    }
    saved = pd.concat(parts[place])[table.columns].to_csv(index=False, float_format="%.10g")
    pd.testing.assert_frame_equal(read(saved), read(table.to_csv(index=False)))


@pytest.mark.parametrize("place", [0, -2, -1])
def test_a_policy_is_kept_where_signed_steps_happen_to_add_up_to_its_own(read, place):
    steps = np.insert(np.resize([1, -1], 59), place % 60, 1)
    assert len(read(portfolio(60).assign(BonusStep=steps).to_csv(index=False))) == 60


def test_a_policy_called_total_is_kept_and_a_stale_total_is_refused(read):
    table = portfolio(200)
    assert (
        len(
            read(
                table.assign(Zone=with_cell(table.Zone, "Total", -1))[
                    ["Zone", "Age", "Exposure"]
                ].to_csv(index=False)
            )
        )
        == 200
    )
    stale = pd.concat([table, pd.DataFrame([1.5 * table[["Exposure", "ClaimNb"]].sum()])])
    with pytest.raises(rt.InputError, match="Row 201 .* looks like a total"):
        read(stale.to_csv(index=False))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (['1,"5 door,x', "2,b,y", '3,c",z'], "stray quote in row 4"),
        (['1,"5 door,x', "2,b,y"], "quote"),
        (["1,a", "2,b,y"], "line 5 has 2 cells, where most have 3"),
        (["1,a,x", "2"], "line 6 has 1 cells"),
    ],
)
def test_no_row_is_swallowed_or_padded(read, rows, message):
    with pytest.raises(rt.InputError, match=message):
        read("\n".join(["n,body,zone", *["0,a,x"] * 3, *rows]) + "\n")


def test_honest_quotes_footnotes_and_repeated_headers(read):
    clean = 'n,body,zone\n1,"two\nlines",x\n2,17" wheels,y\n'
    assert read(clean).body.tolist() == ["two\nlines", '17" wheels']
    pd.testing.assert_frame_equal(read(clean + "n,body,zone\n\n(2 rows affected)\n"), read(clean))


@pytest.mark.parametrize("saved_as", ["utf-16-be", "utf-16-le", "utf-8"])
def test_a_byte_order_mark_names_the_encoding(read, saved_as):
    pd.testing.assert_frame_equal(read("\ufeff" + CLEAN, saved_as), read(CLEAN))


@given(st.text(st.characters(categories=["L", "S"]), min_size=1, max_size=8))
def test_utf_8_is_never_taken_for_another_encoding(word):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "t.csv").write_bytes(f"a,b\n1,x{word}\n".encode())
        assert rt.read_table(path).b[0] == f"x{word}"


def test_a_workbooks_error_values_are_not_taken_for_gaps(tmp_path):
    path = workbook(tmp_path / "book.xlsx", Policies=[*ROWS, ["013", "EU", "#DIV/0!", 0]])
    assert rt.read_table(path).Cost[3] == "#DIV/0!"


def test_codes_that_are_equal_as_numbers_stay_apart(read):
    table = portfolio().assign(Class=np.resize(["1.1", "1.10", "1.2", "1.20"], 3000))
    saved = read(table.to_csv(index=False))
    levels = prepared(saved, categorical="Class").portfolio.features.Class.cat.categories
    assert list(levels) == ["1.1", "1.10", "1.2", "1.20"]
    assert set(prepared(saved).portfolio.features.Class) == {1.1, 1.2}
    assert read("a,b\n1.1,1\n1.10,1\n", categorical="A").a.tolist() == ["1.1", "1.10"]


@pytest.mark.r
def test_r_classes_survive_whatever_type_holds_them(tmp_path):
    code = """
    x <- data.frame(day = structure(c(18262L, NA), class = c("IDate", "Date")),
      end = as.Date(c("9999-12-31", NA)), time = .POSIXct(c(86400L, NA), "UTC"),
      term = as.difftime(c(2, NA), units = "weeks"), text = I(c("a", "b")))
    bytes <- as.raw(c(0, 94, 208, 178, 0, 0, 0, 0, rep(0, 7), 128))
    bits <- readBin(bytes, "double", 2, endian = "little")
    x$insured <- structure(bits, class = "integer64")
    x$code <- structure(c(2, 1), labels = c(a = 1, b = 2), class = c("haven_labelled", "double"))
    saveRDS(x, "x.rds")
    """
    subprocess.run(
        ["Rscript", "-e", " ".join(code.replace(")\n", ");").split())], cwd=tmp_path, check=True
    )
    table = rt.read_table(tmp_path / "x.rds")
    assert [str(value)[:10] for value in table.iloc[0, :6]] == [
        "2020-01-01",
        "9999-12-31",
        "1970-01-02",
        "14 days 00",
        "a",
        "3000000000",
    ]
    assert table.iloc[1].isna().tolist() == [True, True, True, True, False, True, False]
    assert table.code.dtype == "category"

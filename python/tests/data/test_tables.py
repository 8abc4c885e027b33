import subprocess

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.data.tables import write_csv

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
    with pytest.raises(rt.InputError, match="cp1252"):
        read(CLEAN, "cp1252")
    assert read(CLEAN, "cp1252", encoding="cp1252").Region[1] == "Île"


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), ("a,a\n1,2\n", "named 'a'"), ("a,b\n1,2\n3,4\n5,6,7\n", "unequal length")],
)
def test_broken_files_are_refused(read, text, message):
    with pytest.raises(rt.InputError, match=message):
        read(text)


def test_floats_survive_csv_and_parquet_exactly(tmp_path):
    table = pd.DataFrame({"a": np.random.default_rng(0).normal(size=50) * 1e-7, "b": True})
    write_csv(table, tmp_path / "t.csv")
    table.to_parquet(tmp_path / "t.parquet")
    assert all(rt.read_table(tmp_path / name).equals(table) for name in ("t.csv", "t.parquet"))


def test_written_text_is_never_a_formula(tmp_path):
    write_csv(pd.DataFrame({"=name": pd.Categorical(["=1+1"]), "n": [-1]}), tmp_path / "t.csv")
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

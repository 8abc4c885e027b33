"""An edited tariff keeps its edits, is fitted around them, and says what they cost."""

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from support import fits_in_this_process, invoke, policies_with


@pytest.fixture(scope="module")
def table():
    def rate(t):
        t["zone"] = t.zone.where((t.age > 35) | (t.index % 3 == 0), "a")
        t["Year"] = 2020 + t.index % 2
        by_zone = t.zone.map(dict(zip("abcdefgh", np.linspace(0.6, -0.6, 8), strict=True)))
        return 0.3 * np.exp(by_zone + (60 - t.age) / 50 + (t.fuel == "x") / 3 + t.Year % 2 / 3)

    rows = policies_with(rate).drop(columns=["rate", "start", "value"])
    return rows.assign(test=rows.index % 4 == 0)


def study(table, **arguments):
    usual = {"exposure": "years", "test_column": "test", "control": "Year", "model": "tariff"}
    with fits_in_this_process():
        return rt.tune(table, "y", **usual | arguments, space={}, folds=1, progress=False)


@pytest.fixture(scope="module")
def result(table):
    return study(table)


def relativities(result, column):
    rows = result.tariff.table.query("column_1 == @column")
    return rows.set_index("band_1").relativity


def with_zone(result, level, value):
    rows = result.tariff.table
    rows.loc[(rows.column_1 == "zone") & (rows.band_1 == level), "relativity"] = value
    return rows


@pytest.mark.parametrize("digits", [None, 2])
def test_without_edits_the_tariff_stays(result, table, digits, tmp_path):
    result.tariff.export(tmp_path / "t.xlsx", digits=digits)
    revised = rt.revise(result, tmp_path / "t.xlsx", table)
    assert revised.edits.empty
    np.testing.assert_allclose(
        revised.predict(table), result.predict(table), rtol=0.01 if digits else 1e-7
    )
    assert "Nothing was edited" in str(revised)


def test_an_edit_is_held_the_rest_makes_up_for_it_and_the_cost_is_measured(result, table, tmp_path):
    edited = with_zone(result, "a", 0.6 * relativities(result, "zone")["a"])
    revised = rt.revise(result, edited, table, out=tmp_path)
    held = edited.query("band_1 == 'a'").relativity.item()
    assert relativities(revised, "zone")["a"] == pytest.approx(held, rel=1e-12)
    assert revised.edits[["table", "band", "change"]].to_numpy().tolist() == [["zone", "a", "held"]]
    assert revised.actual_over_expected == pytest.approx(1, abs=1e-9)
    np.testing.assert_allclose(revised.tariff.predict(table), revised.predict(table), rtol=1e-12)
    # The young are mostly in that zone, so their relativity takes up some of the cut.
    assert relativities(revised, "age").iloc[0] > relativities(result, "age").iloc[0]
    gain, _, high = revised.comparisons.set_index("against").loc["unedited"]
    assert gain == pytest.approx(result.test["model"] - revised.test["model"])
    assert high < 0
    assert f"The edits cost {-gain:+.3g} (" in str(revised).split("\n")[1]
    stored = rt.load_result(tmp_path)
    assert str(stored) == str(revised)
    assert pd.read_csv(tmp_path / "edits.csv").after[0] == pytest.approx(held)
    again = rt.revise(stored, with_zone(stored, "h", 0.2), table)
    assert relativities(again, "zone")[["a", "h"]].tolist() == pytest.approx([held, 0.2])


def test_a_level_that_is_given_anothers_relativity_stays_in_its_group(result, table):
    revised = rt.revise(result, with_zone(result, "h", relativities(result, "zone")["d"]), table)
    assert relativities(revised, "zone")["h"] == relativities(revised, "zone")["d"]


def test_new_bands_are_kept_and_fitted(result, table):
    rows = result.tariff.table
    ages = rows[rows.column_1 == "age"]
    bands = ages.iloc[[0, 0, 0, -1]].assign(from_1=[18, 30, 55, np.nan], relativity=1.0)
    bands["band_1"] = ["18-29", "30-54", "55+", "(missing)"]
    new = pd.concat([rows[rows.column_1 != "age"], bands])
    coarse = rt.revise(result, new, table)
    assert list(relativities(coarse, "age").index) == list(bands.band_1)
    assert "bands" in set(coarse.edits.change)
    oldest = ages[-2:-1].assign(from_1=79)
    finer = rt.revise(result, pd.concat([rows, oldest]), table)
    assert finer.edits.change.tolist() == ["bands"]
    assert relativities(finer, "age")["79+"] != relativities(finer, "age").iloc[-3]


def test_an_added_level_a_removed_table_and_an_edited_base_are_followed(result, table):
    rows = result.tariff.table.query("column_1 != 'fuel'")
    added = rows[rows.band_1 == "a"].assign(band_1="new", relativity=3.0)
    rows.loc[0, "relativity"] *= 1.1
    revised = rt.revise(result, pd.concat([rows, added]), table)
    assert revised.tariff.table.relativity[0] == pytest.approx(rows.relativity[0])
    assert relativities(revised, "zone")["new"] == pytest.approx(3)
    assert revised.edits.table.tolist() == ["zone", "fuel", "base"]
    assert revised.predict(table[:1].assign(fuel="x")) == revised.predict(
        table[:1].assign(fuel="y")
    )


def test_distilled_tables_are_revised_toward_their_model(table):
    trees = study(table, model="lightgbm")
    assert "The tables price a test policy" in str(trees)
    revised = rt.revise(trees, with_zone(trees, "h", 0.3), table)
    assert relativities(revised, "zone")["h"] == pytest.approx(0.3)
    assert "The model is its rating tables" in str(revised)


def test_a_constraint_holds_and_an_edit_against_it_is_refused(table):
    result = study(table, monotone={"age": "-"}, refit=True)
    revised = rt.revise(result, with_zone(result, "a", 0.5), table)
    assert relativities(revised, "age")[:-1].is_monotonic_decreasing
    assert revised.actual_over_expected == pytest.approx(1, abs=1e-9)
    rows = result.tariff.table
    rows.loc[1, "relativity"] = 0.1
    with pytest.raises(rt.InputError, match="monotone in 'age'"):
        rt.revise(result, rows, table)


def test_another_table_or_a_foreign_column_is_refused(result, table):
    with pytest.raises(rt.InputError, match="not the table of the study"):
        rt.revise(result, result.tariff, table[:-1])
    with pytest.raises(rt.InputError, match="'colour', which is no categorical feature"):
        rt.revise(result, result.tariff.table.replace({"column_1": {"fuel": "colour"}}), table)


def test_the_command_revises_into_a_new_folder_only(result, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result.save("study", report=False)
    table.to_parquet("policies.parquet")
    with_zone(result, "b", 2.5).to_csv("edited.csv", index=False)
    command = ["revise", "study", "edited.csv", "policies.parquet", "--out"]
    assert "holds a study with other edits" in invoke(*command, "study").output
    assert "zone b is held at 2.5" in invoke(*command, "new").output
    assert "before the edits" in (tmp_path / "new" / "report.html").read_text()

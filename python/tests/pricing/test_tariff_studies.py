"""The tariff model in studies: tuned, stored, built on, and run from the command."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from support import CLAIMS, cells_of, fits_in_this_process, invoke, one_run

pytestmark = pytest.mark.filterwarnings("ignore:.*neutral value")


@pytest.fixture(scope="module")
def table():
    table = rt.simulate_portfolio(20_000, seed=4).drop(columns="TrueFrequency")
    return table.assign(test=table.index % 5 == 0)


@pytest.fixture(scope="module")
def tuned(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tariff")
    with fits_in_this_process():
        rt.tune(table, **CLAIMS, model="tariff", budget=8, folds=2, test_column="test", out=folder)
    return rt.load_result(folder)


def test_the_model_is_exactly_its_tables_and_beats_the_glm(tuned, table):
    rows = table.astype({"Region": str, "VehBrand": str, "DrivAge": float})
    rows.loc[:99, "Region"], rows.loc[50:149, "VehBrand"], rows.loc[:9, "DrivAge"] = (
        "x",
        "y",
        np.nan,
    )
    np.testing.assert_allclose(tuned.tariff.predict(rows), tuned.predict(rows), rtol=1e-14)
    assert tuned.test["model"] < tuned.test["glm"] - 0.003
    assert set(tuned.best) == {"shrinkage", "smoothing", "evidence", "bins"}
    assert f"is its rating tables: {cells_of(tuned.tariff.table)} cells" in str(tuned)


def test_the_curve_of_sizes_tells_what_max_cells_would_give(tuned, table):
    sizes = tuned.sizes.set_index("max_cells")
    assert sizes.cells.is_monotonic_increasing
    assert (sizes.cells[:-1].to_numpy() <= sizes.index[:-1]).all()
    assert sizes.deviance.iloc[-1] == pytest.approx(tuned.runs.loss.min(), abs=3e-4)
    params = tuned.best | {"max_cells": 20}
    with fits_in_this_process():
        small = one_run(table, model="tariff", space={}, params=params, folds=2, test_column="test")
    assert small.runs.loss.item() == pytest.approx(sizes.deviance[20], rel=1e-12)
    assert len(small.tariff.cells) <= 20
    assert list(tuned.charts["sizes"].data.x[: len(sizes)]) == list(sizes.cells)


@pytest.mark.usefixtures("in_this_process")
def test_settings_given_as_sets_arrays_and_dates_are_repeated_from_the_study_file(table, tmp_path):
    table = table.assign(Start=np.datetime64("2020-01-01") + np.arange(len(table)) % 900)[:5000]
    params = {
        "bands": {"Start": pd.to_datetime(["2021-01-01"]), "DrivAge": np.array([25, 40])},
        "interactions": {("DrivAge", "VehGas"), ("VehAge", "VehGas")},
    }
    first = one_run(table, model="tariff", params=params, space={}, out=tmp_path)
    again = rt.tune_study(tmp_path / "repeat.toml", data=table, progress=False)
    np.testing.assert_array_equal(again.predict(table), first.predict(table))


def test_a_time_limit_that_ends_the_search_leaves_a_curve_of_sizes(table):
    with fits_in_this_process():
        result = one_run(table[:4000], model="tariff", budget=400, time_limit=12)
    assert len(result.runs) < 400
    assert len(result.sizes) > 3


def test_the_automatic_glm_is_the_tariff_without_interactions(table):
    features, given = table.iloc[:, 2:-1], {"y": table.ClaimNb, "exposure": table.Exposure}
    glm = rt.GLM().fit(features, **given)
    tariff = rt.TariffModel(max_interactions=0).fit(features, **given)
    np.testing.assert_array_equal(glm.predict(features), tariff.predict(features))
    region = tariff.tariff_.table.set_index("band_1").relativity["R9"]
    assert np.exp(glm.coefficients_["Region[R9]"]) == pytest.approx(region)


def test_a_cann_starts_at_the_tariff_and_is_still_compared_with_the_glm(table):
    study = {"space": {}, "test_column": "test"}
    with fits_in_this_process():
        tariff = one_run(table, model="tariff", **study)
        params = {"base": "tariff", "epochs": 0, "seeds": 1}
        cann = one_run(table, model="cann", params=params, **study)
    assert cann.test == pytest.approx(tariff.test, rel=1e-9)


def test_auto_hands_over_a_tariff_as_it_is(table):
    with fits_in_this_process():
        result = rt.auto(
            table, **CLAIMS, models=["forest", "tariff"], budget=14, folds=1, ensemble="none"
        )
    assert (result.default["model"], result.best["model"]) == ("forest", "tariff")
    np.testing.assert_allclose(result.tariff.predict(table), result.predict(table), rtol=1e-14)
    assert len(result.sizes) > 4


def test_the_command_takes_every_role_and_setting_and_repeats_the_study(table, tmp_path):
    rng = np.random.default_rng(0)
    table = table.assign(Long=rng.random(len(table)).round(3), Lat=rng.random(len(table)).round(3))
    table = table.assign(Model=table.VehBrand.astype(str) + table.VehPower.astype(str))
    table["ClaimNb"] += rng.poisson(0.2 * table.Long * table.Exposure)
    table.to_csv(data := tmp_path / "policies.csv", index=False)
    flags = (
        "--target ClaimNb --exposure Exposure --model tariff --budget 1 --folds 1 "
        "--coordinates Long,Lat --nested Model:VehBrand --ordered VehGas:Regular<Diesel "
        '--monotone VehGas:-,BonusMalus:+ --param max_cells=40 --param bands={"DrivAge":[25,40]} '
        "--param forbidden=VehAge:VehBrand"
    )
    with fits_in_this_process():
        first = invoke("tune", data, *flags.split(), "--out", tmp_path / "a")
        again = invoke(
            "tune", data, "--study", tmp_path / "a" / "repeat.toml", "--out", tmp_path / "b"
        )
    assert (first.exit_code, again.exit_code) == (0, 0), first.output + again.output
    assert invoke("export", tmp_path / "b", "--out", tmp_path / "t.csv").exit_code == 0
    tables = pd.read_csv(tmp_path / "t.csv")
    assert cells_of(tables) <= 40
    assert tables.table.str.contains("Long x Lat").any()
    assert not tables.table.str.contains("VehAge x VehBrand").any()
    assert "25-39" in set(tables.band_1)
    np.testing.assert_allclose(
        tables.relativity, rt.load_result(tmp_path / "a").tariff.table.relativity
    )


@pytest.mark.realdata
def test_a_portfolio_with_thousands_of_communes_gets_a_small_tariff():
    data_folder = Path(os.environ["RSMTUNE_DATA"])
    policies, claims = (
        rt.read_table(data_folder / "casdatasets-current" / f"pg17train{name}.rda")
        for name in ("pol", "claim")
    )
    keys = claims.id_client.astype(str) + "-" + claims.id_vehicle.astype(str)
    counts = policies.id_policy.astype(str).map(keys.value_counts()).fillna(0)
    features = policies.filter(regex="^(pol|drv|vh)_")
    assert 20 < len(rt.TariffModel().fit(features, counts).tariff_.cells) < 300


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize(
    "role", [{"ordered": {"Seen": ["no", "yes"]}}, {"nested": {"Seen": "VehGas"}}]
)
def test_a_role_that_only_types_a_column_does_not_let_a_leak_in(table, role):
    table = table.assign(Seen=np.where(table.ClaimNb > 0, "yes", "no"))
    result = one_run(table, model="tariff", space={}, test_column="test", **role)
    assert any("Left out 'Seen'" in note for note in result.notes)
    assert "Seen" not in set(result.tariff.table.column_1)


@pytest.mark.usefixtures("in_this_process")
def test_levels_in_another_order_are_another_study(table, tmp_path):
    levels = sorted(table.Region.unique())

    def run(order):
        typed = table.assign(Region=pd.Categorical(table.Region, order, ordered=True))
        return one_run(typed[:3000], model="tariff", space={}, test_column="test", out=tmp_path)

    run(levels)
    with pytest.raises(rt.StudyError, match="other orders"):
        run(levels[1:] + levels[:1])


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("glm", ["auto", "Region"])
def test_a_grouped_level_without_learning_rows_takes_its_groups_price(table, glm):
    region = table.Region.astype(str)
    levels = sorted(region.unique())
    table = table.assign(Region=region.mask(table.test & (table.index < 200), "late"))
    params = {"groups": {"Region": [[*levels[:2], "late"], levels[2:]]}}
    result = one_run(table, model="tariff", space={}, params=params, test_column="test", glm=glm)
    rows = table.iloc[[1, 1, 1]].assign(Region=["late", levels[0], levels[2]])
    late, same, other = result.tariff.predict(rows)
    assert late == same != other
    np.testing.assert_allclose(result.predict(rows), [late, same, other])


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("model", ["tariff", "glm", "cann"])
def test_a_monotone_level_without_rows_keeps_its_place(table, model):
    classes = pd.qcut(table.BonusMalus.rank(method="first"), 4, labels=list("bcef")).astype(str)
    table = table.drop(columns="BonusMalus").assign(Class=classes)
    roles = {"ordered": {"Class": list("abcdefg")}, "monotone": {"Class": "+"}}
    params = {"epochs": 2} if model == "cann" else {}
    result = one_run(table, model=model, space={}, params=params, test_column="test", **roles)
    prices = result.predict(table.iloc[[0] * 7].assign(Class=list("abcdefg")))
    assert (np.diff(prices) >= 0).all()
    assert prices[-1] > 1.2 * prices[0]


def test_rows_of_one_policyholder_are_less_evidence_than_independent_ones(table):
    rows = np.repeat(np.arange(5000), 6)

    def error(**group):
        fitted = rt.TariffModel(groups={"Region": [[table.Region[0]]]}).fit(
            table[["Region"]].iloc[rows], table.ClaimNb[rows], table.Exposure[rows], **group
        )
        return fitted.tariff_.cells.std_error.max()

    assert error(group=rows) > 1.5 * error()

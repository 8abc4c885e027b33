"""Identifiers, groups, leaks, families and units come from values, and not from names."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.data.leaks import leaking_columns
from support import one_run, portfolio, prepared, with_cell

RNG = np.random.default_rng


def features(table, **roles):
    return list(prepared(table, **roles).portfolio.features)


@pytest.mark.parametrize(
    "values",
    [
        RNG(0).permutation(3000) + 500_000,
        np.sort(RNG(0).choice(40_000, 3000, replace=False)),
        np.arange(3000) * 10,
        RNG(0).integers(10**9, 10**10, 3000),
        with_cell([f"AB-{i}" for i in range(3000)], None),
        with_cell([f"AB-{i}" for i in range(3000)], "AB-1"),
        [f"p{i}@example.org" if i % 3 == 0 else None for i in range(3000)],
    ],
)
def test_an_identifier_is_left_out_whatever_its_name(values):
    table = portfolio().assign(Size=values)
    assert features(table) == ["Age", "Zone"]
    assert "Size" in features(table, keep="Size")


@pytest.mark.parametrize(
    ("ages", "covers"), [(range(18, 91), "a"), (range(18, 101), "ab"), (range(111), "abcdef")]
)
def test_the_ages_of_a_table_of_cells_are_no_identifier(ages, covers):
    cells = pd.MultiIndex.from_product([ages, list(covers)], names=["Age", "Cover"])
    table = cells.to_frame(index=False).assign(Exposure=RNG(0).uniform(100, 900, len(cells)))
    partition = prepared(table.assign(ClaimNb=RNG(1).poisson(table.Exposure / 10)))
    assert list(partition.portfolio.features) == ["Age", "Cover"]
    assert partition.portfolio.group is None


@pytest.mark.parametrize("name", ["IDV", "PolicyNo"])
@pytest.mark.parametrize(
    "values",
    [
        RNG(1).integers(200, 2000, 3000) * 500,
        RNG(1).integers(200, 2000, 3000),
        RNG(1).lognormal(7, 1, 3000).round(),
        RNG(1).random(3000),
    ],
)
def test_a_quantity_is_fitted_whatever_its_name(name, values):
    assert name in features(portfolio().assign(**{name: values}))


def test_a_name_breaks_the_tie_between_scattered_serial_numbers_and_amounts():
    values = RNG(0).choice(5_000_000, 3000, replace=False)
    assert features(portfolio().assign(IDpol=values, IDV=values[::-1])) == ["Age", "Zone", "IDV"]


def panel(numbers, *, with_year):
    """Policies with one to five rows each."""
    first = portfolio(1000).assign(Policy=numbers, Value=RNG(2).lognormal(11, 1, 1000).round())
    years = RNG(3).integers(1, 6, 1000)
    table = pd.concat([first[years > k].assign(Year=2020 + k, Age=first.Age + k) for k in range(5)])
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    return table if with_year else table.drop(columns="Year")


@pytest.mark.parametrize("with_year", [False, True])
@pytest.mark.parametrize("ignore", [(), "Policy"])
@pytest.mark.parametrize("numbers", [np.arange(1000), [f"P{i}" for i in range(1000)]])
def test_a_policys_rows_stay_together(numbers, ignore, with_year):
    table = panel(numbers, with_year=with_year)
    made = prepared(table, ignore=ignore)
    for first, second in [made.final, *made.folds]:
        assert not set(table.Policy[first]) & set(table.Policy[second])
    assert {"Policy", "Value"} & set(made.portfolio.features) == {"Value"}
    assert any("'Policy' belong together" in note for note in made.notes)


def test_rows_stay_together_even_without_the_policys_number():
    table = panel(np.arange(1000), with_year=True)
    made = prepared(table.drop(columns="Policy"))
    assert not set(table.Policy[made.final[0]]) & set(table.Policy[made.final[1]])
    assert "Value" in made.portfolio.features


def test_the_users_own_test_rows_stand_beside_a_group_that_was_found():
    table = panel(np.arange(1000), with_year=True).eval("test = Year == 2024")
    made = prepared(table, test_column="test")
    assert table.test[made.final[1]].all()
    assert any("on both sides" in note for note in made.notes)


def test_postcodes_with_their_coordinates_are_no_policies():
    codes = RNG(0).integers(0, 600, 3000)
    east, north = RNG(1).random((2, 600))[:, codes]
    made = prepared(portfolio().assign(Postcode=[f"Z{c}" for c in codes], east=east, north=north))
    assert "Postcode" in made.portfolio.features
    assert made.portfolio.group is None


@pytest.mark.parametrize("roles", [{}, {"keep": "Email"}, {"audit": "Email"}])
def test_no_rare_value_of_a_nearly_unique_column_is_stored_or_shown(roles, tmp_path, capsys):
    emails = [f"person{i}@example.org" if i % 4 else "unknown" for i in range(3000)]
    table = portfolio().assign(Email=with_cell(emails, None))
    result = one_run(table, out=tmp_path, progress=True, **roles)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    shown = f"{result}{result.evaluate(table)}{capsys.readouterr()}"
    assert not re.search(r"person\d", shown + stored.decode(errors="ignore"))
    assert result.predict(table).sum() == pytest.approx(table.ClaimNb.sum(), rel=0.03)


@pytest.mark.parametrize("family", [None, "gamma"])
@pytest.mark.parametrize("nil_share", [0.1, 0.7])
def test_the_claim_count_is_no_feature_of_the_cost(family, nil_share):
    table = portfolio().assign(Ref=range(3000))
    owners = np.repeat(table.Ref, table.ClaimNb)
    cost = RNG(0).lognormal(7, 1, len(owners)) * (RNG(1).random(len(owners)) > nil_share)
    claims = pd.DataFrame({"Ref": owners, "Cost": cost})
    assert features(table, target="Cost", claims=claims, key="Ref", family=family) == [
        "Age",
        "Zone",
    ]


def test_a_column_that_predicts_claims_implausibly_well_is_a_leak():
    table, rng = portfolio(), RNG(1)
    claimed = table.ClaimNb > 0
    table = table.assign(
        Score=claimed + rng.normal(0, 0.25, 3000),
        Reported=claimed | (rng.random(3000) < 0.03),
        GlassCost=claimed * (rng.random(3000) < 0.2) * rng.lognormal(5, 1, 3000),
        ClaimRef=np.where(claimed, "C" + table.index.astype(str), None),
    )
    assert features(table) == ["Age", "Zone"]


def test_strong_rating_factors_are_no_leaks():
    table, rng = portfolio(20_000), RNG(1)
    table = table.assign(Risk=rng.normal(size=20_000), Covered=rng.random(20_000) < 0.1)
    strong = table.assign(ClaimNb=rng.poisson(0.1 * np.exp(1.5 * table.Risk)))
    only_if_covered = table.assign(ClaimNb=table.ClaimNb * table.Covered)
    for each in (strong, only_if_covered):
        assert features(each) == ["Age", "Zone", "Risk", "Covered"]


@pytest.mark.parametrize("name", ["DiscountedCost", "ClaimNb", "y"])
def test_the_family_does_not_depend_on_the_name(name):
    table = portfolio()
    counts, costs = table.pop("ClaimNb"), RNG(0).gamma(2, 900, 3000).round()
    cells = table.assign(Exposure=RNG(0).lognormal(6, 1, 3000))
    for rows, target, exposure, family in [
        (table, counts * costs, "Exposure", "tweedie"),
        (table, counts, "Exposure", "poisson"),
        (table, costs, None, "gamma"),
        (cells, RNG(0).poisson(0.2 * cells.Exposure), "Exposure", "poisson"),
    ]:
        assert (
            prepared(rows.assign(**{name: target}), target=name, exposure=exposure).family.name
            == family
        )


@pytest.mark.parametrize(("unit", "a_year"), [("days", 365), ("months", 12)])
def test_exposure_in_another_unit_is_refused(unit, a_year):
    table = portfolio()
    other = table.assign(Exposure=np.ceil(table.Exposure * a_year))
    with pytest.raises(rt.InputError, match=f"'Exposure' seems to be in {unit}"):
        prepared(other)
    result = one_run(table)
    for use in (result.predict, result.tariff.predict, result.evaluate):
        with pytest.raises(rt.InputError, match="'Exposure' .* days or months"):
            use(other)
    thrice = result.predict(table.assign(Exposure=3 * table.Exposure))
    np.testing.assert_allclose(thrice, 3 * result.predict(table))


def test_a_total_in_a_frame_is_refused():
    table = portfolio()
    table.loc[3000] = table.sum(numeric_only=True)
    with pytest.raises(rt.InputError, match="is a total; delete it: row 3001"):
        prepared(table)


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("file", "roles", "left_out", "group"),
    [
        ("casdatasets-2017/freMTPL2freq", {}, {"IDpol"}, None),
        ("casdatasets-current/ausprivauto0405", {}, {"ClaimOcc", "ClaimAmount"}, None),
        (
            "casdatasets-current/norauto",
            {"target": "NbClaim", "exposure": "Expo"},
            {"ClaimAmount"},
            None,
        ),
        (
            "casdatasets-current/pg17trainpol",
            {"target": "vh_value", "exposure": None},
            {"id_client", "id_policy"},
            "id_client",
        ),
        (
            "casdatasets-current/fremotor1freq0304a",
            {"target": "TPL", "exposure": None},
            {"IDpol"},
            "IDpol",
        ),
        (
            "casdatasets-current/fremotor1prem0304a",
            {"target": "PremTot", "exposure": None},
            {"IDpol"},
            "IDpol",
        ),
        (
            "LGPIF",
            {"target": "FreqBC", "exposure": None},
            {"PolicyNum", "ClaimBC", "yAvgBC"},
            "PolicyNum",
        ),
    ],
)
def test_no_guard_stops_a_real_table(file, roles, left_out, group):
    table = rt.read_table(Path(os.environ["RSMTUNE_DATA"]) / f"{file}.rda")
    result = one_run(table, **roles)
    with_roles = set((({"target": "ClaimNb", "exposure": "Exposure"}) | roles).values())
    assert set(table) - with_roles - set(result.model.schema.names) == left_out
    assert [note.split("'")[1] for note in result.notes if "`group`" in note] == [group] * bool(
        group
    )
    if file.endswith("fremotor1freq0304a"):
        # Its only features are the year and the other perils' claims, which say next to nothing.
        assert result.test["model"] == pytest.approx(result.test["null"], rel=1e-3)
    else:
        assert result.test["model"] < result.test["null"]


def test_a_strong_feature_of_two_common_classes_is_no_leak():
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"strong": rng.normal(size=4000)})
    outcome = 1.0 * (features.strong + rng.normal(0, 0.45, 4000) > 0)
    features["copy"] = outcome * rng.uniform(1, 2, 4000)
    assert leaking_columns(features, [outcome.to_numpy()], None, twins=False) == ["copy"]

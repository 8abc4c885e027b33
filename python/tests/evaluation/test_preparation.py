import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from support import prepared


def partition(table, folds=4, **roles):
    return prepared(table, folds=folds, twins=True, **roles)


def changed(table, column, rows, value):
    table = table.astype({column: object if isinstance(value, str) else float})
    table.loc[rows, column] = value
    return table


def test_splits_are_disjoint_and_stratified(policies):
    made = partition(policies)
    scored = [score for _, score in made.folds]
    assert sorted(np.concatenate([*scored, made.final[1]])) == list(range(len(policies)))
    assert len(made.final[1]) == 1200
    assert np.ptp([(policies.ClaimNb[rows] > 0).sum() for rows in [*scored, made.final[1]]]) <= 1
    assert all(not set(train) & {*score, *made.final[1]} for train, score in made.folds)


def test_a_group_is_never_divided(policies):
    table = policies.assign(holder=[f"h{i % 900}" for i in range(len(policies))])
    made = partition(table, group="holder")
    assert all(
        not set(table.holder[a]) & set(table.holder[b]) for a, b in [made.final, *made.folds]
    )
    with pytest.raises(rt.InputError, match="both sides"):
        partition(table.assign(test=table.index < 500), group="holder", test_column="test")


@pytest.mark.parametrize(
    ("periods", "tested"),
    [
        (np.arange(6000) % 10 + 2010, 600),
        ((pd.Timestamp("2020") + pd.to_timedelta(np.arange(6000) % 500, "D")).astype(str), 1200),
    ],
)
def test_time_tests_on_the_latest_period(policies, periods, tested):
    made = partition(policies.assign(when=periods), time="when")
    learning, test = (np.asarray(periods)[rows] for rows in made.final)
    assert learning.max() < test.min()
    assert len(test) == tested
    assert "when" not in made.portfolio.features


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("ClaimNb", [2, 9], -1), r"'ClaimNb' must not be negative .*rows 3 \(-1.0\), 10"),
        (("ClaimNb", [4], "two"), r"'ClaimNb' must be numeric: row 5 \(two\)"),
        (("ClaimNb", [4], np.nan), "must not be missing: row 5"),
        (("ClaimNb", slice(None), 0), "one value"),
        (("Exposure", [0], -0.5), "'Exposure' must not be negative: row 1"),
        (("Exposure", slice(None), 0), "is zero although 'ClaimNb' is not"),
        (("Density", [7], np.inf), "'Density' must be finite: row 8"),
        (("Density", [7], "12O"), "numbers and text.*row 8"),
    ],
)
def test_bad_values_are_refused_by_column_and_row(policies, change, message):
    with pytest.raises(rt.InputError, match=message):
        partition(changed(policies, *change))


def test_names_are_matched_in_any_case_or_corrected(policies):
    assert partition(policies, target="claimnb").roles.target == "ClaimNb"
    with pytest.raises(rt.InputError, match="no column 'Exposur' .*Did you mean 'Exposure'"):
        partition(policies, exposure="Exposur")


def test_empty_rows_and_identifiers_are_set_aside(policies):
    table = changed(policies, "Exposure", policies.index[policies.ClaimNb == 0][:3], 0)
    made = partition(table.assign(IDpol=table.index + 7, Ref="P" + table.index.astype(str)))
    assert made.portfolio.features.shape == (5997, 8)
    assert len(made.notes) == 3


def test_given_folds_must_leave_the_test_rows_alone(policies):
    rows = np.arange(6000)
    assert (
        partition(policies, [(rows[:3000], rows[3000:5000])]).final[1].tolist()
        == rows[5000:].tolist()
    )
    with pytest.raises(rt.InputError, match="must choose nothing"):
        partition(
            policies.assign(test=rows > 4000), [(rows[:3000], rows[3000:5000])], test_column="test"
        )
    with pytest.raises(rt.InputError, match="also trains on"):
        partition(policies, [(rows[:3000], rows[2000:])])


@pytest.mark.parametrize(
    ("make", "exposure", "family"),
    [
        (lambda n, size: n, "Exposure", "poisson"),
        (lambda n, size: n, None, "poisson"),
        (lambda n, size: n > 0, "Exposure", "binomial"),
        (lambda n, size: n.clip(upper=1), None, "binomial"),
        (lambda n, size: n * size.round(), "Exposure", "tweedie"),
        (lambda n, size: size.round(), None, "gamma"),
        (lambda n, size: np.log(size), None, "gaussian"),
    ],
)
def test_the_family_is_inferred(policies, make, exposure, family):
    size = np.random.default_rng(0).lognormal(7, 1, len(policies))
    table = policies.assign(y=make(policies.ClaimNb, size))
    assert partition(table, target="y", exposure=exposure, ignore="ClaimNb").family.name == family


def test_columns_that_give_the_target_away_are_named_and_left_out(policies):
    rng, claimed = np.random.default_rng(0), policies.ClaimNb > 0
    table = policies.assign(
        Paid=claimed * rng.lognormal(7, 1, 6000) * (rng.random(6000) < 0.75),
        Cause=np.where(claimed, "storm", None),
        PolicyNum=policies.index // 4,
        Rare=policies.DrivAge > 85,
    )
    made = partition(table)
    assert set(table) - set(made.portfolio.features) == {
        "ClaimNb",
        "Exposure",
        "Paid",
        "Cause",
        "PolicyNum",
    }
    assert all(
        any(repr(name) in note for note in made.notes) for name in ("Paid", "Cause", "PolicyNum")
    )
    assert "Paid" in partition(table, keep="Paid").portfolio.features
    cost = policies.assign(y=rng.lognormal(7, 1, 6000)).eval("taxed = 1.2 * y")
    assert "taxed" not in partition(cost, target="y", exposure=None).portfolio.features


def test_limits_are_refused_at_once(policies, monkeypatch):
    wide = pd.concat([policies[:30], pd.DataFrame(np.ones((30, 1000)))], axis=1)
    with pytest.raises(rt.InputError, match="1,008 features; the limit is 1,000"):
        partition(wide)
    monkeypatch.setattr("rsmtune.data.selection.MAX_LEVELS", 9)
    with pytest.raises(rt.InputError, match="'Region' has 10 levels"):
        partition(policies)
    monkeypatch.setattr("rsmtune.data.portfolio.MAX_ROWS", 5000)
    with pytest.raises(rt.InputError, match="6,000 rows; the limit"):
        partition(policies)


def test_how_each_column_was_read_is_shown(policies):
    lines = partition(changed(policies, "VehAge", [1, 2], np.nan)).describe()
    assert {"  Exposure: exposure", "  VehGas: 2 levels (Diesel, Regular)"} <= set(lines)
    assert "  VehAge: numbers from 0 to 30, 2 missing" in lines


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d-%m-%Y %H:%M"])
def test_local_dates_are_the_same_days(policies, form):
    days = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(np.arange(6000) % 500, "D"))
    read = partition(policies.assign(start=days.dt.strftime(form))).portfolio.features.start
    assert read.equals(partition(policies.assign(start=days)).portfolio.features.start)


def test_dates_that_hide_their_order_are_refused(policies):
    with pytest.raises(rt.InputError, match="day or the month first"):
        partition(policies.assign(start=["01/02/2020", "01/03/2020"] * 3000))


def test_spellings_of_a_word_are_one_level_but_codes_keep_their_case(policies):
    words = ["Île", "Île", "ÎLE", "I\u0302le", "a", "A"] * 1000
    levels = partition(policies.assign(area=words)).portfolio.features.area.value_counts()
    assert levels.to_dict() == {"Île": 4000, "A": 1000, "a": 1000}

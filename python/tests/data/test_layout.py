import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.data.roles import Roles
from rsmtune.study.layout import Layout


def layout(table, folds=4, family=None, **roles):
    roles = Roles(**{"target": "ClaimNb", "exposure": "Exposure"} | roles)
    return Layout.of(
        table,
        roles,
        family=family,
        tweedie_power=1.5,
        folds=folds,
        test_share=0.2,
        seed=0,
        fold_features=None,
    )


def changed(table, column, rows, value):
    table = table.astype({column: object if isinstance(value, str) else float})
    table.loc[rows, column] = value
    return table


def test_splits_are_disjoint_and_stratified(policies):
    made = layout(policies)
    scored = [score for _, score in made.folds]
    assert sorted(np.concatenate([*scored, made.final[1]])) == list(range(len(policies)))
    assert len(made.final[1]) == 1200
    assert np.ptp([(policies.ClaimNb[rows] > 0).sum() for rows in [*scored, made.final[1]]]) <= 1
    assert all(not set(train) & {*score, *made.final[1]} for train, score in made.folds)


def test_a_group_is_never_divided(policies):
    table = policies.assign(holder=[f"h{i % 900}" for i in range(len(policies))])
    made = layout(table, group="holder")
    assert all(
        not set(table.holder[a]) & set(table.holder[b]) for a, b in [made.final, *made.folds]
    )
    with pytest.raises(rt.InputError, match="both sides"):
        layout(table.assign(test=table.index < 500), group="holder", test_column="test")


@pytest.mark.parametrize(
    ("periods", "tested"),
    [
        (np.arange(6000) % 10 + 2010, 600),
        ((pd.Timestamp("2020") + pd.to_timedelta(np.arange(6000) % 500, "D")).astype(str), 1200),
    ],
)
def test_time_tests_on_the_latest_period(policies, periods, tested):
    made = layout(policies.assign(when=periods), time="when")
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
        layout(changed(policies, *change))


def test_names_are_matched_in_any_case_or_corrected(policies):
    assert layout(policies, target="claimnb").roles.target == "ClaimNb"
    with pytest.raises(rt.InputError, match="no column 'Exposur' .*Did you mean 'Exposure'"):
        layout(policies, exposure="Exposur")


def test_empty_rows_and_identifiers_are_set_aside(policies):
    table = changed(policies, "Exposure", policies.index[policies.ClaimNb == 0][:3], 0)
    made = layout(table.assign(IDpol=table.index + 7, Ref="P" + table.index.astype(str)))
    assert made.portfolio.features.shape == (5997, 8)
    assert len(made.notes) == 3


def test_given_folds_must_leave_the_test_rows_alone(policies):
    rows = np.arange(6000)
    assert (
        layout(policies, [(rows[:3000], rows[3000:5000])]).final[1].tolist() == rows[5000:].tolist()
    )
    with pytest.raises(rt.InputError, match="must choose nothing"):
        layout(
            policies.assign(test=rows > 4000), [(rows[:3000], rows[3000:5000])], test_column="test"
        )
    with pytest.raises(rt.InputError, match="also trains on"):
        layout(policies, [(rows[:3000], rows[2000:])])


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
    assert layout(table, target="y", exposure=exposure).family.name == family

"""Later experience raises an alarm when something has changed, and seldom otherwise."""

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from support import fits_in_this_process, policies_with


def year(seed, rows=10_000, change=lambda _: 1):
    """Policies and their single claims, whose sizes have a heavy tail."""
    table = policies_with(
        lambda t: 0.15 * np.exp((t.age < 30) / 2 - (t.zone < "c") / 3) * change(t),
        rows=rows,
        seed=seed,
    )
    owners = np.repeat(table.index, table.y)
    costs = 1000 * (0.2 + np.random.default_rng([seed, 1]).pareto(1.5, len(owners)))
    policies = table.drop(columns=["rate", "y"]).assign(id=table.index)
    return policies, pd.DataFrame({"id": owners, "cost": costs})


def study(policies, claims, **arguments):
    usual = {"exposure": "years", "model": "tariff", "space": {}, "folds": 1, "progress": False}
    with fits_in_this_process():
        return rt.tune(policies, "cost", claims=claims, **usual | {"key": "id"} | arguments)


@pytest.fixture(scope="module")
def capped():
    return study(*year(0, 40_000), cap=0.98)


def evaluated(result, policies, claims):
    return result.evaluate(policies, claims=claims)


@pytest.mark.parametrize("cap", [None, 0.98])
def test_years_without_drift_are_seldom_flagged(cap):
    flagged = []
    for seed in range(4):
        result = study(*year(seed, 20_000), cap=cap)
        for later in range(10):
            found = evaluated(result, *year(100 + 10 * seed + later))
            flags = (found.overall.flagged, found.segments.flagged, found.drift.drifted)
            flagged.append(any(each.any() for each in flags))
    assert np.mean(flagged) <= 0.1


def test_a_segment_that_has_changed_is_flagged(capped):
    found = evaluated(capped, *year(1, 30_000, lambda t: 1 + (t.zone == "h")))
    assert ["zone", "h"] in found.segments.query("flagged")[["column", "band"]].to_numpy().tolist()
    assert "further off than chance explains, capped:\n" in str(found)


def test_one_large_claim_is_excess_and_flags_nothing(capped):
    policies, claims = year(2)
    claims.loc[0, "cost"] = 5e6
    found = evaluated(capped, policies, claims)
    total, cap = found.overall.iloc[0], capped.model.cap
    assert (total.claims, total.excess_claims) == (len(claims), (claims.cost > cap).sum())
    assert total.capped_actual == pytest.approx(claims.cost.clip(upper=cap).sum())
    assert total.capped_actual + total.excess_actual == pytest.approx(claims.cost.sum())
    assert total.expected == pytest.approx(capped.predict(policies).sum())
    assert total.expected / total.capped_expected == pytest.approx(capped.model.loading)
    assert total.ratio > 2
    assert not total.flagged
    assert not found.segments.flagged.any()


def test_a_year_without_large_claims_is_no_alarm(capped):
    policies, claims = year(3)
    total = evaluated(
        capped, policies, claims.assign(cost=claims.cost.clip(upper=capped.model.cap))
    ).overall
    assert total.ratio[0] < 0.9
    assert total.conf_high[0] > 1
    assert not total.flagged[0]


def test_dislocation_is_given_at_equal_totals_and_as_charged(capped):
    renewals = year(4, 2000)[0]
    rates = capped.predict(renewals, rate=True)
    found = capped.dislocation(renewals.assign(premium=1.25 * rates), "premium")
    assert found.level == pytest.approx(0.8)
    changes = found.changes.set_index("basis")
    assert dict(changes.band) == {"equal totals": "-2% to +2%", "as charged": "-25% to -10%"}
    charged = renewals.assign(
        premium=rates * renewals.years * np.where(renewals.fuel == "x", 1.1, 1)
    )
    by_fuel = capped.dislocation(charged, "premium", premium_is_amount=True).segments
    by_fuel = by_fuel.query("column == 'fuel' and basis == 'as charged'")
    assert by_fuel.change.tolist() == pytest.approx([1 / 1.1 - 1, 0])
    with pytest.raises(rt.InputError, match="must be positive"):
        capped.dislocation(renewals.assign(premium=0), "premium")


def test_claims_join_by_policy_and_year_and_a_note_gives_the_share_that_is_lost():
    years = [[each.assign(Year=2020 + n) for each in year(n, 3000)] for n in range(2)]
    policies, claims = (pd.concat(each, ignore_index=True) for each in zip(*years, strict=True))
    stray = pd.DataFrame({"id": [1], "Year": [2019], "cost": [claims.cost.sum() / 3]})
    with pytest.raises(rt.InputError, match="name the year in `key` too"):
        study(policies, claims)
    result = study(policies, pd.concat([claims, stray]), key=["id", "Year"], control="Year")
    assert "25.0% of all that was paid" in str(result)
    assert result.study["roles"]["group"] == "id"
    found = evaluated(result, *years[1])
    assert found.overall.actual[0] == pytest.approx(years[1][1].cost.sum())

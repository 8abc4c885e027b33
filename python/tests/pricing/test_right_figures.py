"""What is shown is what is priced, and intervals hold on a few claims."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rsmtune.data.portfolio import Portfolio
from rsmtune.models.families import find_family
from rsmtune.models.metrics import Actuals
from rsmtune.pricing.segments import Segments, actual_expected
from support import one_run, portfolio


def ratios(family, target, mean, segment):
    rows = Portfolio(pd.DataFrame(), target.astype(float), np.arange(len(target)))
    book = Actuals.of(find_family(family, has_exposure=False), rows)
    cut = Segments("x", "feature", segment, list(map(str, range(segment.max() + 1))))
    return actual_expected(book, np.full(len(target), np.log(mean)), [cut])


def test_intervals_of_few_counts_are_garwoods():
    counts = np.random.default_rng(0).poisson(0.01, 400_000)
    table = ratios("poisson", counts, 0.01, np.arange(400_000) // 200).query("actual <= 2")
    exact_high = stats.chi2.ppf(0.975, 2 * table.actual + 2) / 2 / table.expected
    exact_low = np.nan_to_num(stats.chi2.ppf(0.025, 2 * table.actual)) / 2 / table.expected
    assert np.median(table.conf_high / exact_high) == pytest.approx(1, abs=0.02)
    assert np.abs(table.conf_low - exact_low).median() < 0.002


@pytest.mark.parametrize("family", ["poisson", "tweedie", "gamma"])
@pytest.mark.parametrize("claims", [2, 10])
@pytest.mark.parametrize("truth", [1, 2])
def test_intervals_cover_on_a_few_claims_and_stay_positive(family, claims, truth):
    rng, size = np.random.default_rng(0), claims if family == "gamma" else 100
    segment = np.arange(2000 * size) // size
    # One segment in ten departs from the model.
    factor = np.where(segment % 10 == 0, truth, 1)
    counts = rng.poisson(factor * claims / size)
    target, mean = {
        "poisson": (counts, claims / size),
        "tweedie": (counts * rng.lognormal(-0.5, 1, len(counts)), claims / size),
        "gamma": (factor * rng.gamma(1, 1, len(counts)), 1),
    }[family]
    table = ratios(family, target, mean, segment)[::10]
    assert table.conf_low.min() >= 0
    assert ((table.conf_low <= truth) & (truth <= table.conf_high)).mean() > 0.92


def test_the_summary_and_the_report_state_the_loading_of_the_refitted_model(tmp_path):
    table = portfolio().assign(Ref=range(3000))
    owners = np.repeat(table.Ref, table.pop("ClaimNb"))
    claims = pd.DataFrame(
        {"Ref": owners, "Cost": np.random.default_rng(1).lognormal(7, 1.2, len(owners))}
    )
    study = {"target": "Cost", "claims": claims, "key": "Ref", "cap": 3000}
    before = one_run(table, **study)
    result = one_run(table, **study, refit=True, out=tmp_path)
    loading = claims.Cost.sum() / claims.Cost.clip(upper=3000).sum()
    for text in (str(result), (tmp_path / "report.html").read_text()):
        assert f"loading of {loading:.4f}" in text
        assert f"{before.model.loading:.4f}" not in text
    assert f"{before.model.loading:.4f}" not in json.dumps(result.notes)
    assert not result.review["partial_dependence"].equals(before.review["partial_dependence"])


@pytest.mark.parametrize("model", ["glm", "lightgbm"])
def test_band_edges_survive_the_fifteen_digits_of_a_spreadsheet(model, tmp_path):
    table = portfolio().assign(Age=lambda t: np.log(t.Age // 4 * 500 / 3))
    tariff = one_run(table, model=model, ignore="Zone").tariff
    tariff.export(tmp_path / "t.xlsx")
    bands = pd.read_excel(tmp_path / "t.xlsx", "1 Age", engine="openpyxl").dropna(subset="from_1")
    edges = [float(f"{edge:.15g}") for edge in bands.from_1]
    looked_up = bands.relativity.to_numpy()[np.searchsorted(edges[1:], table.Age, side="right")]
    assert np.ptp(tariff.predict(table, rate=True) / looked_up) < 1e-12

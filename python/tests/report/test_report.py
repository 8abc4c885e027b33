import csv
import os
import re
import subprocess

import numpy as np
import openpyxl
import pytest
from bs4 import BeautifulSoup

import rsmtune as rt
from support import CLAIMS

SCRIPT, FORMULA, MATH = "<script>alert(1)</script>", "=1+1", r"coût $\frac$ + 1"


@pytest.fixture(scope="module")
def study(policies, tmp_path_factory):
    table = policies.rename(columns={"Region": SCRIPT, "BonusMalus": MATH}).assign(
        Ref=policies.index.map("POLICY-{}".format), Value=np.random.default_rng(0).normal(size=6000)
    )
    table[SCRIPT] = table[SCRIPT].cat.rename_categories({"R0": FORMULA})
    # The level must matter, or it would be in no rating table.
    table["ClaimNb"] += (table[SCRIPT] == FORMULA) & (table.index % 4 == 0)
    folder = tmp_path_factory.mktemp("report")
    roles = {"baseline": "VehPower", "audit": "VehGas"}
    result = rt.tune(
        table, **CLAIMS, **roles, model="glm", budget=20, folds=1, workers=1, out=folder
    )
    return result, folder, table


def test_the_page_has_every_figure_and_needs_nothing_else(study):
    result, folder, table = study
    kinds = "sensitivity effects half_normal progress descent contour surface interaction residuals"
    kinds += " lift double_lift lorenz calibration importance dislocation departures"
    kinds += " actual_expected partial_dependence relativities"
    assert {name.partition(":")[0] for name in result.charts} >= set(kinds.split())
    text = (folder / "report.html").read_text()
    page = BeautifulSoup(text, "html.parser")
    assert len(page("svg")) == len(result.charts)
    assert [line.text for line in page(class_="verdict")] == str(result).split("\n")[:2]
    assert result.study["data"] in page.text
    assert not page(["script", "link", "iframe", "img"])
    assert all(
        target.startswith(("#", "data:")) for target in re.findall(r'(?:href|src)="([^"]*)', text)
    )
    stored = "".join(path.read_text() for path in folder.rglob("*") if path.is_file())
    assert "POLICY-" not in stored
    assert sum(f"{value:.9f}"[:-1] in stored for value in table.Value[:500]) < 10


def test_users_text_stays_text(study, tmp_path):
    result, folder, _ = study
    for html in ((folder / "report.html").read_text(), result._repr_html_()):
        assert "<script" not in html
    words = BeautifulSoup((folder / "report.html").read_text(), "html.parser").text
    assert all(text in words for text in (SCRIPT, FORMULA, MATH))
    result.tariff.export(tmp_path / "tariff.csv")
    result.tariff.export(tmp_path / "tariff.xlsx")
    paths = [*folder.rglob("*.csv"), tmp_path / "tariff.csv"]
    cells = {
        cell for path in paths for row in csv.reader(path.read_text().splitlines()) for cell in row
    }
    assert "'" + FORMULA in cells
    assert not [cell for cell in cells if cell.startswith("=")]
    sheets = openpyxl.load_workbook(tmp_path / "tariff.xlsx")
    assert {
        c.data_type for sheet in sheets for row in sheet for c in row if c.value == FORMULA
    } == {"s"}


def test_figures_are_available_in_python(study):
    result = study[0]
    assert result.plot("lift").axes[0].get_title("left") == "Lift"
    lift = result.charts["lift"].data.query("series == 'actual'")
    assert lift.y.tolist() == result.review["lift"].actual.tolist()
    with pytest.raises(rt.InputError, match="no chart 'pie'"):
        result.plot("pie")


def test_searches_and_factorials_have_reports_too(policies, tmp_path):
    rng, space = np.random.default_rng(0), {"x": rt.Real(-1, 1), "y": rt.Real(-1, 1)}

    def bowl(settings):
        return (settings["x"] - 0.3) ** 2 + (settings["y"] - 0.5) ** 2 + rng.normal(0, 0.01)

    result = rt.minimize(bowl, space, strategy="classical", out=tmp_path / "a", progress=False)
    assert {"descent", "contour", "confirmation"} <= set(result.charts)
    assert "Lack of fit: F =" in (tmp_path / "a/report.html").read_text()
    leading = rt.minimize(bowl, space, budget=24, progress=False).surfaces["leading"]
    np.testing.assert_allclose(
        leading.canonical().stationary_point[["x", "y"]], [0.3, 0.5], atol=0.05
    )
    grid = {"iterations": [5, 10], "depth": [2, 3]}
    rt.factorial_cv(policies, grid=grid, folds=2, **CLAIMS).save(tmp_path / "b")
    assert "Each setting in each fold" in (tmp_path / "b/report.html").read_text()


@pytest.mark.browser
def test_chromium_shows_and_prints_the_page(study, tmp_path):
    result, folder, _ = study
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --no-proxy-server" + " --no-sandbox" * (
        os.getuid() == 0
    )
    command = [
        "chromium",
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}",
    ]
    page = (folder / "report.html").as_uri()
    shown = subprocess.run(
        [*command, "--dump-dom", page], capture_output=True, text=True, timeout=120
    )
    dom = BeautifulSoup(shown.stdout, "html.parser")
    assert (len(dom("svg")), dom("script")) == (len(result.charts), [])
    subprocess.run(
        [*command, f"--print-to-pdf={tmp_path}/r.pdf", page], capture_output=True, timeout=120
    )
    assert 4 <= len(re.findall(rb"/Type\s*/Page\b", (tmp_path / "r.pdf").read_bytes())) <= 14

import csv
import io
import os
import re
import subprocess
from itertools import combinations

import numpy as np
import openpyxl
import pytest
from bs4 import BeautifulSoup
from matplotlib.text import Text

import rsmtune as rt
from support import CLAIMS, fits_in_this_process, policies_with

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
    # A factor's rating table takes the place of its partial dependence.
    # A feature that no price depends on has one of its three figures.
    (unused,) = set(result.model.schema.names) - set(result.tariff.table.column_1)
    figures = sum(not name.startswith("relativities:") for name in result.charts)
    assert len(page("svg")) == figures - 2
    assert unused not in [heading.text for heading in page("h3")]
    headings = [heading.text for heading in page("h2")]
    assert headings[0] == "The tariff"
    assert headings.index("Each rating factor") < headings.index("The experiment")
    assert {len(row.div(recursive=False)) for row in page("section")} == {3}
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
    _, folder, _ = study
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
    assert (len(dom("svg")), dom("script")) == (
        len(BeautifulSoup((folder / "report.html").read_text(), "html.parser")("svg")),
        [],
    )
    subprocess.run(
        [*command, f"--print-to-pdf={tmp_path}/r.pdf", page], capture_output=True, timeout=120
    )
    assert 4 <= len(re.findall(rb"/Type\s*/Page\b", (tmp_path / "r.pdf").read_bytes())) <= 14


LONG = "A_column_whose_name_goes_on_and_on_as_in_a_data_warehouse_"


@pytest.fixture(scope="module")
def wide():
    def rate(t):
        t["long"], t["lat"] = np.random.default_rng(1).uniform(-5, 5, (2, len(t)))
        t["plan"] = [f"P{n % 30 + 1}" for n in range(len(t))]
        t["Year"] = 2019 + t.index // 7 % 4
        young_in_x = (t.age < 35) * (t.fuel == "x")
        return 0.2 * np.exp(
            young_in_x + t.long / 6 + t.index % 30 / 30 + (t.zone < "d") / 2 + t.age / 60
        )

    table = policies_with(rate, "tweedie").assign(
        y=lambda t: 4e6 * t.y, rate=lambda t: 4e6 * t.rate
    )
    table = table.assign(zone="The region that is known as " + table.zone)
    table = table.rename(columns={name: LONG + name for name in ("age", "zone")})
    roles = {"coordinates": ["long", "lat"], "time": "Year", "baseline": "rate"}
    with fits_in_this_process():
        return rt.tune(
            table,
            "y",
            exposure="years",
            model="tariff",
            budget=14,
            folds=1,
            **roles,
            progress=False,
        )


def test_a_wide_study_has_its_map_its_heat_maps_and_levels_in_reading_order(wide):
    kinds = {name.partition(":")[0] for name in wide.charts}
    assert kinds >= {"map", "heat_map", "sizes", "one_way", "stability"}
    assert set(wide.charts["stability:plan"].data.series) == {"2019", "2020", "2021", "2022"}
    assert set(wide.charts["one_way:fuel"].data.series) == {"observed", "fitted", "in force"}
    plans = wide.tariff.table.query("column_1 == 'plan' and column_2.isna()").band_1
    assert list(plans) == [*(f"P{n}" for n in range(1, 31)), "(other)"]
    shown = [int(x[1:]) for x in wide.charts["one_way:plan"].data.x.unique() if x != "(other)"]
    assert shown == sorted(shown)


def drawn_labels(figure):
    """Each text that is drawn, with its box in pixels."""
    boxes, draw = {}, Text.draw

    def recording(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[id(text)] = text.get_text(), text.get_window_extent(renderer).padded(-1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", recording)
        figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
    return list(boxes.values())


def test_no_label_is_clipped_or_overlaps_another(study, wide):
    faults = []
    for name, chart in [*study[0].charts.items(), *wide.charts.items()]:
        labels = drawn_labels(figure := chart.figure())
        assert len(labels) > 3
        page = figure.bbox
        faults += [
            (name, text)
            for text, box in labels
            if not (page.contains(*box.p0) and page.contains(*box.p1))
        ]
        faults += [
            (name, a, b) for (a, one), (b, other) in combinations(labels, 2) if one.overlaps(other)
        ]
    assert not faults

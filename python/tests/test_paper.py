"""The RSM paper's tables and run counts, from its example study files."""

import numpy as np
import pytest

import rsmtune as rt
from rsmtune.doe.factors import Space
from rsmtune.study_file import read_study
from support import ROOT

TABLE_I = np.array([-21.8703, -0.5261, -11.0132, -0.9574, -16.005, 9.1987, -7.3396])
TABLE_II = ["adamax", 20, 18, 10, 703, 8542, 3]


def study(name):
    keys = read_study(ROOT / "examples" / f"paper_{name}.toml")
    return rt.Study(keys["space"], strategy=keys["strategy"], options=keys["options"])


@pytest.mark.parametrize(("name", "ccd", "total"), [("complete", 146, 288), ("reduced", 46, 188)])
def test_run_counts_and_tables_ii_and_iii(name, ccd, total):
    search = study(name)
    space = search.search.space
    screening = search.ask()
    search.tell(screening, [46.0791 + TABLE_I @ space.code(t.settings) for t in screening])
    descent = search.ask()
    assert list(descent[0].settings.values()) == TABLE_II
    search.tell(descent, [float(i) for i in range(10)])
    composite = search.ask()
    assert [len(screening), len(descent), len(composite)] == [132, 10, ccd]
    assert sum(count for stage, count in search.plan.items() if stage != "confirmation") == total
    corner = (
        ["adam", 15, 13, 8, 503, 6542, 2]
        if name == "complete"
        else ["adam", 20, 13, 10, 503, 6542, 2]
    )
    assert list(composite[0].settings.values()) == corner


@pytest.mark.parametrize(
    ("factors", "alpha", "closest", "modulo"),
    [(7, 2 ** (7 / 4), "6.10e-16", "5.51e-16"), (5, 2 ** (5 / 4), "7.35e-09", "4.53e-09")],
)
def test_table_iv(factors, alpha, closest, modulo):
    design = rt.central_composite(factors)
    assert design.x1.max() == pytest.approx(alpha)
    space = Space({"x1": study("complete").search.space["optimizer"]})
    criteria = rt.compare_out_of_range(design, space, {"x1": "adamax"}, {"x1": 1})
    assert [f"{criteria[rule]:.2e}" for rule in ("clip", "wrap")] == [closest, modulo]


@pytest.mark.realdata
def test_the_example_runs_from_any_folder(tmp_path, monkeypatch):
    """Its designs are swapped for a handful of short fits; all else is the file's."""
    monkeypatch.chdir(tmp_path)
    result = rt.tune_study(
        ROOT / "examples" / "paper_reduced.toml",
        space={"epochs": rt.Integer(1, 3)},
        options={"drop": [], "half_width": {}, "steps": 1, "center": 1},
        workers=1,
        progress=False,
    )
    assert (result.runs.status == "ok").all()
    assert result.journal[0].outcome.rows == pytest.approx(0.8 * 542_405, abs=1)
    assert result.test["glm"] < result.test["null"]

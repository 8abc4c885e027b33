"""What users stored with a released version opens, whole, with the same prices."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from fixtures.write_format_1 import COUNTS, run_study
from support import one_run, portfolio

FIXTURES = Path(__file__).parent / "fixtures"
FORMAT_1 = FIXTURES / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
STORED_STUDIES = [
    pytest.param(path.parent / name, expected, id=f"{path.parent.name}-{name}")
    for path in sorted(FIXTURES.glob("format-*/expected.json"))
    for name, expected in json.loads(path.read_text()).items()
]


@pytest.mark.filterwarnings("ignore:.*neutral value")
@pytest.mark.parametrize(("folder", "expected"), STORED_STUDIES)
def test_a_stored_study_opens_whole_and_can_be_saved_again(folder, expected, tmp_path):
    renewals = pd.read_csv(FORMAT_1 / "renewals.csv")
    opened = rt.load_result(folder)
    opened.save(tmp_path, report=folder.name in ("auto", "factorial", "minimize"))
    for result in (opened, rt.load_result(tmp_path)):
        assert result.best == expected["best"]
        assert result.runs.loss.tolist() == expected["losses"]
        assert [run.loss for run in result.journal] == expected["losses"]
        assert ("Best" if expected["best"] else "Test rows") in str(result)
        if "prices" in expected:
            np.testing.assert_allclose(result.predict(renewals), expected["prices"], rtol=1e-12)
        if "tariff_prices" in expected:
            prices = result.tariff.predict(renewals)
            np.testing.assert_allclose(prices, expected["tariff_prices"], rtol=1e-12)


@pytest.mark.filterwarnings("ignore:.*neutral value")
def test_a_stored_combination_opens_whole_and_can_be_saved_again(tmp_path):
    renewals, folder = pd.read_csv(FORMAT_1 / "renewals.csv"), FIXTURES / "combination-1"
    prices = json.loads((folder / "expected.json").read_text())
    rt.load_result(folder).save(tmp_path)
    for combination in map(rt.load_result, (folder, tmp_path)):
        np.testing.assert_allclose(combination.predict(renewals), prices, rtol=1e-12)
        np.testing.assert_allclose(combination.tariff.predict(renewals), prices, rtol=1e-9)
        assert "the product ranks" in str(combination)


def test_an_unfinished_study_of_format_1_says_so():
    with pytest.raises(rt.StudyError, match="unfinished"):
        rt.load_result(FORMAT_1 / "unfinished-glm")


def resumed(name, folder, tmp_path, **changes):
    shutil.copytree(FORMAT_1 / folder, tmp_path, dirs_exist_ok=True)
    policies, claims = (pd.read_csv(FORMAT_1 / f"{table}.csv") for table in ("policies", "claims"))
    return run_study(name, policies.assign(**changes), claims, tmp_path)


@pytest.mark.parametrize("name", ["catboost", "minimize"])
def test_an_unfinished_study_resumes_to_the_result_that_it_would_have_had(name, tmp_path):
    result = resumed(name, f"unfinished-{name}", tmp_path)
    earlier = (FORMAT_1 / f"unfinished-{name}" / "journal.jsonl").read_text()
    assert (tmp_path / "journal.jsonl").read_text().startswith(earlier)
    np.testing.assert_allclose(result.runs.loss, EXPECTED[name]["losses"], rtol=1e-6)


@pytest.mark.parametrize("name", ["glm", "auto"])
def test_runs_that_a_fix_has_outdated_are_kept_aside_and_made_again(name, tmp_path):
    result = resumed(name, f"unfinished-{name}", tmp_path)
    earlier = (FORMAT_1 / f"unfinished-{name}" / "journal.jsonl").read_text()
    assert (tmp_path / "journal-earlier-1.jsonl").read_text() == earlier
    assert "so they were run again" in str(result)
    assert result.runs.loss[0] != EXPECTED[name]["losses"][0]


@pytest.mark.parametrize("name", ["glm", "auto", "factorial"])
def test_a_finished_study_is_not_run_again(name, tmp_path):
    if name == "factorial":
        shutil.copytree(FORMAT_1 / name, tmp_path, dirs_exist_ok=True)
        grid, policies = (
            {"iterations": [5, 10], "depth": [2, 3]},
            pd.read_csv(FORMAT_1 / "policies.csv"),
        )
        result = rt.factorial_cv(policies, grid=grid, out=tmp_path, **COUNTS)
    else:
        result = resumed(name, name, tmp_path)
    assert result.runs.loss.tolist() == EXPECTED[name]["losses"]
    assert (tmp_path / "summary.json").read_bytes() == (
        FORMAT_1 / name / "summary.json"
    ).read_bytes()


def test_a_study_of_the_usual_models_is_known_although_the_tariff_has_joined_them(tmp_path):
    study = COUNTS | {"budget": 1, "out": tmp_path}
    policies = pd.read_csv(FORMAT_1 / "policies.csv")
    first = rt.auto(
        policies, models=["lightgbm", "gam", "glm", "catboost", "cann", "forest"], **study
    )
    with pytest.raises(rt.StudyError, match="models"):
        rt.auto(policies, **study)
    stored = json.loads((tmp_path / "study.json").read_text())
    del stored["revision"]
    (tmp_path / "study.json").write_text(json.dumps(stored))
    assert rt.auto(policies, **study).runs.equals(rt.load_result(tmp_path).runs)
    assert rt.load_result(tmp_path).test == first.test


def test_other_data_is_still_refused(tmp_path):
    with pytest.raises(rt.StudyError, match="other data"):
        resumed("glm", "unfinished-glm", tmp_path, VehPower=5)


def test_a_study_whose_table_is_now_read_otherwise_is_run_again(tmp_path):
    """A numeric contract number was once fitted, as it now is only in `keep`."""
    table = portfolio().assign(ContractNo=np.arange(3000))
    one_run(table, keep="ContractNo", out=tmp_path)
    (tmp_path / "summary.json").unlink()
    stored = json.loads((tmp_path / "study.json").read_text())
    del stored["revision"]
    stored["roles"]["keep"] = stored["arguments"]["keep"] = []
    (tmp_path / "study.json").write_text(json.dumps(stored))
    with pytest.raises(rt.StudyError, match="other data"):
        one_run(table.assign(Age=table.Age + 1), out=tmp_path)
    assert "so they were run again" in str(one_run(table, out=tmp_path))

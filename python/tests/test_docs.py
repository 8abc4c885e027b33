import re
import tomllib

import pytest

from rsmtune.doe.factors import Space
from rsmtune.study_file import StudyFile
from support import ROOT, python


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_page_runs_as_a_script_without_a_main_guard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks("docs/python.md", "python")))
    assert python("page.py").count("Verdict:") == 1


@pytest.mark.usefixtures("in_this_process")
def test_the_tariff_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,), names = blocks("docs/tariff.md", "python"), {}
    exec(code, names)
    assert len(names["model"].tariff_.cells) <= 60
    assert (tmp_path / "tariff.xlsx").exists()


@pytest.mark.usefixtures("in_this_process")
def test_the_page_on_editing_a_tariff_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,), names = blocks("docs/tariff-files.md", "python"), {}
    exec(code, names)
    assert set(names["revised"].edits.change) == {"held"}
    assert "annual_rate" in (tmp_path / "tariff.sql").read_text()


def test_the_surfaces_page_finds_its_optimum():
    (code,), names = blocks("docs/surfaces.md", "python"), {}
    exec(code, names)
    best = names["fit"].canonical().stationary_point_natural
    assert best.tolist() == pytest.approx([0.05, 6])


def test_the_study_file_example_is_valid():
    (text,) = blocks("docs/files.md", "toml")
    assert len(Space(StudyFile(**tomllib.loads(text)).space)) == 4


@pytest.mark.realdata
@pytest.mark.usefixtures("in_this_process")
@pytest.mark.filterwarnings("ignore:.*neutral value", "ignore:Values outside")
def test_the_rate_review_goes_from_the_public_files_to_sql(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("docs/rate-review.md", "python")), names)
    assert names["apart"].abs().max() < 1e-9
    (edit,) = names["revised"].edits.itertuples()
    assert edit.after == pytest.approx(0.9 * edit.before)
    windscreen = names["price"].by_peril(names["policies"])["Windscreen"].sum() / 1.03 / 1.25
    assert windscreen / names["windscreen"].Payment.sum() == pytest.approx(1, abs=0.15)

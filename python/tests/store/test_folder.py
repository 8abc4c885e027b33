import json
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import rsmtune as rt
from rsmtune.search.trials import Outcome, Run, Trial
from rsmtune.store.folder import open_folder
from rsmtune.store.journal import Journal
from rsmtune.study_file import read_study

FLOATS = st.floats(allow_nan=False, allow_infinity=False)
SPACE = {"x": rt.Real(-1, 1), "kind": rt.Choice(["=a", "07", None]), "on": rt.Choice([False, True])}


@given(st.lists(st.tuples(FLOATS, st.text(max_size=8)), min_size=1, max_size=4), st.integers(1, 60))
def test_a_torn_last_line_costs_only_its_own_run(records, torn):
    runs = [
        Run(Trial(i, {"x": text}, "screening"), Outcome((loss,)))
        for i, (loss, text) in enumerate(records)
    ]
    with tempfile.TemporaryDirectory() as folder:
        journal = Journal(Path(folder))
        for run in runs:
            journal.append(run)
        journal.path.write_bytes(journal.path.read_bytes()[:-torn])
        assert list(journal.read().values()) == runs[:-1]
        journal.append(runs[-1])
        assert list(journal.read().values()) == runs


def test_a_folder_serves_one_study_at_a_time(tmp_path):
    with open_folder(tmp_path, {}), pytest.raises(rt.StudyError, match="Another study"):
        open_folder(tmp_path, {}).__enter__()


def test_foreign_files_and_newer_formats_are_left_alone(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(rt.StudyError, match="already holds runs.csv"):
        rt.minimize(lambda s: 0, SPACE, out=tmp_path)
    for name in ("study", "summary"):
        (tmp_path / f"{name}.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(rt.StudyError, match="format 2"):
        rt.load_result(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budjet = 3", "`budjet`"),
        ('budget = "many"', "`budget`.*integer"),
        ("budget = ", "Cannot read"),
        ("format = 2", "format 2"),
    ],
)
def test_a_bad_study_file_names_its_key(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(rt.InputError, match=message):
        read_study(tmp_path / "s.toml")


def test_a_run_sheet_carries_a_study_through_a_european_spreadsheet(tmp_path):
    path = tmp_path / "sheet.csv"
    while rt.Study(SPACE, budget=24).sync_sheet(path):
        sheet = pd.read_csv(path, dtype={"kind": str, "loss": str}).assign(by="lab")
        x = sheet.x = sheet.x.round(4)
        losses = (x - 0.5) ** 2 + (sheet.kind != "07") - sheet.on
        sheet["loss"] = losses.astype(str).str.replace(".", ",").mask(sheet.run == 3, "Failed")
        sheet.rename(columns={"loss": "Loss"})[::-1].to_csv(path, sep=";", decimal=",", index=False)
    study = rt.Study(SPACE, budget=24)
    study.sync_sheet(path)
    result = study.result()
    assert result.best == {"x": pytest.approx(0.5, abs=0.1), "kind": "07", "on": True}
    assert result.runs.status[2] == "error"
    with pytest.raises(rt.InputError, match="another study"):
        rt.Study(SPACE, budget=24, seed=1).sync_sheet(path)


KEYS = {
    "target": st.text(max_size=9),
    "budget": st.integers(1, 2000),
    "ignore": st.lists(st.text(max_size=5), max_size=3),
    "cap": FLOATS,
    "refit": st.booleans(),
    "monotone": st.dictionaries(st.text(max_size=5), st.sampled_from("+-"), max_size=2),
}


@given(st.fixed_dictionaries({}, optional=KEYS), st.text(max_size=12))
def test_a_study_file_gives_back_its_keys_or_an_input_error(keys, litter):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "s.toml").write_text(text := tomli_w.dumps(keys))
        assert read_study(path) == keys
        path.write_text(text + litter)
        with suppress(rt.InputError):
            assert read_study(path).keys() >= keys.keys()


def test_a_full_disk_stops_a_study_with_its_runs_kept(tmp_path, monkeypatch):
    calls = []

    def objective(settings):
        if len(calls) == 5 and not calls.append("full"):
            monkeypatch.setattr("os.fsync", lambda _: Path("/dev/full").write_text("x"))
        calls.append(settings)
        return settings["x"] ** 2

    with pytest.raises(rt.StudyError, match="No space left.*runs are kept"):
        rt.minimize(objective, SPACE, budget=10, out=tmp_path, progress=False)
    monkeypatch.undo()
    assert len(Journal(tmp_path).read()) >= 5
    assert len(rt.minimize(objective, SPACE, budget=10, out=tmp_path, progress=False).runs) == 10
    assert len(calls) == 11

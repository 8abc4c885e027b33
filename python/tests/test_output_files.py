"""What the commands write, and what they leave alone."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.io.writing import write_table
from support import invoke, one_run, portfolio, with_cell

ROWS = [
    "Policy,Exposure,Age,Zone,Quote,Commission,Clause,Phone",
    "12345678901234567,1,40,north,12E3,15%,1.10,+41 44",
    ",0.50,NA,south,13E4,10%,1.1,-5",
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    one_run(portfolio()).save(folder, report=False)
    return folder


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.csv").write_text("\n".join(ROWS) + "\n")
    return tmp_path / "new.csv"


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_other_cells_pass_through_as_typed(study, new, command):
    assert invoke(command, study, new, "--out", "out.csv").exit_code == 0
    written = new.with_name("out.csv").read_text().splitlines()
    assert [line[: len(row) + 1] for line, row in zip(written, ROWS, strict=True)] == [
        f"{row}," for row in ROWS
    ]


def test_the_name_decides_the_format(study, new):
    for ending in ("csv", "tsv", "xlsx", "parquet"):
        for _ in range(2):  # An earlier output is replaced.
            assert invoke("predict", study, new, "--out", f"out.{ending}").exit_code == 0
        np.testing.assert_allclose(
            rt.read_table(f"out.{ending}").prediction, pd.read_csv("out.csv").prediction
        )
    cells = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]]
    assert cells[:7] == ["12345678901234567", 1, 40, "north", "12E3", "15%", "1.10"]
    assert "must end in .csv" in invoke("predict", study, new, "--out", "out.xls").output


def test_text_is_no_formula_in_a_workbook(study, new):
    pd.read_csv(new).assign(Note=["=1+1", "{=A1}"]).to_csv(new, index=False)
    invoke("predict", study, new, "--out", "out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active["I"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("{=A1}", "s")]


def test_a_one_row_file_with_a_gap_is_priced(study, new):
    new.write_text(f"{ROWS[0]}\n{ROWS[2]}\n")
    assert (
        "1 rows have no value in 'Age'" in invoke("predict", study, new, "--out", "out.csv").output
    )
    assert pd.read_csv("out.csv").prediction[0] > 0


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("command", ["export", "predict", "explain"])
def test_only_an_earlier_output_of_the_same_kind_is_replaced(study, new, command, ending):
    arguments = [command, study, *[new] * (command != "export"), "--out", f"mine.{ending}"]
    getattr(portfolio(30), "to_csv" if ending == "csv" else "to_excel")(
        f"mine.{ending}", index=False
    )
    before = new.with_name(f"mine.{ending}").read_bytes()
    assert "is no earlier file of" in invoke(*arguments).output
    assert new.with_name(f"mine.{ending}").read_bytes() == before
    assert invoke(*arguments, "--overwrite").exit_code == 0
    assert invoke(*arguments).exit_code == 0


def test_a_report_and_an_evaluation_replace_nothing_else(study, new):
    with pytest.raises(rt.InputError, match="no earlier file of a report"):
        rt.load_result(study).save_report(new)
    portfolio().to_csv("segments.csv", index=False)
    assert "no earlier file" in invoke("evaluate", study, "segments.csv", "--out", ".").output
    assert len(pd.read_csv("segments.csv")) == 3000
    portfolio().assign(ratio=1.0, expected=1.0).to_csv("segments.csv", index=False)
    assert "no earlier file" in invoke("evaluate", study, "segments.csv", "--out", ".").output


def test_a_failed_write_leaves_the_earlier_file_whole(study, new, monkeypatch):
    def fill_the_disk(_table, file, _options):
        file.write(b"half")
        raise OSError("No space left on device")

    invoke("predict", study, new, "--out", "out.csv")
    before = {path: path.read_bytes() for path in new.parent.iterdir()}
    monkeypatch.setattr("pyarrow.csv.write_csv", fill_the_disk)
    assert "No space left" in invoke("predict", study, new, "--out", "out.csv").output
    assert {path: path.read_bytes() for path in new.parent.iterdir()} == before


def test_a_severity_model_prices_claim_free_policies(new):
    table = portfolio().assign(Cost=lambda t: np.random.default_rng(0).gamma(2 * t.ClaimNb, 500))
    one_run(table, "Cost", exposure="ClaimNb", family="gamma").save("severity", report=False)
    table.to_csv(new, index=False)
    invoke("predict", "severity", new, "--out", "out.csv")
    prices = pd.read_csv("out.csv")
    assert list(prices)[-2:] == ["prediction", "cost_per_claim"]
    assert prices.cost_per_claim[table.ClaimNb == 0].mean() == pytest.approx(
        table.Cost.sum() / table.ClaimNb.sum(), rel=0.05
    )
    np.testing.assert_allclose(prices.prediction, prices.cost_per_claim * table.ClaimNb.clip(1))
    assert "cost of a claim =" in invoke("export", "severity", "--out", "tariff.csv").output


def test_a_european_file_gives_the_clean_files_prices_through_both_commands(new):
    days = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(np.arange(600) * 7 % 500, "D"))
    clean = portfolio(600).assign(
        Start=days.mask(days.index == 7), Class=np.resize(["1.1", "1.10"], 600)
    )
    clean.to_csv("clean.csv", index=False)
    saved = clean.assign(Start=with_cell(days.dt.strftime("%d%b%Y"), "NULL"))
    saved = pd.concat([saved, pd.DataFrame([clean[["Exposure", "ClaimNb"]].sum()])]).rename(
        columns=str.upper
    )
    text = "Motor book\n\n" + saved.to_csv(index=False, sep=";", decimal=",")
    new.with_name("saved.csv").write_bytes(("\ufeff" + text).encode("utf-16-be"))
    flags = (
        "--target ClaimNb --exposure Exposure --categorical Class --model glm --budget 1 --folds 1"
    )
    for name in ("clean", "saved"):
        assert "1.1, 1.10" in invoke("tune", f"{name}.csv", *flags.split(), "--out", name).output
        assert invoke("predict", name, f"{name}.csv", "--out", f"{name}-prices.csv").exit_code == 0
    assert rt.read_table("saved-prices.csv").prediction.equals(
        rt.read_table("clean-prices.csv").prediction
    )


@pytest.mark.parametrize("awkward", ["plain", 'a "quoted", two-line\ntext'])
def test_every_kind_of_column_is_written_as_it_reads(tmp_path, awkward):
    table = pd.DataFrame(
        {
            "text": [awkward, None],
            "share": [0.1 + 0.2, None],
            "count": pd.array([2**60, None], dtype="Int64"),
            "flag": [True, False],
            "day": pd.to_datetime(["2024-12-31", None]),
            "span": pd.to_timedelta([1, 2], "D"),
        }
    )
    write_table(table, tmp_path / "out.csv")
    cells = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert cells.to_numpy().tolist() == [
        [awkward, "0.30000000000000004", str(2**60), "True", "2024-12-31", "1 days"],
        ["", "", "", "False", "", "2 days"],
    ]

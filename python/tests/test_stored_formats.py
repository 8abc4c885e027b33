"""What users stored with a released version opens, whole, with the same prices."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.mark.filterwarnings("ignore:.*neutral value")
@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_opens_whole_and_can_be_saved_again(name, tmp_path):
    expected, renewals = EXPECTED[name], pd.read_csv(FORMAT_1 / "renewals.csv")
    opened = rt.load_result(FORMAT_1 / name)
    opened.save(tmp_path, report=name in ("auto", "factorial", "minimize"))
    for result in (opened, rt.load_result(tmp_path)):
        assert result.best == expected["best"]
        assert result.runs.loss.tolist() == expected["losses"]
        assert [run.loss for run in result.journal] == expected["losses"]
        assert "Best" in str(result)
        if "prices" in expected:
            np.testing.assert_allclose(result.predict(renewals), expected["prices"], rtol=1e-12)
        if "tariff_prices" in expected:
            prices = result.tariff.predict(renewals)
            np.testing.assert_allclose(prices, expected["tariff_prices"], rtol=1e-12)


def test_an_unfinished_study_of_format_1_says_so():
    with pytest.raises(rt.StudyError, match="unfinished"):
        rt.load_result(FORMAT_1 / "unfinished-glm")

import numpy as np
import pandas as pd
import pytest

import rsmtune as rt
from rsmtune.doe.effects import screening_effects
from rsmtune.doe.factors import Space


def test_the_notebooks_table_gives_the_corrected_interval():
    per_fold = pd.DataFrame(
        {
            "iterations": [0.0771330, -0.0630533, 0.0034802, 0.1025637, 0.1386798],
            "depth": [0.0447585, 0.2016596, 0.0082046, -0.0464545, -0.0881550],
            "l2_leaf_reg": [0.0501286, 0.1548411, 0.1210087, 0.0729299, 0.0622425],
        }
    )
    row = rt.effect_intervals(per_fold).set_index("term").loc["l2_leaf_reg"]
    expected = [0.0922, 0.0100, 0.1744]
    assert row[["estimate", "unadjusted_low", "unadjusted_high"]].round(4).tolist() == expected
    assert row.conf_low < row.unadjusted_low


def test_screening_intervals_allow_for_runs_that_share_a_fit():
    space = Space({name: rt.Real(-1, 1) for name in ("epochs", "a", "b", "c", "d")})
    x, rng = rt.factorial(5, center=4).to_numpy(), np.random.default_rng(0)
    fit = np.r_[np.arange(32) // 2, 16 + np.arange(4)]
    truth = np.zeros(15)
    truth[:2] = 2, -4
    covered = []
    for _ in range(300):
        y = x[:, 0] - 2 * x[:, 1] + rng.normal(size=20)[fit] + 0.2 * rng.normal(size=36)
        effects = screening_effects(space, x, y, "epochs")
        covered.append(((effects.conf_low < truth) & (truth < effects.conf_high)).all())
    assert np.mean(covered) > 0.93


def test_one_fold_gives_no_interval():
    with pytest.raises(rt.InputError, match="two folds"):
        rt.effect_intervals(pd.DataFrame({"a": [1.0]}))

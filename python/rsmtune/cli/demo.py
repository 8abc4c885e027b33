"""The portfolio and the folder of `rsmtune demo`."""

import warnings
from itertools import count
from pathlib import Path

import pandas as pd

from rsmtune.data.simulate import simulate_portfolio
from rsmtune.models.estimators import GLM

# A tariff as many are: a few factors in coarse bands, and no interactions.
_OLD_TARIFF = (
    "cut(DrivAge, 25, 35, 60) + cut(BonusMalus, 60, 80) + cut(Density, 200, 2000) "
    "+ cut(VehPower, 6, 9) + Region"
)
_OLD_POLICIES = 50_000
INTRODUCTION = (
    "Simulated data: {rows:,} motor policies, with interactions that a GLM misses. Their tariff in "
    "force is a GLM of five factors in coarse bands, fitted to an earlier and smaller book."
)


def demo_portfolio(rows: int, seed: int) -> pd.DataFrame:
    """Simulated policies, with the annual rate of a dated tariff in ``TariffInForce``."""
    policies = simulate_portfolio(rows, seed=seed).drop(columns="TrueFrequency")
    earlier = simulate_portfolio(_OLD_POLICIES, seed=seed + 1)
    factors = ["DrivAge", "BonusMalus", "Density", "VehPower", "Region"]
    tariff = GLM(_OLD_TARIFF).fit(earlier[factors], earlier["ClaimNb"], earlier["Exposure"])
    with warnings.catch_warnings():
        # The newer, larger book has values beyond the old one's, which fall in the end bands.
        warnings.filterwarnings("ignore", "Values outside the training range")
        return policies.assign(TariffInForce=tariff.predict(policies[factors]))


def unused_folder() -> Path:
    """``rsmtune-demo`` in the working folder, with a number if that is taken."""
    names = (f"rsmtune-demo-{number}" if number > 1 else "rsmtune-demo" for number in count(1))
    return next(path for path in map(Path, names) if not path.exists())

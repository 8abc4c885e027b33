"""A simulated motor portfolio whose true claim frequencies are known."""

import numpy as np
import pandas as pd

from rsmtune.errors import InputError


def simulate_portfolio(rows: int = 100_000, *, seed: int = 0) -> pd.DataFrame:
    """Simulate motor policies. No row describes a real person.

    The log frequency has main effects, which a GLM finds, and three interactions, which it
    misses: young drivers in powerful cars, new cars of two brands, and a bonus-malus slope
    that steepens with density. ``TrueFrequency`` holds the true annual rate: ignore it when
    fitting.

    Examples
    --------
    >>> simulate_portfolio(1000).shape
    (1000, 11)
    """
    if min(rows, seed) < 0:
        raise InputError(f"`rows` and `seed` must not be negative, unlike {min(rows, seed)}.")
    rng = np.random.default_rng(seed)
    age = np.minimum(18 + rng.gamma(2.6, 10.0, rows), 90).astype(np.int64)
    power = np.minimum(4 + rng.poisson(2.6, rows), 15)
    car_age = np.minimum(rng.gamma(1.6, 4.5, rows), 30).astype(np.int64)
    penalty = rng.exponential(6 + 40 * np.exp(-(age - 18) / 12))
    bonus_malus = np.minimum(50 + penalty, 150).astype(np.int64)
    density = np.exp(rng.normal(6.0, 1.6, rows).clip(1, 10)).astype(np.int64)
    brand = rng.choice(8, rows, p=[0.24, 0.2, 0.16, 0.12, 0.1, 0.08, 0.06, 0.04])
    region = rng.integers(0, 10, rows)
    diesel = rng.random(rows) < 0.48
    young = np.exp(-(age - 18) / 10)
    urban = (np.log(density) - 6.0) / 1.6
    main_effects = (
        -2.45
        + 0.5 * young
        + 0.012 * (bonus_malus - 60)
        + 0.12 * urban
        - 0.012 * car_age
        + 0.08 * diesel
        + np.linspace(-0.15, 0.15, 10)[region]
        + np.array([0.0, 0.05, -0.1, 0.1, 0.0, -0.15, 0.2, 0.1])[brand]
    )
    interactions = (
        1.1 * (young - 0.2) * np.tanh((power - 6.5) / 2)
        + 0.9 * (np.isin(brand, (1, 4)) - 0.3) * np.tanh((6 - car_age) / 3)
        + 0.012 * (bonus_malus - 60) * np.tanh(urban)
    )
    frequency = np.exp(main_effects + interactions)
    exposure = np.where(rng.random(rows) < 0.5, 1.0, rng.uniform(0.05, 1.0, rows).round(2))
    table = pd.DataFrame(
        {
            "ClaimNb": rng.poisson(frequency * exposure),
            "Exposure": exposure,
            "DrivAge": age,
            "VehPower": power,
            "VehAge": car_age,
            "BonusMalus": bonus_malus,
            "Density": density,
            "VehBrand": pd.Categorical.from_codes(brand, pd.Index(list("ABCDEFGH"))),
            "Region": pd.Categorical.from_codes(region, pd.Index([f"R{i}" for i in range(10)])),
            "VehGas": pd.Categorical(np.where(diesel, "Diesel", "Regular")),
            "TrueFrequency": frequency,
        }
    )
    table.attrs = {"source": "simulated"}
    return table

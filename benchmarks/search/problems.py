"""The search benchmark's problems: smoothed real tuning surfaces, and noisy analytic ones.

The strategy was developed on `DEVELOPMENT` alone, and `KEPT_ASIDE` reports on it. Changes that were
not kept have been tried on both, so a changed strategy needs new problems to be judged on.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from rsmtune import Choice, Integer, Real
from rsmtune.doe.factors import Space

SURFACES = Path(__file__).parent / "surfaces"
DEVELOPMENT = (
    "lightgbm-ausprivauto",
    "catboost-diabetes",
    "cann-simulated",
    "hartmann-6",
    "rosenbrock-4",
    "sparse-bowl-12",
    "lightgbm-freMTPL2",
    "catboost-LGPIF",
    "cann-freMTPL2",
    "lightgbm-LGPIF",
    "branin-2",
    "ackley-5",
)
KEPT_ASIDE = (
    "lightgbm-norauto",
    "lightgbm-pg17severity",
    "catboost-fremotor1",
    "cann-pg17",
    "levy-4",
    "styblinski-3",
    "lightgbm-pg17",
    "lightgbm-fremotor1",
    "catboost-norauto",
    "cann-norauto",
    "dixon-price-4",
    "michalewicz-3",
)

LIGHTGBM = {
    "learning_rate": Real(0.005, 0.3, log=True),
    "num_iterations": Integer(20, 400, log=True),
    "num_leaves": Integer(2, 96, log=True),
    "min_data_in_leaf": Integer(5, 1000, log=True),
    "feature_fraction": Real(0.3, 1.0),
    "lambda_l2": Real(0.01, 300, log=True),
}
CATBOOST = {
    "learning_rate": Real(0.005, 0.5, log=True),
    "iterations": Integer(20, 500, log=True),
    "depth": Integer(1, 8),
    "l2_leaf_reg": Real(0.1, 100, log=True),
    "random_strength": Real(0.1, 20, log=True),
    "rsm": Real(0.2, 1.0),
    "grow_policy": Choice(["SymmetricTree", "Depthwise"]),
}
CANN = {
    "learning_rate": Real(3e-4, 0.05, log=True),
    "epochs": Integer(3, 40, log=True),
    "batch_size": Integer(128, 1024, log=True),
    "weight_decay": Real(1e-3, 1.0, log=True),
    "n1": Choice([8, 16, 32], ordered=True),
    "layers": Integer(1, 3),
    "optimizer": Choice(["adam", "rmsprop", "adamax"]),
}
#: Each real surface's factors and fixed settings.
REAL = {
    "lightgbm-ausprivauto": (LIGHTGBM, {"bagging_fraction": 0.8}),
    "catboost-diabetes": (CATBOOST, {"border_count": 32}),
    "cann-simulated": (CANN, {"averaging": 1.0}),
    "lightgbm-freMTPL2": (LIGHTGBM, {"bagging_fraction": 0.8}),
    "catboost-LGPIF": (CATBOOST, {"border_count": 32}),
    "cann-freMTPL2": (CANN, {"averaging": 1.0, "bins": 32}),
    "lightgbm-LGPIF": (LIGHTGBM, {"bagging_fraction": 0.8}),
    "lightgbm-norauto": (LIGHTGBM, {"bagging_fraction": 0.8}),
    "lightgbm-pg17severity": (LIGHTGBM, {"bagging_fraction": 0.8}),
    "catboost-fremotor1": (CATBOOST, {"border_count": 32}),
    "cann-pg17": (CANN, {"averaging": 1.0}),
    "lightgbm-pg17": (LIGHTGBM, {"bagging_fraction": 0.8}),
    "lightgbm-fremotor1": (LIGHTGBM, {"bagging_fraction": 0.8}),
    "catboost-norauto": (CATBOOST, {"border_count": 32}),
    "cann-norauto": (CANN, {"averaging": 1.0}),
}


@dataclass(frozen=True)
class Problem:
    """A true loss over coded points, and the standard deviation of the noise on it."""

    space: Space
    truth: Callable[[np.ndarray], np.ndarray]
    noise: float
    seconds: Callable[[np.ndarray], np.ndarray] | None = None
    known_best: float = np.inf

    @cached_property
    def levels(self):
        """The least loss, and the median loss of a random setting."""
        rng = np.random.default_rng(0)
        points = self.space.sample(20_000, rng)
        typical = np.median(self.truth(points))
        for spread in np.geomspace(0.4, 0.002, 25):
            top = points[np.argsort(self.truth(points))[:40]]
            moves = spread * rng.normal(size=(2000, len(self.space)))
            points = np.vstack([top, self.space.settle(np.repeat(top, 50, axis=0) + moves)])
        return min(self.truth(points).min(), self.known_best), typical

    def regret(self, settings):
        """A setting's excess over the least loss, as a share of a typical setting's excess."""
        best, typical = self.levels
        return float((self.truth(self.space.code(settings)[None])[0] - best) / (typical - best))

    def objective(self, seed):
        """The noisy loss that a tuner sees."""
        rng = np.random.default_rng([seed, 99])
        return lambda s: float(self.truth(self.space.code(s)[None])[0] + self.noise * rng.normal())


def smoothed(name):
    """A Gaussian process through the logarithm of the measured excess losses."""
    from scipy.spatial.distance import cdist
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern, WhiteKernel

    space, runs = Space(REAL[name][0]), pd.read_csv(SURFACES / f"{name}.csv")
    counts = space.level_counts

    def inputs(coded):
        columns = zip(coded.T, counts, strict=True)
        return np.column_stack(
            [np.isclose(v[:, None], np.linspace(-1, 1, n)) if n > 2 else v for v, n in columns]
        )

    x = inputs(np.array([space.code(row) for row in runs.to_dict("records")]))
    floor = runs.loss.min() - (runs.loss.median() - runs.loss.min())
    y = np.log(runs.loss - floor)
    kernel = 1.0 * Matern(np.ones(x.shape[1]), (0.3, 50), nu=2.5) + WhiteKernel(0.05, (1e-3, 1))
    with warnings.catch_warnings(action="ignore"):
        process = GaussianProcessRegressor(kernel).fit(x, y - y.mean())
    scale = process.kernel_.k1.k2.length_scale
    weights = process.kernel_.k1.k1.constant_value * process.alpha_

    def truth(coded):
        r = np.sqrt(5) * cdist(inputs(coded) / scale, x / scale)
        return floor + np.exp(y.mean() + (1 + r + r * r / 3) * np.exp(-r) @ weights)

    pace = np.linalg.lstsq(np.c_[np.ones(len(x)), x], np.log(runs.seconds + 0.01))[0]
    noise = np.sqrt(runs.tail(24).groupby(np.arange(24) // 3).loss.var().mean())
    return Problem(space, truth, noise, lambda coded: np.exp(pace[0] + inputs(coded) @ pace[1:]))


def hartmann(x):
    scales = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    distance = (scales * ((x[:, None] + 1) / 2 - 1e-4 * np.array(centres)) ** 2).sum(axis=2)
    return -np.exp(-distance) @ [1.0, 1.2, 3.0, 3.2]


def rosenbrock(x):
    x = 2 * x - 0.3
    return np.log1p(
        (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1) / 10
    )


def sparse_bowl(x):
    shifted = x[:, [1, 4, 7, 10]] - [0.5, -0.4, 1.2, -0.7]
    return shifted**2 @ [2, 1, 0.4, 0.7] + shifted[:, 0] * shifted[:, 1] + 0.05 * x[:, 2]


def branin(x):
    a, b = 7.5 * x[:, 0] + 2.5, 7.5 * x[:, 1] + 7.5
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def ackley(x):
    x = 5 * (x - [0.45, -0.3, 0.6, -0.55, 0.2])
    ripples = np.exp(np.cos(2 * np.pi * x).mean(axis=1))
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(axis=1))) - ripples


def levy(x):
    w = 1 + 5 * (x - [-0.5, 0.35, 0.55, -0.25]) / 4
    inner = (w[:, :-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:, :-1] + 1) ** 2)
    last = (w[:, -1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[:, -1]) ** 2)
    return np.sin(np.pi * w[:, 0]) ** 2 + inner.sum(axis=1) + last


def styblinski_tang(x):
    x = 4.5 * x * [1, -1, 1]
    return (x**4 - 16 * x**2 + 5 * x).sum(axis=1) / 2


def dixon_price(x):
    x = 3 * (x - [0.3, -0.6, 0.35, -0.7])
    chain = np.arange(2, 5) * (2 * x[:, 1:] ** 2 - x[:, :-1]) ** 2
    return np.log1p(((x[:, 0] - 1) ** 2 + chain.sum(axis=1)) / 10)


def michalewicz(x):
    x = np.pi * (x + 1) / 2
    return -(np.sin(x) * np.sin(np.arange(1, 4) * x**2 / np.pi) ** 20).sum(axis=1)


#: Each function, its noise (2 to 5% of a typical excess), and its least value where known.
ANALYTIC = {
    "hartmann-6": (hartmann, 0.1, -3.32237),
    "rosenbrock-4": (rosenbrock, 0.1, 0.0),
    "sparse-bowl-12": (sparse_bowl, 0.12, np.inf),
    "branin-2": (branin, 1.0, 0.397887),
    "ackley-5": (ackley, 0.3, 0.0),
    "levy-4": (levy, 0.4, 0.0),
    "styblinski-3": (styblinski_tang, 2.5, -117.4985),
    "dixon-price-4": (dixon_price, 0.15, 0.0),
    "michalewicz-3": (michalewicz, 0.08, np.inf),
}


@cache
def problem(name):
    if name in REAL:
        return smoothed(name)
    truth, noise, best = ANALYTIC[name]
    space = Space({f"x{j + 1}": Real(-1, 1) for j in range(int(name.rsplit("-", 1)[1]))})
    return Problem(space, truth, noise, known_best=best)

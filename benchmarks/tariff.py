"""The tariff model beside t-boost and interpret's EBM, each at its defaults and on one thread.

    pip install t-boost interpret-core
    python benchmarks/tariff.py FOLDER cleaned|monotone|portfolios|levels|scale [MODEL ...]

FOLDER holds the files of data-scripts/prepare.py. MODEL is tariff, t-boost or ebm; all by default.
A cell is a distinct relativity in one table.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import json
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance

import rsmtune as rt
from portfolios import PORTFOLIOS
from rsmtune import TariffModel

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
warnings.simplefilter("ignore")


def features(table):
    return table.drop(columns=["y", "e", "group"])


def tariff(rows, family, **arguments):
    """Each model gives a function from rows to their rates, and a count of its cells."""
    model = TariffModel(family=family, **arguments).fit(features(rows), rows.y, exposure=rows.e)
    return lambda new: model.predict(features(new)), lambda: len(model.tariff_.cells)


def plain(table):
    """Features as floats and text, which both peers take."""
    columns = features(table).items()
    return {
        name: column.to_numpy(float) if column.dtype.kind in "if" else list(map(str, column))
        for name, column in columns
    }


def t_boost(rows, family, monotone=()):
    import polars
    from t_boost import TBoostRegressor

    signs = [int(name in monotone) for name in features(rows)] if monotone else None
    model = TBoostRegressor(objective=family, n_jobs=1, monotone_constraints=signs)
    frame, y, exposure = polars.DataFrame(plain(rows)), rows.y.to_numpy(), rows.e.to_numpy()
    if family == "poisson":
        model.fit(frame, y, exposure=exposure)
    else:
        model.fit(frame, y / exposure, sample_weight=exposure)

    def cells():
        return sum(len(set(each["values"])) for each in json.loads(model.tables(frame))["tables"])

    return lambda new: model.predict(polars.DataFrame(plain(new))), cells


def ebm(rows, family, monotone=()):
    from interpret.glassbox import ExplainableBoostingRegressor

    objective = f"{family}_deviance" + ":variance_power=1.5" * (family == "tweedie")
    signs = [int(name in monotone) for name in features(rows)] if monotone else None
    model = ExplainableBoostingRegressor(objective=objective, n_jobs=1, monotone_constraints=signs)
    model.fit(pd.DataFrame(plain(rows)), rows.y / rows.e, sample_weight=rows.e)
    return (
        lambda new: model.predict(pd.DataFrame(plain(new))),
        lambda: sum(len(np.unique(scores)) for scores in model.term_scores_),
    )


def measured(model, learning, test, family, **arguments):
    """The test rows' deviance, that of the null model, the cells and the fit's CPU seconds."""
    began = time.process_time()
    predict, cells = model(learning, family, **arguments)
    seconds = time.process_time() - began

    def deviance(rates):
        total = mean_tweedie_deviance(
            test.y / test.e, rates, sample_weight=test.e, power=POWERS[family]
        )
        # A Poisson deviance is per policy, and the others are per unit of weight.
        return total * (test.e.mean() if family == "poisson" else 1)

    null = deviance(np.full(len(test), learning.y.sum() / learning.e.sum()))
    loss = deviance(np.asarray(predict(test), float))
    return {"deviance": float(loss), "null": float(null), "cells": cells(), "seconds": seconds}


def cross_validated(model, table, family, **arguments):
    """Means over five folds that keep each policyholder's rows together."""
    fold = np.random.default_rng(0).permutation(table.group.max() + 1)[table.group] % 5
    folds = [
        measured(model, table[fold != k], table[fold == k], family, **arguments) for k in range(5)
    ]
    means = pd.DataFrame(folds).mean()
    return {"gain, %": 100 * (1 - means.deviance / means["null"]), **means[["cells", "seconds"]]}


def french(folder, models, **arguments):
    table = pd.read_parquet(folder / "freMTPL2freq-cleaned.parquet")
    table = table.rename(columns={"ClaimNb": "y", "Exposure": "e", "IDpol": "group"})
    is_test = table.pop("test")
    for name, model in models.items():
        print(
            name,
            measured(model, table[~is_test], table[is_test], "poisson", **arguments),
            flush=True,
        )


def portfolios(models):
    rows = []
    for portfolio, tasks in PORTFOLIOS.items():
        for task, (family, table) in tasks().items():
            for name, model in models.items():
                rows.append({"portfolio": portfolio, "task": task, "model": name})
                rows[-1] |= cross_validated(model, table, family)
                print(*rows[-1].values(), sep="\t", flush=True)
    measures = ["gain, %", "cells", "seconds"]
    print(pd.DataFrame(rows).groupby(["task", "model"])[measures].mean().round(3))
    print(pd.DataFrame(rows).groupby("model")[measures].mean().round(3))


def simulated_map(rows, postcodes=5000, seed=0):
    """Policies in postcodes whose risk is a smooth surface with a city, and partly their own."""
    rng = np.random.default_rng(seed)
    east, north = rng.uniform(0, 10, (2, postcodes))
    risk = 0.3 * np.sin(east / 1.5) * np.cos(north / 2) + rng.normal(0, 0.1, postcodes)
    risk += 0.7 * np.exp(-((east - 3) ** 2 + (north - 7) ** 2))
    place = rng.integers(postcodes, size=rows)
    table = pd.DataFrame(
        {"postcode": pd.Categorical(place), "east": east[place], "north": north[place]}
    )
    return table.assign(y=rng.poisson(0.1 * np.exp(risk[place])), e=1.0, group=range(rows))


def levels():
    family, table = PORTFOLIOS["pg17trainpol"]()["frequency"]
    with_parent = table.assign(department=table.pol_insee_code.astype(str).str[:2])
    nested = {"pol_insee_code": "department", "vh_model": "vh_make"}
    print("pg17trainpol, flat", cross_validated(tariff, table.drop(columns="vh_make"), family))
    print("pg17trainpol, nested", cross_validated(tariff, with_parent, family, nested=nested))
    print(
        "on all rows:", tariff(table, family)[1](), tariff(with_parent, family, nested=nested)[1]()
    )
    table = simulated_map(100_000)
    print("map, flat", cross_validated(tariff, table.drop(columns=["east", "north"]), family))
    print("map", cross_validated(tariff, table, family, coordinates=("east", "north")))


def at_scale(case):
    rng = np.random.default_rng(0)
    if case.endswith("rows"):
        table = rt.simulate_portfolio(int(case.split()[0]))
        table = table.rename(columns={"ClaimNb": "y", "Exposure": "e", "TrueFrequency": "group"})
    elif case.endswith("levels"):
        table = simulated_map(1_000_000, postcodes=50_000).drop(columns=["east", "north"])
    else:
        # A third of the features matter.
        table = pd.DataFrame(rng.normal(size=(200_000, 300)).round(2)).add_prefix("x")
        rate = 0.1 * np.exp(table.iloc[:, :100] @ rng.normal(0, 0.08, 100))
        table = table.assign(y=rng.poisson(rate), e=1.0, group=0)
    began = time.process_time()
    cells = tariff(table, "poisson")[1]
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{case}: {seconds:.1f} s, {peak / 2**20:.2f} GiB, {cells()} cells"


if __name__ == "__main__":
    folder, step = Path(sys.argv[1]), sys.argv[2]
    known = {"tariff": tariff, "t-boost": t_boost, "ebm": ebm}
    chosen = {name: known[name] for name in sys.argv[3:] or known}
    if step in ("cleaned", "monotone"):
        french(folder, chosen, **({"monotone": {"BonusMalus": "+"}} if step == "monotone" else {}))
    elif step == "portfolios":
        portfolios(chosen)
    elif step == "levels":
        levels()
    else:
        # Each case has a process of its own, so that its peak of memory is its own.
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            cases = ("500000 rows", "5000000 rows", "300 features", "50000 levels")
            print(*pool.map(at_scale, cases), sep="\n")

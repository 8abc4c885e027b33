"""`auto` under a short time limit beside t-boost, Optuna with LightGBM, and FLAML.

    pip install t-boost optuna "flaml[automl]"
    python benchmarks/by_the_second.py CACHE.csv TOOL ... [--tasks frequency severity ...]

Each tool is judged on the five folds of `tariff.py portfolios`, by its gain over the null model.
`auto` gets 30 s on two cores, and refits on all the rows that it is given. Optuna and FLAML get
four times that to search, as 240 CPU seconds on one thread, and their final fits on top. So they
lose nothing to threading or to other work on the machine. All three are told which rows are of one
policyholder, so that their own validation keeps those together. The cache keeps finished folds.
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import GroupKFold

import rsmtune as rt
from portfolios import PORTFOLIOS
from tariff import POWERS, features, measured, t_boost, tariff

SECONDS, PEER_CPU_SECONDS = 30, 240


def auto(rows, family):
    roles = {"exposure": "e", "family": family, "refit": True, "progress": False}
    result = rt.auto(rows, "y", group="group", time_limit=SECONDS, **roles)
    print(f"  {len(result.runs)} runs; {' + '.join(result.ensemble.model)}", flush=True)
    return lambda new: result.predict(features(new), rate=True), lambda: np.nan


def encoder(rows):
    """A function that gives any rows' features with the categories of these."""
    types = {
        name: float if column.dtype.kind in "if" else pd.CategoricalDtype(column.dropna().unique())
        for name, column in features(rows).astype(object).infer_objects().items()
    }
    return lambda new: features(new).astype(object).astype(types)


def optuna_lightgbm(rows, family):
    """TPE over the usual settings, scored by three folds with early stopping."""
    import lightgbm
    import optuna

    encode, mean = encoder(rows), rows.y.sum() / rows.e.sum()
    fixed = {"objective": family, "verbosity": -1, "feature_pre_filter": False, "bagging_freq": 1}
    fixed["num_threads"] = 1
    data = lightgbm.Dataset(encode(rows), rows.y / rows.e / mean, weight=rows.e, params=fixed)

    folds = list(GroupKFold(3).split(rows, groups=rows.group))

    def loss(trial):
        trial.suggest_float("learning_rate", 0.01, 0.3, log=True)
        trial.suggest_int("num_leaves", 2, 128, log=True)
        trial.suggest_int("min_data_in_leaf", 5, 2000, log=True)
        trial.suggest_float("feature_fraction", 0.3, 1)
        trial.suggest_float("bagging_fraction", 0.5, 1)
        trial.suggest_float("lambda_l2", 0.01, 300, log=True)
        stop = [lightgbm.early_stopping(50, verbose=False)]
        scores = lightgbm.cv(fixed | trial.params, data, 2000, folds, callbacks=stop)
        means = next(values for name, values in scores.items() if name.endswith("mean"))
        trial.set_user_attr("trees", len(means))
        return means[-1]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    end = time.process_time() + PEER_CPU_SECONDS
    while time.process_time() < end:
        study.optimize(loss, n_trials=1)
    model = lightgbm.train(fixed | study.best_params, data, study.best_trial.user_attrs["trees"])
    return lambda new: mean * model.predict(encode(new)), lambda: np.nan


@patch("time.time", time.process_time)
def flaml(rows, family):
    """FLAML's own search and space for LightGBM, with the family's objective and deviance."""
    from flaml import AutoML

    def deviance(x, y, model, _labels, _x_train, _y_train, weight, *_, **__):
        rates = model.predict(x).clip(1e-9)
        return mean_tweedie_deviance(y, rates, sample_weight=weight, power=POWERS[family]), {}

    encode, mean, search = encoder(rows), rows.y.sum() / rows.e.sum(), AutoML()
    search.fit(
        encode(rows),
        (rows.y / rows.e / mean).to_numpy(),
        task="regression",
        metric=deviance,
        sample_weight=rows.e.to_numpy(),
        split_type="group",
        groups=rows.group.to_numpy(),
        estimator_list=["lgbm"],
        custom_hp={"lgbm": {"objective": {"domain": family}}},
        time_budget=PEER_CPU_SECONDS,
        n_jobs=1,
        seed=0,
        verbose=0,
    )
    return lambda new: mean * search.predict(encode(new)).clip(1e-9), lambda: np.nan


TOOLS = {
    "auto": auto,
    "tariff": tariff,
    "t-boost": t_boost,
    "optuna": optuna_lightgbm,
    "flaml": flaml,
}
COLUMNS = ["tool", "portfolio", "task", "fold", "deviance", "null", "seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("tools", nargs="+", choices=TOOLS)
    parser.add_argument("--tasks", nargs="+", default=["frequency"])
    parser.add_argument("--portfolios", nargs="+", choices=PORTFOLIOS, default=list(PORTFOLIOS))
    given = parser.parse_args()
    rows = pd.read_csv(given.cache).to_numpy().tolist() if given.cache.exists() else []
    for name in given.portfolios:
        tasks = PORTFOLIOS[name]()
        for tool, task, k in product(given.tools, given.tasks, range(5)):
            if [tool, name, task, k] in [row[:4] for row in rows]:
                continue
            family, table = tasks[task]
            fold = np.random.default_rng(0).permutation(table.group.max() + 1)[table.group] % 5
            began = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                found = measured(TOOLS[tool], table[fold != k], table[fold == k], family)
            seconds = time.perf_counter() - began
            rows.append([tool, name, task, k, found["deviance"], found["null"], seconds])
            pd.DataFrame(rows, columns=COLUMNS).to_csv(given.cache, index=False)
    means = pd.DataFrame(rows, columns=COLUMNS).groupby(["task", "portfolio", "tool"]).mean()
    means["gain, %"] = 100 * (1 - means.deviance / means["null"])
    print(means[["gain, %", "seconds"]].unstack().round(3).to_string())


if __name__ == "__main__":
    main()

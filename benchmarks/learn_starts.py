"""Learn the settings that `auto` tries after the defaults, on tables that never judge it.

    python benchmarks/learn_starts.py

The tables are samples of freMTPL2freq's learning rows, and simulations. Random settings of each
model are fitted to every table. They are then picked one by one, each for the most that it adds,
for its seconds, to a greedy ensemble of the default tariff and the settings picked before it.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import rsmtune as rt
from portfolios import book
from rsmtune.automl.candidates import candidates
from rsmtune.automl.greedy import greedy_weights
from rsmtune.automl.pipeline import Pipeline, PipelineLearner
from rsmtune.automl.starts import Start
from rsmtune.data.portfolio import assemble
from rsmtune.evaluation.folds import Fold, fit_on_fold
from rsmtune.models.families import find_family
from rsmtune.models.setup import describe_task
from rsmtune.spec import Roles

DRAWS = {"tariff": 8, "lightgbm": 32, "cann": 12, "catboost": 3}
HELD_OUT, PICKS = 50_000, 8


def tables():
    """Each table's family, its rows with the held-out ones last, and how many are for training."""
    policies, claims = rt.load("freMTPL2freq", cleaned=True), rt.load("freMTPL2sev")
    test = pd.read_csv(Path(os.environ["RSMTUNE_DATA"]) / "test-ids-cleaned.csv").IDpol
    policies = policies[~policies.IDpol.isin(test)].sample(frac=1, random_state=0)
    cost = claims.ClaimAmount.clip(upper=50_000).groupby(claims.IDpol.astype(int)).sum()
    cost = cost.reindex(policies.IDpol.astype(int), fill_value=0)
    features = policies.drop(columns=["IDpol", "ClaimNb", "Exposure"])
    tasks = book(features, policies.ClaimNb, cost, policies.Exposure)
    for task, rows in (("frequency", 15_000), ("severity", 8000), ("pure premium", 50_000)):
        yield (*tasks[task], rows)
    # Without the bonus-malus level the signal is weak, as in many books.
    yield "poisson", tasks["frequency"][1].drop(columns="BonusMalus")[::-1], 50_000
    simulated = rt.simulate_portfolio(100_000, seed=3).drop(columns="TrueFrequency")
    simulated = simulated.rename(columns={"ClaimNb": "y", "Exposure": "e"})
    yield "poisson", simulated, 5000
    yield "poisson", simulated[::-1], 30_000


def random_starts():
    rng, starts = np.random.default_rng(0), [Start("tariff")]
    usual = candidates(list(DRAWS), 10_000, describe_task(*prepared(*next(tables()))[:2]))[0]
    for model, count in DRAWS.items():
        for draw in range(count):
            coded = {name: round(rng.uniform(-1, 1), 1) for name in usual[model].space}
            extras = {"lightgbm": {"extra_trees": True}, "tariff": {"max_loss": 0}}
            starts.append(Start(model, coded, extras.get(model, {}) if draw % 2 else {}))
    return starts


def prepared(family_name, table, rows):
    table = table.drop(columns="group", errors="ignore")[: rows + HELD_OUT]
    portfolio, _ = assemble(table, Roles("y", "e"))
    family, places = find_family(family_name, has_exposure=True), np.arange(len(portfolio))
    return portfolio.take(places[:rows]), family, portfolio.take(places[rows:])


def fitted(table, starts):
    """What was observed in the held-out rows; and each start's link values there, and seconds."""
    rows, family, held = prepared(*table)
    models, _ = candidates(list(DRAWS), len(rows), describe_task(rows, family))
    fold = Fold.prepare((rows, held), family, Roles("y", "e"), None, "auto")
    link_values, seconds = [], []
    for start in starts:
        if start.model not in models:
            # A model that cannot take this family adds nothing to the tariff.
            link_values.append(link_values[0])
            seconds.append(np.nan)
            continue
        began = time.process_time()
        settings = Pipeline(start.model, start.settings(models[start.model])).to_settings()
        (fit,) = fit_on_fold(
            [fold], learner=PipelineLearner(models), fold=0, settings=[settings], seed=0
        )
        link_values.append(fit.link_values)
        seconds.append(time.process_time() - began)
    return fold.actuals, np.array(link_values), np.array(seconds)


def gains(fits, picked):
    """On each table, the ensemble's gain over a flat rate."""
    found = []
    for actuals, link_values, _ in fits:
        values = link_values[picked]
        flat = np.full(values.shape[1], actuals.family.balance(actuals.response))
        blend = greedy_weights([actuals], [values]) @ values
        found.append(actuals.deviance(flat) - actuals.deviance(blend))
    return np.array(found)


if __name__ == "__main__":
    starts = random_starts()
    fits = Parallel(-1, max_nbytes=None)(delayed(fitted)(table, starts) for table in tables())
    seconds = np.nanmean([each / np.nanmedian(each) for *_, each in fits], axis=0)
    attainable, picked = gains(fits, list(range(len(starts)))), [0]
    for _ in range(PICKS):
        before = np.mean(gains(fits, picked) / attainable)
        added = np.array(
            [np.mean(gains(fits, [*picked, i]) / attainable) - before for i in range(len(starts))]
        )
        added[picked] = -np.inf
        picked.append(best := int(np.argmax(added / (1 + seconds))))
        print(
            f"{before:.3f} + {added[best]:.3f} in {seconds[best]:.1f}: {starts[best]}", flush=True
        )

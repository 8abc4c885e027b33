"""Measure real tuning surfaces, for `problems.py` to smooth.

Each surface is the validation deviance of some hundreds of fits: two thirds spread over the
space, a third around the best of those, and replicates of good settings for the seed noise.

    python benchmarks/search/sample_surfaces.py [NAME ...]
"""

import os
import sys
import time
from pathlib import Path

os.environ.update(TF_NUM_INTRAOP_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import rsmtune as rt
from portfolios import PORTFOLIOS
from problems import REAL, SURFACES
from rsmtune.data.portfolio import assemble
from rsmtune.data.splits import holdout
from rsmtune.doe.factors import Space
from rsmtune.models.families import find_family
from rsmtune.models.fitted import Model
from rsmtune.models.linear.glm import fit_glm
from rsmtune.models.registry import find_learner
from rsmtune.models.setup import with_base
from rsmtune.models.training import Training
from rsmtune.spec import Roles

SPREAD, NEAR_BEST, REPLICATED = 160, 80, 8
#: Tables from `portfolios.py`: the portfolio, the task and the most rows.
SHARED = {
    "norauto": ("norauto", "frequency", 60_000),
    "pg17severity": ("pg17trainpol", "severity", 20_000),
    "pg17": ("pg17trainpol", "frequency", 40_000),
    "fremotor1": ("fremotor1", "frequency", 20_000),
}


def table(name):
    """A table, its roles and its family. No benchmark's test rows are among its rows."""
    data = Path(os.environ["RSMTUNE_DATA"])
    if name == "freMTPL2":
        policies = rt.load("freMTPL2freq", cleaned=True)
        learning = policies[~policies.IDpol.isin(pd.read_csv(data / "test-ids-cleaned.csv").IDpol)]
        return learning.sample(100_000, random_state=0), Roles("ClaimNb", "Exposure"), "poisson"
    if name == "ausprivauto":
        policies = rt.read_table(data / "casdatasets-current/ausprivauto0405.rda")
        return policies, Roles("ClaimNb", "Exposure", ignore=["ClaimOcc", "ClaimAmount"]), "poisson"
    if name == "LGPIF":
        fund = rt.read_table(data / "LGPIF.rda").query("Year < 2010")
        features = fund.filter(regex="^Type|^IsRC|(Coverage|lnDeduct|NoClaimCredit)BC")
        return features.assign(y=np.log1p(fund.yAvgBC)), Roles("y"), "gaussian"
    if name == "diabetes":
        return load_diabetes(as_frame=True).frame, Roles("target"), "gaussian"
    if name in SHARED:
        portfolio, task, rows = SHARED[name]
        family, policies = PORTFOLIOS[portfolio]()[task]
        # A column of thousands of levels would take most of the time.
        is_wide = policies.select_dtypes(exclude="number").nunique() > 200
        policies = policies.drop(columns=["group", *is_wide.index[is_wide]])
        return policies.sample(min(rows, len(policies)), random_state=0), Roles("y", "e"), family
    policies = rt.simulate_portfolio(40_000, seed=7)
    return policies, Roles("ClaimNb", "Exposure", ignore=["TrueFrequency"]), "poisson"


def sample(name):
    model, data = name.split("-")
    factors, fixed = REAL[name]
    space, learner, rng = Space(factors), find_learner(model), np.random.default_rng(0)
    rows, roles, family_name = table(data)
    portfolio, _ = assemble(rows, roles)
    family = find_family(family_name, has_exposure=bool(roles.exposure))
    fitting, scoring = map(portfolio.take, holdout(portfolio.target, None, 0.35, 0))
    training = Training.prepare(fitting, family)
    base = fit_glm(training) if learner.base({}) else None
    training = with_base(training, fitting, base) if base else training
    x, _ = training.schema.encode(scoring.features)
    records = []

    def run(coded):
        settings, start = space.decode(coded), time.process_time()
        scorers = learner.fit_many(training, [settings | fixed], seed=len(records))
        score = Model.balanced(training, scorers, base).predict_link(x)
        loss = family.deviance(family.response(scoring), score)
        records.append(settings | {"loss": loss, "seconds": round(time.process_time() - start, 2)})

    def best(count):
        return np.array([space.code(r) for r in sorted(records, key=lambda r: r["loss"])[:count]])

    for coded in space.sample(SPREAD, rng):
        run(coded)
    for coded in rng.choice(best(16), NEAR_BEST):
        run((coded + rng.normal(0, 0.35, len(space))).clip(-1, 1))
    for coded in np.repeat(best(5 * REPLICATED)[::5], 3, axis=0):
        run(coded)
    pd.DataFrame(records).to_csv(SURFACES / f"{name}.csv", index=False, float_format="%.7g")


if __name__ == "__main__":
    for surface in sys.argv[1:] or REAL:
        sample(surface)
        print(surface, "done", flush=True)

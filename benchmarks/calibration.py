"""Do verdicts and intervals mean what they say? By simulation.

python benchmarks/calibration.py NAME [STUDIES]

NAME is verdict, sensitivity, effects, tune, choice, folds, proposal or tariff.
"""

import os
import sys
import time
import warnings

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.metrics import mean_poisson_deviance

import rsmtune as rt
from rsmtune.search.verdict import confirmed

QUIET = {"progress": False}


def cube(factors):
    return {f"x{j}": rt.Real(-1, 1) for j in range(factors)}


def verdict(studies):
    """The share of `improved` on pure noise, and with an optimum three deviations better."""
    for gain in (0, 3):
        for factors, budget in ((2, 20), (2, 40), (4, 40)):
            improved = 0
            for seed in range(studies):
                rng = np.random.default_rng(seed)
                best = rng.uniform(0.3, 0.8, factors) * rng.choice([-1, 1], factors)
                study = rt.Study(cube(factors), budget=budget, seed=seed)
                while trials := study.ask():
                    x = np.array([list(trial.settings.values()) for trial in trials])
                    truth = gain * ((x - best) ** 2).sum(axis=1) / (best @ best)
                    study.tell(trials, truth + rng.normal(size=len(x)))
                search = study.search
                found = confirmed(search.runs, search.candidate, search.space.default)[1]
                improved += found.verdict(1.0) == "improved"
            print(
                f"gain {gain}, {factors} factors, {budget} runs: {improved / studies:.1%}",
                flush=True,
            )


#: Each moves the loss by one across a factor's range.
PROFILES = {
    "slope": lambda x: x / 2,
    "bowl": lambda x: x**2,
    "valley": lambda x: (x - 0.5) ** 2 / 2.25,
}


def sensitivity(studies):
    """Of seven factors, three each move the loss by six noise deviations. Are they named?"""
    grid, names = np.linspace(-1, 1, 201), list(cube(7))
    for size in (6, 0):
        named, covered = [], []
        for seed in range(studies):
            rng = np.random.default_rng(seed)
            order, signs = rng.permutation(names), rng.choice([-1, 1], 3)
            active = list(zip(order, signs, PROFILES.values(), strict=False))

            def objective(settings, rng=rng, active=active, size=size):
                return size * sum(f(sign * settings[n]) for n, sign, f in active) + rng.normal()

            result = rt.minimize(objective, cube(7), seed=seed, **QUIET)
            table = result.sensitivity.set_index("factor").loc[order]
            rises = [size * (f(grid).max() - f(sign * result.best[n])) for n, sign, f in active]
            truth = np.r_[rises, np.zeros(4)]
            named.append(table.matters.to_numpy())
            covered.append((table.conf_low <= truth) & (truth <= table.conf_high))
        named, first_inert = np.array(named), 3 if size else 0
        shares = dict(zip(PROFILES, named[:, :3].mean(axis=0).round(2).tolist(), strict=True))
        print(
            f"size {size}: named {shares}; "
            f"a false one in {named[:, first_inert:].any(axis=1).mean():.0%} of studies; "
            f"the first three intervals hold {np.mean(np.array(covered)[:, :3]):.0%}",
            flush=True,
        )


SHAPES = {
    "quadratic": lambda u: u[0] ** 2 + 0.6 * u[1] ** 2 + 0.7 * u[0] * u[1] + 0.3 * u[2] ** 2,
    "steep wall": lambda u: np.exp(1.5 * u[0]) - 1.5 * u[0] + 0.5 * (u[0] + u[1]) ** 2 + 0.2 * u[2],
    "two walls": lambda u: np.cosh(1.8 * u[0]) / 2 + 0.2 * np.exp(-2 * u[1]) + 0.4 * u[1],
    "cliff": lambda u: 3 / (1 + np.exp(5.6 - 8 * u[0])) + 0.5 * u[0] ** 2 + 0.4 * u[1] ** 2,
    "narrow well": lambda u: -2 * np.exp(-(u[0] ** 2) - 2 * u[1] ** 2) + 0.3 * abs(u[2]),
    "pure noise": lambda _: 0.0,
}


def true_effect(truth, term):
    corners = rt.factorial(term.split(":"))
    losses = [truth(corner) for corner in corners.to_dict("records")]
    return 2 * np.mean(corners.prod(axis=1) * losses)


def true_rise(truth, best, name):
    return max(truth(best | {name: x}) for x in [*np.linspace(-1, 1, 17), best[name]]) - truth(best)


def true_share(truth, best, name):
    first, last = truth({}) - truth({name: best[name]}), truth(best | {name: 0.0}) - truth(best)
    return (first + last) / 2


def judged_intervals(shape, seed):
    """One study's intervals, each with its `kind`, the `true` value and whether it `holds`."""
    rng = np.random.default_rng(seed)
    centre, noise = rng.uniform(-0.7, 0.7, 4), (0.03, 0.3)[seed % 2]

    def truth(settings):
        return shape(np.array([settings.get(f"x{j}", 0.0) for j in range(4)]) - centre)

    result = rt.minimize(lambda s: truth(s) + noise * rng.normal(), cube(4), seed=seed, **QUIET)
    best, terms, rises, changes = result.best, result.effects, result.sensitivity, result.changes
    kinds = np.where(terms.term.str.contains(":"), "interactions", "main effects")
    table = pd.concat(
        [
            terms.assign(kind=kinds, true=[true_effect(truth, term) for term in terms.term]),
            rises.assign(kind="rises", true=[true_rise(truth, best, n) for n in rises.factor]),
            changes.assign(
                kind="shares", true=[true_share(truth, best, n) for n in changes.factor]
            ),
        ]
    )
    true = table.true.astype(float).round(12)
    return table.assign(
        seed=seed,
        holds=(table.conf_low <= true) & (true <= table.conf_high),
        is_large=true.abs() > 0.5,
        is_shown=table.conf_low * table.conf_high > 0,
    )


def effects(studies):
    """How often the default strategy's intervals hold, and show a size above 0.5 to be real."""
    for name, shape in SHAPES.items():
        table = pd.concat(judged_intervals(shape, seed) for seed in range(studies))
        shares = {
            "each holds": table.groupby("kind").holds.mean(),
            "all hold": table.groupby(["kind", "seed"]).holds.all().groupby("kind").mean(),
            "large and shown": table[table.is_large].groupby("kind").is_shown.mean(),
        }
        print(name, pd.DataFrame(shares).round(2), sep="\n", flush=True)


def tune(studies):
    """The share of `improved` when claims have nothing to do with the features."""
    verdicts = []
    for seed in range(studies):
        table = rt.simulate_portfolio(4000, seed=seed).drop(columns="TrueFrequency")
        table["ClaimNb"] = np.random.default_rng(seed).poisson(0.15 * table.Exposure)
        arguments = {"model": "lightgbm", "budget": 16, "folds": 1, "workers": 1, "seed": seed}
        verdicts.append(
            rt.tune(table, "ClaimNb", exposure="Exposure", **arguments, **QUIET).verdict
        )
    print(pd.Series(verdicts).value_counts().to_dict())


def choice(studies):
    """How often `auto` replaces the default tariff, where the true rates are such a tariff's."""
    replaced, worse = [], []
    for seed in range(studies):
        table = rt.simulate_portfolio(28_000, seed=seed).drop(columns="TrueFrequency")
        rng, size = np.random.default_rng(seed), (0, 0.1, 0.2)[seed % 3]
        numbers = np.log1p(table[["DrivAge", "VehPower", "VehAge", "BonusMalus", "Density"]])
        scores = ((numbers - numbers.mean()) / numbers.std()).to_numpy()
        effect = np.hstack([scores, np.tanh(scores) ** 2]) @ rng.normal(0, size, 10)
        rates = 0.2 * np.exp(effect + rng.normal(0, size, 10)[table.Region.cat.codes])
        table["ClaimNb"] = rng.poisson(rates * table.Exposure)
        known, later = table[:8000], table[8000:]
        study = {"exposure": "Exposure", "folds": (5, 1)[seed % 2], "seed": seed, "workers": 1}
        models = ["tariff", "lightgbm", "gam", "cann"]
        result = rt.auto(known, "ClaimNb", models=models, budget=30, **study, **QUIET)
        default = rt.auto(known, "ClaimNb", models="tariff", budget=1, **study, **QUIET)
        with warnings.catch_warnings(action="ignore"):  # A few later values are out of range.
            ours, theirs = (
                mean_poisson_deviance(rates[8000:], each.predict(later, rate=True))
                for each in (result, default)
            )
        replaced.append(list(result.ensemble.run) != [1])
        worse.append(replaced[-1] and ours > theirs)
    print(f"replaced in {sum(replaced)} of {studies}, and by a worse model in {sum(worse)}")


def folds(studies):
    """Coverage of `factorial_cv`'s intervals; the truth is the mean effect over all samples."""
    grid = {"iterations": [30, 60], "depth": [2, 4], "l2_leaf_reg": [2, 5]}
    params, tables = {"learning_rate": 0.2, "border_count": 32}, []
    for seed in range(studies):
        x, y = make_friedman1(375, 6, noise=2, random_state=seed)
        table = pd.DataFrame(x).assign(y=y)
        tables.append(
            rt.factorial_cv(
                table, "y", grid, params=params, family="gaussian", seed=seed, workers=1, **QUIET
            ).effects
        )
    truth = np.mean([table.estimate for table in tables], axis=0)
    for kind in ("conf", "unadjusted"):
        covered = [(t[f"{kind}_low"] <= truth) & (truth <= t[f"{kind}_high"]) for t in tables]
        print(
            f"{kind}: each {np.mean(covered):.1%}, "
            f"all seven at once {np.all(covered, axis=1).mean():.1%}"
        )


def proposal(batches):
    """Seconds to propose a batch of four from 200 runs on, with ten factors."""
    rng, seconds = np.random.default_rng(0), []
    study = rt.Study(cube(10), budget=1000, options={"batch_size": 4})
    while len(seconds) < batches:
        began = time.perf_counter()
        trials = study.ask()
        seconds += [time.perf_counter() - began] * (trials[0].number > 200)
        x = np.array([list(trial.settings.values()) for trial in trials])
        study.tell(trials, np.abs(x - 0.3).sum(axis=1) + 0.1 * rng.normal(size=len(x)))
    print(f"median {np.median(seconds):.2f} s, longest {max(seconds):.2f} s")


def tariff(portfolios):
    """How often a tariff's intervals hold, and how often pure noise gives one flat rate."""
    for family, rows in (("poisson", 20_000), ("tweedie", 20_000), ("gamma", 2000)):
        holds, flat = {"level": [], "age": []}, []
        for seed in range(portfolios):
            rng, count = np.random.default_rng(seed), (4, 8, 30)[seed % 3]
            of_level, level = rng.lognormal(0, 0.3, count), rng.integers(count, size=rows)
            x = pd.DataFrame({"level": level, "age": rng.integers(18, 80, rows)})
            of_age = np.exp(-x.age / 80 + np.exp((18 - x.age) / 6))
            for rate in (0.2 * of_level[level] * of_age, np.full(rows, 0.2)):
                y = rate if family == "gamma" else rng.poisson(rate)
                y = y if family == "poisson" else y * rng.lognormal(-0.5, 1, rows)
                table = rt.TariffModel(family=family, categorical=["level"]).fit(x, y).tariff_.table
                if np.ptp(rate) == 0:
                    flat.append(len(table) == 1)
                    continue
                for name, own in table[table.exposure > 0].groupby("table"):
                    if name.endswith(": level"):
                        truth = of_level[own.band_1.astype(int)]
                    elif name.endswith(": age"):
                        truth = (
                            of_age.groupby(np.searchsorted(own.from_1, x.age, "right"))
                            .mean()
                            .values
                        )
                    else:
                        continue
                    is_base = own.relativity == 1
                    truth = truth / np.average(truth[is_base], weights=own.exposure[is_base])
                    inside = (own.conf_low <= truth) & (truth <= own.conf_high)
                    holds[own.column_1.iloc[0]] += list(inside[own.std_error > 1e-6])
        shares = ", ".join(f"{name} {np.mean(each):.1%}" for name, each in holds.items())
        print(f"{family}: intervals hold for {shares}; flat on noise {np.mean(flat):.0%}")


if __name__ == "__main__":
    checks = {
        "verdict": (verdict, 200),
        "sensitivity": (sensitivity, 100),
        "effects": (effects, 50),
        "tune": (tune, 60),
        "choice": (choice, 36),
        "folds": (folds, 200),
        "proposal": (proposal, 5),
        "tariff": (tariff, 150),
    }
    check, default = checks[sys.argv[1]]
    check(int(sys.argv[2]) if len(sys.argv) > 2 else default)

"""Regret of the default strategy beside its peers, at equal numbers of evaluations.

    python benchmarks/search/compare.py --problems kept-aside --tuners rsmtune tpe gp random
    python benchmarks/search/compare.py --problems development --budgets 40 --tuners rsmtune no-warp

A peer spends its whole budget on searching and recommends its best trial; rsmtune's budget
includes its confirmation runs. Finished studies are kept in `--cache`, a CSV file.
"""

import argparse
import os
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from peers import PEERS
from problems import DEVELOPMENT, KEPT_ASIDE, problem
from rsmtune.search.loop import Search
from rsmtune.search.trials import Outcome
from rsmtune.search.verdict import confirmed
from variants import VARIANTS


def run_strategy(name, task, budget, seed):
    objective, search = task.objective(seed), Search(VARIANTS[name](task, seed, budget))
    while trials := search.ask():
        for trial in trials:
            search.tell(trial.number, Outcome((objective(trial.settings),)))
    return confirmed(search.runs, search.candidate, task.space.default)[0]


def study(tuner, name, budgets, seed):
    task = problem(name)
    if tuner in PEERS:
        # A peer does not know its budget, so its shorter studies begin its longest.
        trials = PEERS[tuner](task.space, task.objective(seed), max(budgets), seed)
        chosen = [min(trials[:budget], key=lambda trial: trial[1])[0] for budget in budgets]
    else:
        chosen = [run_strategy(tuner, task, budget, seed) for budget in budgets]
    return [(tuner, name, b, seed, task.regret(s)) for b, s in zip(budgets, chosen, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", choices=["development", "kept-aside"], required=True)
    parser.add_argument("--tuners", nargs="+", choices=[*VARIANTS, *PEERS], required=True)
    parser.add_argument("--budgets", nargs="+", type=int, default=[20, 40, 80])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cache", type=Path)
    args = parser.parse_args()
    names = DEVELOPMENT if args.problems == "development" else KEPT_ASIDE
    columns = ["tuner", "problem", "budget", "seed", "regret"]
    cached = args.cache and args.cache.exists()
    rows = pd.read_csv(args.cache, names=columns).to_numpy().tolist() if cached else []
    done = {tuple(row[:4]) for row in rows}
    jobs = [
        delayed(study)(tuner, name, missing, seed)
        for tuner in args.tuners
        for name in names
        for seed in range(args.seeds)
        if (missing := [b for b in args.budgets if (tuner, name, b, seed) not in done])
    ]
    for new in Parallel(args.jobs, return_as="generator")(jobs):
        rows += new
        if args.cache:
            pd.DataFrame(new).to_csv(args.cache, mode="a", header=False, index=False)
    results = pd.DataFrame(rows, columns=columns).query("problem in @names and seed < @args.seeds")
    for budget in args.budgets:
        regret = results.query("budget == @budget").pivot_table(
            "regret", ["tuner", "seed"], "problem"
        )
        regret = regret[list(names)].assign(mean=lambda table: table.mean(axis=1))
        table = regret.groupby("tuner").mean().assign(se=regret["mean"].groupby("tuner").sem())
        print(f"\n{budget} runs\n{np.round(table.loc[args.tuners], 3).to_string()}")


if __name__ == "__main__":
    main()

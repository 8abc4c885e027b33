"""From the runs of `auto` to its result."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.automl.ensembles import Team
from rsmtune.automl.pipeline import chain, describe
from rsmtune.automl.runner import Clock
from rsmtune.automl.searching import Searcher
from rsmtune.doe.effects import COLUMNS
from rsmtune.doe.factors import Settings
from rsmtune.pricing.explain import DEPENDENCE_ROWS, IMPORTANCE_ROWS
from rsmtune.search.sequential import Sequential
from rsmtune.search.trials import Outcome, Run, Trial
from rsmtune.study.assessment import TOLERANCE, assessed, on_all_rows, refitted, without_constraints
from rsmtune.study.comparison import gain_table
from rsmtune.study.conclusion import evidence_fields, failure_notes, run_table
from rsmtune.study.experiment import Experiment, Fitted
from rsmtune.study.folds import Member
from rsmtune.study.result import Result
from rsmtune.study.workers import OUT_OF_TIME, Failure


def _fit_team(
    experiment: Experiment, searcher: Searcher, team: Team
) -> tuple[Fitted | Failure, Team]:
    """A team's final model from the fits that finish, and the team that this leaves.

    Every member's first seed goes before any second one, so that a time limit costs seeds first.
    """
    settings = [run.trial.settings for run in team.runs]
    seeds = [searcher.models[each["model"]].seeds for each in settings]
    wanted = [(i, seed) for seed in range(max(seeds)) for i in range(len(seeds)) if seed < seeds[i]]
    fits = list(experiment.members([(settings[i], seed) for i, seed in wanted]))
    done = [(i, fit) for (i, _), fit in zip(wanted, fits, strict=True) if isinstance(fit, Member)]
    if not done:
        return next(fit for fit in fits if isinstance(fit, Failure)), team
    counts = np.bincount([i for i, _ in done], minlength=len(seeds))
    weights = np.array(team.weights) * (counts > 0)
    weights /= weights.sum()
    fitted = experiment.joined(
        [fit for _, fit in done], [float(weights[i] / counts[i]) for i, _ in done]
    )
    kept = np.flatnonzero(counts)
    return fitted, replace(team, runs=[team.runs[i] for i in kept], weights=weights[kept].tolist())


def _evidence(searcher: Searcher, best: Settings, tolerance: float) -> dict[str, Any]:
    """The stages' effects from their screening, and those of the best model's own factors."""
    model = searcher.models.get(best["model"])
    runs = [r for r in searcher.runner.runs if r.ok and r.trial.settings["model"] == best["model"]]
    if searcher.strategy == "sequential" and model:
        others = {name: value for name, value in best.items() if name not in model.default}
        runs = [
            r
            for r in runs
            if r.trial.settings == others | {n: r.trial.settings[n] for n in model.default}
        ]
    region = pd.DataFrame(columns=["factor", "best", "low", "high", "levels"], dtype=object)
    fields = {"effects": pd.DataFrame(columns=COLUMNS), "region": region, "cheapest": best}
    if model and model.space and len(runs) > 3:
        strategy = Sequential(model.space, searcher.seed)
        strategy.runs = runs
        fields = evidence_fields(strategy, {name: best[name] for name in model.space}, tolerance)
    tables = [t for t in (searcher.stage_effects, fields["effects"]) if t is not None and len(t)]
    effects = pd.concat(tables, ignore_index=True) if tables else fields["effects"]
    # Measured times choose the cheapest setting, and a result must not depend on them.
    return fields | {"effects": effects, "cheapest": describe(best)}


def _tables(searcher: Searcher, team: Team, ensemble: Team | None, kind: str) -> dict[str, Any]:
    runner = searcher.runner
    shown = [
        Run(replace(r.trial, settings=describe(r.trial.settings)), r.outcome) for r in runner.runs
    ]
    runs = run_table(shown, lambda replicate: runner.experiment.fit_seed(0, replicate))
    leaders: list[tuple[str, float, float]] = [
        (r.trial.settings["model"], r.loss, r.trial.number) for r in runner.leaders()
    ]
    leaders += [(kind, ensemble.loss, np.nan)] if ensemble else []
    board = pd.DataFrame(leaders, columns=["model", "score", "run"]).sort_values(
        "score", kind="stable"
    )
    members = [
        (chain(r.trial.settings), w, r.trial.number)
        for r, w in zip(team.runs, team.weights, strict=True)
    ]
    curve = {
        "run": runs["run"],
        "seconds": runs["seconds"].cumsum(),
        "loss": runs["loss"].cummin().ffill(),
    }
    return {
        "runs": runs,
        "leaderboard": board.assign(score=runner.objective.sign * board["score"]).reset_index(
            drop=True
        ),
        "ensemble": pd.DataFrame(members, columns=["model", "weight", "run"]),
        "curve": pd.DataFrame(curve),
    }


def finish(
    searcher: Searcher,
    teams: tuple[Team | None, Team | None],
    standby: dict[str, tuple[Settings, Fitted | Failure]],
    identity: dict[str, Any],
    notes: list[str],
    *,
    refit: bool,
) -> Result:
    """Fit the better team and test it. `standby` holds the default and the GLM, already fitted."""
    runner, (single, ensemble), kind = searcher.runner, teams, identity["ensemble"]
    experiment, clock, workers = runner.experiment, runner.clock, runner.experiment.workers
    team = ensemble if ensemble and single and ensemble.loss < single.loss else single
    notes = [*notes, *failure_notes(runner.runs)]
    default, standing = standby["default"]
    validated = {run.trial.settings["model"] for run in runner.leaders()}
    if isinstance(standing, Fitted) and default["model"] not in validated:
        # Nothing shows that the models which did finish are better than the default.
        team = None
    elif ensemble and team is single:
        notes.append(f"The {kind} ensemble did not validate better than the best single model.")
    if len(runner.runs) < runner.used and len(runner.runs) < runner.budget:
        notes.append(f"The time limit cut the search short, at {len(runner.runs)} runs.")
    experiment.end_search()
    workers.deadline = Clock.share(1 / clock.rounds, clock.fits_end)
    fitted, kept = _fit_team(experiment, searcher, team) if team else (OUT_OF_TIME, None)
    if isinstance(fitted, Failure) or kept is None:
        name, (settings, standing) = next(i for i in standby.items() if isinstance(i[1][1], Fitted))
        notes.append(
            f"The search gave no model to put in its place, so the {name} model is kept. "
            f"{getattr(fitted, 'message', '')}"
        )
        fitted, kept = standing, Team.of(Run(Trial(0, settings, name), Outcome((np.inf,))))
    elif team and len(kept.runs) < len(team.runs):
        notes.append("Members whose final fit did not finish are left out.")
    assert isinstance(fitted, Fitted)
    rivals = {name: fit for name, (_, fit) in standby.items()}
    whole = on_all_rows(experiment)
    again: Fitted | Failure = OUT_OF_TIME
    if refit and kept.runs[0].trial.number:
        workers.deadline = Clock.share(1 / (clock.rounds - 1), clock.fits_end)
        again = _fit_team(whole, searcher, kept)[0]
    if experiment.layout.roles.monotone and kept.runs[0].trial.number:
        workers.deadline = clock.fits_end
        rivals["unconstrained"] = _fit_team(without_constraints(experiment), searcher, kept)[0]
    workers.close()

    best = min(kept.runs, key=lambda run: run.loss).trial.settings
    learning = experiment.final.training
    tolerance = TOLERANCE * learning.family.deviance(learning.response, fitted.learning)
    result = Result(
        best=describe(best),
        default=default,
        verdict="inconclusive",
        comparisons=gain_table({}),
        noise=None,
        tolerance=tolerance,
        notes=notes,
        study=identity,
        journal=runner.runs,
        **_evidence(searcher, best, TOLERANCE * abs(single.loss) if single else tolerance),
        **_tables(searcher, kept, ensemble, kind),
    )
    began, sample = time.monotonic(), learning.x[:1000]
    fitted.model.score(sample)
    needed = (time.monotonic() - began) / len(sample) * (DEPENDENCE_ROWS + IMPORTANCE_ROWS)
    effort = float(np.clip(0.3 * (clock.end - time.monotonic()) / needed, 0.001, 1))
    result = assessed(result, experiment, fitted, rivals, effort)
    return refitted(result, whole, again, effort) if refit else result

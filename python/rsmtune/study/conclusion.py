"""Turning a finished search into a result."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.doe.effects import COLUMNS
from rsmtune.doe.factors import Settings, describe_factor
from rsmtune.doe.surface import Surface
from rsmtune.evaluation.comparison import gain_table
from rsmtune.search.evidence import Evidence, gather_evidence
from rsmtune.search.loop import Search, one_thread
from rsmtune.search.strategy import Strategy
from rsmtune.search.trials import Run, Status
from rsmtune.search.verdict import Gain, confirmed, seed_noise
from rsmtune.study.result import Result


def search_identity(
    strategy: Strategy, tolerance: float | None, options: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The arguments that decide a search."""
    return {
        "space": {name: describe_factor(factor) for name, factor in strategy.space.items()},
        "strategy": strategy.name,
        "options": dict(sorted((options or {}).items())),
        "budget": strategy.budget,
        "seed": strategy.seed,
        "tolerance": tolerance,
    }


def run_table(runs: Sequence[Run], seed_of: Callable[[int], int]) -> pd.DataFrame:
    """A row a run. `seed_of` gives the training seed of a replicate number."""
    if not runs:
        return pd.DataFrame(
            columns=["run", "stage", "seed", "loss", "seconds", "status", "message"]
        )
    return pd.DataFrame(
        {
            "run": run.trial.number,
            "stage": run.trial.stage,
            **run.trial.settings,
            "replicate": run.trial.replicate,
            "seed": seed_of(run.trial.replicate),
            "loss": run.loss,
            "seconds": run.outcome.seconds,
            **({} if run.outcome.length is None else {"trained": run.outcome.length}),
            "status": run.outcome.status.value,
            "message": run.outcome.message,
        }
        for run in runs
    )


def conclude(
    search: Search,
    identity: dict[str, Any],
    tolerance: float | None,
    seed_of: Callable[[int], int],
    judged: tuple[Settings, Gain] | None = None,
) -> Result:
    """The result as the runs alone give it. The tolerance defaults to the seed noise.

    The best setting and its gain are those of the confirmation, unless they come `judged`.
    """
    assert search.candidate is not None
    strategy, runs = search.strategy, search.runs
    best, gain = judged or confirmed(runs, search.candidate, search.space.default)
    noise = seed_noise(runs)
    if tolerance is None:
        spread = np.subtract(*np.nanpercentile([run.loss for run in runs], [50, 0]))
        tolerance = float(np.fmax(noise, 0.01 * spread))
    # A gain far below rounding error in the loss itself is none.
    negligible = gain.estimate <= 1e-12 * abs(np.nanmin([run.loss for run in runs]))
    verdict = gain.verdict(tolerance)
    with one_thread():
        evidence = gather_evidence(strategy, best, tolerance)
    return Result(
        best=best,
        default=search.space.default,
        verdict="no_gain" if negligible and verdict == "improved" else verdict,
        runs=run_table(runs, seed_of),
        comparisons=gain_table({"confirmation": gain}),
        noise=None if np.isnan(noise) else noise,
        tolerance=tolerance,
        notes=[*dict.fromkeys(strategy.notes), *failure_notes(runs)],
        study=identity,
        journal=runs,
        effects=evidence.effects,
        sensitivity=evidence.sensitivity,
        changes=evidence.changes,
        region=evidence.region,
        cheapest=evidence.cheapest,
        surfaces=surfaces_of(strategy, evidence),
    )


def without_search(
    best: Settings,
    default: Settings,
    runs: list[Run],
    identity: dict[str, Any],
    tolerance: float,
    seed_of: Callable[[int], int],
) -> Result:
    """A result that has no evidence on any factor, and awaits its verdict from the test rows."""
    return Result(
        best=best,
        default=default,
        verdict="inconclusive",
        runs=run_table(runs, seed_of),
        comparisons=gain_table({}),
        noise=None,
        tolerance=tolerance,
        notes=failure_notes(runs),
        study=identity,
        journal=runs,
        effects=pd.DataFrame(columns=COLUMNS),
        region=pd.DataFrame(columns=["factor", "best", "low", "high", "levels"], dtype=object),
        cheapest=best,
    )


def surfaces_of(strategy: Strategy, evidence: Evidence) -> dict[str, Surface]:
    """The strategy's own surfaces by stage, or else one in the two leading factors."""
    return strategy.surfaces or ({"leading": evidence.leading} if evidence.leading else {})


def failure_notes(runs: Sequence[Run]) -> list[str]:
    """The commonest failures, each once."""
    failed = [run.outcome for run in runs if run.outcome.status not in (Status.OK, Status.DROPPED)]
    failures = Counter((outcome.status, outcome.message) for outcome in failed)
    return [f"{n} failed ({status}): {message}" for (status, message), n in failures.most_common(3)]

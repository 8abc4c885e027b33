"""Comparing two ensembles on more folds, where one validation split could not tell them apart."""

import time
from functools import partial

import numpy as np

from rsmtune.compute.workers import OUT_OF_TIME, Failure
from rsmtune.data.columns import Floats
from rsmtune.data.splits import Split, k_folds
from rsmtune.evaluation.comparison import paired_gain
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import Ensemble
from rsmtune.evaluation.folds import fit_on_fold
from rsmtune.evaluation.partition import Partition
from rsmtune.search.trials import Run
from rsmtune.search.verdict import Gain

# The one split holds out a fifth of the learning rows, which leaves four more fifths.
_FURTHER_FOLDS = 4


def allows_rematch(partition: Partition) -> bool:
    """Whether the study validates on one split that it drew itself, and so has rows to spare."""
    return partition.arguments.get("folds") == 1


def keeps_time_for_rematch(evaluator: Evaluator) -> bool:
    """Whether the study has a time limit that is long enough to plan for a rematch."""
    return evaluator.clock.is_long and allows_rematch(evaluator.fitter.partition)


def fits_in_time(evaluator: Evaluator, run: Run) -> bool:
    """Whether a run's rematch, if one is planned, would take at most half of the time left."""
    if not keeps_time_for_rematch(evaluator):
        return True
    # Folds go one at a time, so the slowest member sets the pace.
    left = evaluator.clock.fits_end - time.monotonic()
    return bool(_FURTHER_FOLDS * run.outcome.seconds <= left / 2)


def rematch_gains(evaluator: Evaluator, challenger: Ensemble, holder: Ensemble) -> list[Gain]:
    """The challenger's gain in each further fold, for as many folds as the time allows.

    These fits are no runs. No row that scores them has scored a run.
    """
    runs = evaluator.runs_of(challenger, holder)
    # The longest fits start first, so that the workers finish together.
    runs.sort(key=lambda run: run.outcome.seconds, reverse=True)
    fitter, workers = evaluator.fitter, evaluator.fitter.workers
    evaluator.final_time.keep_for(runs)
    workers.deadline = evaluator.search_end()
    fold_seconds = evaluator.final_time.side_by_side([run.outcome.seconds for run in runs])
    gains = []
    for number, split in enumerate(_further_splits(fitter.partition, fitter.seed), 1):
        if time.monotonic() + fold_seconds > workers.deadline:
            evaluator.was_cut_short = True
            break
        # One fold at a time, so that a large table is not held four more times.
        folds = fitter.prepare([split])
        fit = partial(fit_on_fold, learner=fitter.learner, fold=0, seed=fitter.fit_seed(0, number))
        jobs = [partial(fit, settings=[fitter.params | run.trial.settings]) for run in runs]
        link_values = {}
        for place, result in workers.run(folds, jobs):
            outcome = result if isinstance(result, Failure) else result[0]
            evaluator.was_cut_short |= outcome is OUT_OF_TIME
            if not isinstance(outcome, Failure):
                link_values[runs[place].trial.number] = outcome.link_values
        workers.forget(folds)
        if len(link_values) < len(runs):
            break
        ours, theirs = (_blended(each, link_values) for each in (challenger, holder))
        gains.append(paired_gain(folds[0].actuals, ours, theirs))
    return gains


def _further_splits(partition: Partition, seed: int) -> list[Split]:
    """Folds that hold out the one split's training rows in turn, and train on all other rows."""
    ((training, validation),) = partition.folds
    portfolio = partition.portfolio
    group = None if portfolio.group is None else portfolio.group[training]
    if len(np.unique(training if group is None else group)) < 2 * _FURTHER_FOLDS:
        return []
    drawn = k_folds(portfolio.target[training], group, _FURTHER_FOLDS, seed)
    return [(np.union1d(training[kept], validation), training[held]) for kept, held in drawn]


def _blended(ensemble: Ensemble, link_values: dict[int, Floats]) -> Floats:
    weighted = [member.weight * link_values[member.run] for member in ensemble.members]
    return np.asarray(np.sum(weighted, axis=0))

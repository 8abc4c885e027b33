"""Which model `auto` hands over. The simpler one wins a tie."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy import special

from rsmtune.automl.ensembles import Validated, alone
from rsmtune.automl.scopes import pipeline_of
from rsmtune.automl.searching import Searcher
from rsmtune.evaluation.comparison import paired_gain
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import Ensemble
from rsmtune.evaluation.partition import Partition
from rsmtune.evaluation.rematch import allows_rematch, rematch_gains
from rsmtune.evaluation.run_loop import Spent
from rsmtune.search.trials import Run
from rsmtune.search.verdict import Gain

#: The chance with which a model that is no better may replace a simpler one.
_LEVEL = 0.05


def choose(searcher: Searcher, single: Run, joined: Validated | None) -> tuple[Ensemble, list[str]]:
    """The model to fit, given the best single run and any ensemble; and a note on a tie.

    Rating tables are kept unless another model is shown to beat them, and the default's tables
    unless other tables are. Only a deviance can be tested row by row, so under another objective
    the best value wins.
    """
    lowest = joined.ensemble if joined and joined.ensemble.loss < single.loss else alone(single)
    default = [searcher.default] if searcher.default else []
    simple = [
        run
        for run in [*default, *searcher.leaders()]
        if _is_simple(searcher, run) and searcher.evaluator.final_time.suffices_for([run])
    ]
    if not simple or searcher.evaluator.objective.name != "deviance":
        return lowest, []
    chosen = alone(simple[0])
    # A resumed study may have no time left to make the predictions again, and then shows nothing.
    with suppress(Spent):
        tables = Validated.of(simple[0], searcher)
        best_tables = Validated.of(min(simple, key=lambda run: run.loss), searcher)
        tables = _winner(searcher, tables, [best_tables], simple)
        others = [Validated.of(single, searcher), *filter(None, [joined])]
        chosen = _winner(searcher, tables, others, searcher.leaders()).ensemble
    if chosen.loss <= lowest.loss:
        return chosen, []
    return _settle_tie(searcher.evaluator, chosen, lowest)


def _settle_tie(
    evaluator: Evaluator, holder: Ensemble, challenger: Ensemble
) -> tuple[Ensemble, list[str]]:
    """Keep the holder, unless more folds can be had and show the challenger to be better."""
    name = " + ".join(member.settings["model"] for member in holder.members)
    gains = []
    if allows_rematch(evaluator.fitter.partition):
        evaluator.display.say(f"Comparing the best model with the {name} on more folds.")
        gains = rematch_gains(evaluator, challenger, holder)
    folds = "one more fold" if len(gains) == 1 else f"{len(gains)} more folds"
    if gains and _is_shown(gains, evaluator.fitter.partition, models=1):
        mean_gain = np.mean([gain.estimate for gain in gains])
        return challenger, [
            f"One validation split could not tell this model from the {name}, so both were fitted "
            f"on {folds}. There its deviance was clearly lower, by {mean_gain:.2g}."
        ]
    also = f", also on {folds}" if gains else ""
    return holder, [
        f"Another model validated better than this {name}, but by no more than chance could "
        f"explain{also}, so the simpler one is kept."
    ]


def _is_simple(searcher: Searcher, run: Run) -> bool:
    pipeline = pipeline_of(run)
    return searcher.models[pipeline.model].entry.is_simple and not pipeline.choices


def _winner(
    searcher: Searcher, holder: Validated, challengers: Sequence[Validated], rivals: Sequence[Run]
) -> Validated:
    """The best of the challengers that are shown to beat the holder, or else the holder.

    The challengers were picked as the best of these `rivals`.
    """
    evaluator, models = searcher.evaluator, {pipeline_of(run).model for run in rivals}
    for challenger in sorted(challengers, key=lambda each: each.ensemble.loss):
        folds = zip(evaluator.actuals, challenger.link_values, holder.link_values, strict=True)
        gains = [paired_gain(*fold) for fold in folds]
        if _is_shown(gains, evaluator.fitter.partition, len(models)):
            return challenger
    return holder


def _is_shown(gains: Sequence[Gain], partition: Partition, models: int) -> bool:
    """Whether the gains in some folds pass a one-sided test, for the best of this many `models`.

    The models share the level of the test; one model's runs are too alike to count apart. Each
    fold's rows train the other folds' fits, so the variance of the total gain is larger than its
    rows show: ``1 + folds * held out / training`` times as large (Nadeau and Bengio).
    """
    training, held_out = np.sum([list(map(len, fold)) for fold in partition.folds], axis=0)
    errors = [(gain.conf_high - gain.estimate) / special.ndtri(0.975) for gain in gains]
    error = np.linalg.norm(errors) * np.sqrt(1 + len(gains) * held_out / training)
    return bool(sum(gain.estimate for gain in gains) > special.ndtri(1 - _LEVEL / models) * error)

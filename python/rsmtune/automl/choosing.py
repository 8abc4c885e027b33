"""Which model `auto` hands over. The simpler one wins a tie."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rsmtune.automl.ensembles import Validated, alone
from rsmtune.automl.scopes import pipeline_of
from rsmtune.automl.searching import Searcher
from rsmtune.evaluation.comparison import paired_gain
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import Ensemble
from rsmtune.evaluation.rematch import allows_rematch, rematch_gains
from rsmtune.evaluation.run_loop import Spent
from rsmtune.search.trials import Run
from rsmtune.search.verdict import Gain

# A one-sided test at 5%, as a share of the margin of a two-sided 95% interval.
_SHARE_OF_MARGIN = 1.645 / 1.96


def choose(searcher: Searcher, single: Run, joined: Validated | None) -> tuple[Ensemble, list[str]]:
    """The model to fit, given the best single run and any ensemble; and a note on a tie.

    Rating tables are kept unless another model is shown to beat them, and the default's tables
    unless other tables are. Only a deviance can be tested row by row, so under another objective
    the best value wins.
    """
    lowest = joined.ensemble if joined and joined.ensemble.loss < single.loss else alone(single)
    default = [searcher.default] if searcher.default else []
    simple = [run for run in [*default, *searcher.leaders()] if _is_simple(searcher, run)]
    if not simple or searcher.evaluator.objective.name != "deviance":
        return lowest, []
    chosen = alone(simple[0])
    # A resumed study may have no time left to make the predictions again, and then shows nothing.
    with suppress(Spent):
        tables = Validated.of(simple[0], searcher)
        best_tables = Validated.of(min(simple, key=lambda run: run.loss), searcher)
        tables = _winner(searcher, tables, [best_tables])
        others = [Validated.of(single, searcher), *filter(None, [joined])]
        chosen = _winner(searcher, tables, others).ensemble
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
    if gains and _is_shown(gains):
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


def _winner(searcher: Searcher, holder: Validated, challengers: Sequence[Validated]) -> Validated:
    """The best of the challengers that are shown to beat the holder, or else the holder."""
    for challenger in sorted(challengers, key=lambda each: each.ensemble.loss):
        folds = zip(
            searcher.evaluator.actuals, challenger.link_values, holder.link_values, strict=True
        )
        if _is_shown([paired_gain(*fold) for fold in folds]):
            return challenger
    return holder


def _is_shown(gains: Sequence[Gain]) -> bool:
    """Whether the gains in several folds, taken together, pass the one-sided test."""
    margin = np.linalg.norm([gain.conf_high - gain.estimate for gain in gains])
    return bool(sum(gain.estimate for gain in gains) > _SHARE_OF_MARGIN * margin)

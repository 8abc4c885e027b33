"""Which model `auto` hands over. The simpler one wins a tie."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rsmtune.automl.ensembles import Validated, alone
from rsmtune.automl.scopes import pipeline_of
from rsmtune.automl.searching import Searcher
from rsmtune.evaluation.comparison import paired_gain
from rsmtune.evaluation.final_fit import Ensemble
from rsmtune.evaluation.run_loop import Spent
from rsmtune.search.trials import Run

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
    name = " + ".join(member.settings["model"] for member in chosen.members)
    return chosen, [
        f"Another model validated better than this {name}, but by no more than chance could "
        "explain, so the simpler one is kept."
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
        gains = [paired_gain(*fold) for fold in folds]
        margin = np.linalg.norm([gain.conf_high - gain.estimate for gain in gains])
        if sum(gain.estimate for gain in gains) > _SHARE_OF_MARGIN * margin:
            return challenger
    return holder

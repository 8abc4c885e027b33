"""What `tune` and `auto` share: a search for a model that beats a default on the test rows."""

from abc import abstractmethod
from dataclasses import replace
from math import inf

import pandas as pd

from rsmtune.evaluation.assessment import assessed, refitted, usual_tolerance
from rsmtune.evaluation.clock import Clock
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import FinalFit
from rsmtune.evaluation.finishing import Handover, Refit
from rsmtune.study.result import Result
from rsmtune.study.session import Procedure


class ModelSearch(Procedure[Result]):
    """A procedure whose verdict comes from the test rows."""

    #: The curve of a tariff's sizes, where the search has fitted one.
    sizes: pd.DataFrame | None = None

    @abstractmethod
    def concluded(self, evaluator: Evaluator, handover: Handover, tolerance: float) -> Result:
        """The result as the runs alone give it. `tolerance` is the usual one, in deviance."""

    def tested(self, evaluator: Evaluator, fit: FinalFit, handover: Handover) -> Result:
        tolerance = usual_tolerance(fit, handover.final)
        result = self.concluded(evaluator, handover, tolerance)
        result = replace(result, fallback=handover.fallback, sizes=self.sizes)
        if evaluator.was_cut_short:
            note = f"The time limit cut the search short, at {len(evaluator.runs)} runs."
            result = replace(result, notes=[*result.notes, note])
        if evaluator.was_cut_short or evaluator.was_hurried or handover.was_cut_short:
            limit = evaluator.clock.limit
            result = replace(result, cut_short_at=limit if limit < inf else None)
        # The verdict is by deviance, whatever ranked the runs.
        if self.objective.name == "deviance":
            tolerance = result.tolerance
        return assessed(result, fit, handover, evaluator.clock, tolerance)

    def refitted(self, result: Result, refit: Refit, clock: Clock) -> Result:
        return refitted(result, refit, clock)

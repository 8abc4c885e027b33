"""The course of every study on a table: open its folder, search, fit, test, refit and store."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Generic, TypeVar, cast

from rsmtune.errors import InputError
from rsmtune.evaluation.clock import Clock
from rsmtune.evaluation.earlier_rules import explains_differences
from rsmtune.evaluation.evaluator import Evaluator
from rsmtune.evaluation.final_fit import Ensemble, FinalFit, FitFailed
from rsmtune.evaluation.finishing import Finishing, Handover, Refit
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.objective import Objective
from rsmtune.evaluation.progress import Display
from rsmtune.search.loop import one_thread
from rsmtune.spec import Execution, Spec
from rsmtune.store.folder import is_outdated, open_folder, set_journal_aside
from rsmtune.store.journal import Journal
from rsmtune.store.results import is_finished
from rsmtune.study.result import FactorialResult, Result, load_result
from rsmtune.termination import unwinding_on_termination

Found = TypeVar("Found", Result, FactorialResult)
_FAILED_REFIT = "The refit on all rows failed, so the tested model is kept."


class Procedure(ABC, Generic[Found]):
    """What is particular to `tune`, `auto` or `factorial_cv`.

    Attributes
    ----------
    identity
        What must be equal for a stored study to be this one.
    plan
        Lines that say what will be run.
    default
        The model to beat, if there is one.
    earlier_defaults
        The parts of the identity that the same call gave otherwise in format 1.
    """

    #: Whether a comparator is kept, and no error raised, where the chosen model's final fit fails.
    forgives_failure: ClassVar[bool] = False
    fitter: Fitter
    objective: Objective
    budget: int
    identity: dict[str, Any]
    plan: list[str]
    default: Ensemble | None = None
    earlier_defaults: Mapping[str, Any] = MappingProxyType({})

    @abstractmethod
    def search(self, evaluator: Evaluator) -> Ensemble | None:
        """Make the runs, and return what to fit; None if time ran out too soon."""

    @abstractmethod
    def tested(self, evaluator: Evaluator, fit: FinalFit, handover: Handover) -> Found:
        """Open the test rows, and give the result."""

    @abstractmethod
    def ensemble_of(self, result: Found) -> Ensemble | None:
        """What a stored result's model is made of; None if it is the comparison's GLM."""

    @abstractmethod
    def refitted(self, result: Found, refit: Refit, clock: Clock) -> Found:
        """The result with the model that was fitted to all rows."""


def run_study(procedure: Procedure[Found], table: Any, spec: Spec, began: float) -> Found:
    """Run a study, or as much of it as its folder lacks. `began` is when its call started."""
    fitter, execution = procedure.fitter, spec.execution
    procedure.identity["revision"] = fitter.learner.revision(fitter.partition.family)
    earlier_rules = partial(
        explains_differences,
        table=table,
        spec=spec,
        partition=fitter.partition,
        earlier_defaults=procedure.earlier_defaults,
    )
    if execution.out is not None:
        fitter.learner.check_storable()
    with (
        unwinding_on_termination(),
        open_folder(execution.out, procedure.identity, earlier_rules) as folder,
        closing(fitter.workers),
        Display(shown=execution.progress) as display,
        one_thread(),
    ):
        stored = _stored_result(procedure, folder)
        outdated = folder is not None and is_outdated(folder, procedure.identity)
        if stored is None or (not outdated and _has_more_time(stored, execution)):
            notes = []
            if folder and outdated:
                notes.append(set_journal_aside(folder, procedure.identity))
            elif stored:
                notes.append("This search went on after an earlier test on the same test rows.")
            display.say(*notes)
            clock = _clock(fitter, execution, began, only_refit=False)
            result = _search_and_test(procedure, execution, clock, folder, display)
            result = replace(result, notes=result.notes + notes)
        elif execution.refit and not stored.refitted:
            display.say(f"The study in {folder} is finished. Fitting its model to all rows.")
            clock = _clock(fitter, execution, began, only_refit=True)
            result = _with_refit(
                procedure,
                stored,
                _try_refit(Finishing(fitter, clock, None), procedure.ensemble_of(stored)),
                clock,
            )
        else:
            display.say(f"The study in {folder} is already finished.")
            result = stored
        if folder and result is not stored:
            result.write(folder, clock.end - 0.3)
    partition = fitter.partition.on_all_rows() if result.refitted else fitter.partition
    if partition.fold_features:
        partition.parts(partition.final)  # Its last call must be on the rows of the final model.
    return result


def _stored_result(procedure: Procedure[Found], folder: Path | None) -> Found | None:
    if folder and is_finished(folder):
        # A model of types that nobody vouched for is fitted again from the journal.
        with suppress(InputError):
            return cast(Found, load_result(folder, trusted=procedure.fitter.learner.own_types()))
    return None


def _has_more_time(stored: Result | FactorialResult, execution: Execution) -> bool:
    """Whether a study that was cut short should go on. Asking for its refit never reopens it."""
    if not isinstance(stored, Result) or stored.cut_short_at is None:
        return False
    if execution.refit and not stored.refitted:
        return False
    return (execution.time_limit or inf) > stored.cut_short_at


def _clock(fitter: Fitter, execution: Execution, began: float, *, only_refit: bool) -> Clock:
    partition = fitter.partition
    clock = Clock(
        began,
        execution.time_limit,
        1 if only_refit else 1 + execution.refit,
        compares_unconstrained=bool(partition.roles.monotone) and not only_refit,
        writes_report=execution.out is not None,
    )
    clock.keep_for_review(1e-5 * len(partition.portfolio))
    return clock


def _search_and_test(
    procedure: Procedure[Found],
    execution: Execution,
    clock: Clock,
    folder: Path | None,
    display: Display,
) -> Found:
    fitter = procedure.fitter
    display.say(*fitter.partition.describe(), *procedure.plan)
    finishing = Finishing(fitter, clock, procedure.default)
    if clock.limit < inf:
        finishing.fit_standby()
    fitter.workers.timeout = min(execution.run_timeout, clock.limit / 4)
    evaluator = Evaluator(
        fitter,
        procedure.objective,
        procedure.budget,
        clock,
        Journal(folder),
        display,
        finishing.standby,
    )
    chosen = procedure.search(evaluator)
    evaluator.end_search()

    display.say("Fitting the final models and scoring the test rows.")
    fitter.workers.timeout = execution.run_timeout
    handover = finishing.hand_over(chosen, forgives_failure=procedure.forgives_failure)
    # Every fit comes before the review, which can make do with whatever time is left.
    refit = _try_refit(finishing, handover.ensemble) if execution.refit else None
    finishing.add_unconstrained(handover)
    fitter.workers.close()
    result = procedure.tested(evaluator, finishing.fit, handover)
    return _with_refit(procedure, result, refit, clock) if refit else result


def _try_refit(finishing: Finishing, ensemble: Ensemble | None) -> tuple[Refit | None, list[str]]:
    try:
        return finishing.refit(ensemble)
    except FitFailed as error:
        return None, [f"{_FAILED_REFIT} {error.failure.message}"]


def _with_refit(
    procedure: Procedure[Found],
    result: Found,
    attempt: tuple[Refit | None, list[str]],
    clock: Clock,
) -> Found:
    refit, notes = attempt
    earlier = [note for note in result.notes if not note.startswith(_FAILED_REFIT)]
    result = replace(result, notes=earlier + notes)
    return procedure.refitted(result, refit, clock) if refit else result

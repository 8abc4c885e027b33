"""Which model a study hands over, which rivals it is compared with, and its refit."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from rsmtune.compute.workers import OUT_OF_TIME
from rsmtune.evaluation.clock import Clock
from rsmtune.evaluation.final_fit import Ensemble, EnsembleFit, FinalFit, FinalModel, FitFailed
from rsmtune.evaluation.fitter import Fitter
from rsmtune.evaluation.partition import Partition
from rsmtune.findings import Fallback
from rsmtune.models.protocol import Settings


@dataclass
class Handover:
    """The model to test.

    Attributes
    ----------
    ensemble
        What it is made of; None if it is the comparison's GLM.
    fallback
        Which comparator it is, if the search gave no model of its own.
    was_cut_short
        Whether more time would have given more of it, or of its rivals.
    """

    final: FinalModel
    ensemble: Ensemble | None
    fallback: Fallback | None = None
    rivals: dict[str, FinalModel] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    was_cut_short: bool = False


@dataclass(frozen=True)
class Refit:
    """A model fitted to all rows, and the final fit that made it."""

    final: FinalModel
    fit: FinalFit


class Finishing:
    """The final fits of one study. Without a `default` to beat, it has no rivals."""

    def __init__(self, fitter: Fitter, clock: Clock, default: Ensemble | None) -> None:
        self.fitter, self.clock, self.fit = fitter, clock, FinalFit(fitter)
        self._default = EnsembleFit(default, fitter) if default else None
        self._glm: FinalModel | None = None

    def fit_standby(self) -> None:
        """Fit the GLM and one seed of the default, so that there is a model whatever happens."""
        if self._default:
            self.fit.prepare()
            began = time.monotonic()
            # This process would otherwise only wait for the default's worker.
            with ThreadPoolExecutor(1) as thread:
                glm = thread.submit(self._fit_glm_and_keep_time)
                self.fit.fit([self._default], self.clock.default_end(), most_seeds=1)
                self.clock.default_seconds = time.monotonic() - began
            glm.result()

    def _fit_glm_and_keep_time(self) -> None:
        """Distilling a final model into rating tables will take about as long as this fit."""
        began = time.thread_time()
        self._comparison_glm()
        self.clock.keep_for_review((time.thread_time() - began) * self.clock.final_rounds)

    @property
    def standby(self) -> Settings | None:
        """The default's settings, if its model is already there to be kept."""
        default = self._default
        return (
            default.ensemble.members[0].settings if default and default.has_every_member else None
        )

    def hand_over(self, chosen: Ensemble | None, *, forgives_failure: bool) -> Handover:
        """Fit the chosen ensemble and its rivals.

        If none was chosen or time runs out, a comparator is kept instead. One is kept after any
        other failure only with `forgives_failure`.
        """
        default = self._default
        own = None if chosen is None else EnsembleFit(chosen, self.fitter)
        if own and default and own.ensemble.is_same_model(default.ensemble):
            default.ensemble, own = own.ensemble, default
        fits = [each for each in dict.fromkeys([own, default]) if each]
        self._fit_round(self.fit, fits)
        try:
            if own is None:
                raise FitFailed(OUT_OF_TIME)
            handover = Handover(self.fit.model(own), own.fitted, notes=_incomplete(own, "final"))
        except FitFailed as error:
            if default is None or not (forgives_failure or error.failure is OUT_OF_TIME):
                raise
            handover = self._fallback(default, error, has_choice=own is not None)
        handover.was_cut_short = (
            any(f.missing_seeds and f.failure is OUT_OF_TIME for f in fits) or own is None
        )
        if default:
            self._add_rivals(
                handover, default, is_default=own is default or handover.fallback == "default"
            )
        return handover

    def _fallback(self, default: EnsembleFit, error: FitFailed, *, has_choice: bool) -> Handover:
        name: Fallback = "default" if default.has_every_member else "glm"
        cause = "The chosen model's final fit failed" if has_choice else "The search chose no model"
        note = f"{cause}, so the {name} model is kept. {error.failure.message}"
        if name == "glm":
            return Handover(self._comparison_glm(), None, name, notes=[note])
        notes = [note, *_incomplete(default, name)]
        return Handover(self.fit.model(default), default.fitted, name, notes=notes)

    def _comparison_glm(self) -> FinalModel:
        self._glm = self._glm or self.fit.glm()
        return self._glm

    def _add_rivals(self, handover: Handover, default: EnsembleFit, *, is_default: bool) -> None:
        if is_default and handover.ensemble:
            handover.rivals["default"] = handover.final
        elif default.has_every_member:
            handover.rivals["default"] = self.fit.model(default)
            handover.notes += _incomplete(default, "default")
        else:
            handover.notes.append(_failed("default", FitFailed(default.failure)))
        handover.rivals["glm"] = self._comparison_glm()

    def add_unconstrained(self, handover: Handover) -> None:
        """Add the model without its constraints as a rival, in a study that has both."""
        partition = self.fitter.partition
        if self._default and partition.roles.monotone and handover.ensemble:
            try:
                again = self._fit_again(handover.ensemble, partition.without_constraints())
                handover.rivals["unconstrained"] = again[0].final
                handover.notes += _incomplete(again[1], "unconstrained")
            except FitFailed as error:
                handover.notes.append(_failed("unconstrained", error))

    def refit(self, ensemble: Ensemble | None) -> tuple[Refit, list[str]]:
        """Fit an ensemble, or else the GLM, to all rows, with notes; or raise `FitFailed`."""
        partition = self.fitter.partition.on_all_rows()
        if ensemble is None:
            fit = FinalFit(replace(self.fitter, partition=partition))
            return Refit(fit.glm(), fit), []
        refit, seeds = self._fit_again(ensemble, partition)
        return refit, _incomplete(seeds, "refitted")

    def _fit_again(self, ensemble: Ensemble, partition: Partition) -> tuple[Refit, EnsembleFit]:
        """Fit an ensemble on another partition, or raise `FitFailed`."""
        fitter = replace(self.fitter, partition=partition)
        fit, seeds = FinalFit(fitter), EnsembleFit(ensemble, fitter)
        self._fit_round(fit, [seeds])
        return Refit(fit.model(seeds), fit), seeds

    def _fit_round(self, fit: FinalFit, ensembles: list[EnsembleFit]) -> None:
        """Rounds come in their order of need, so first seeds may take the time of later rounds."""
        fit.fit(ensembles, self.clock.next_round_end(), first_seeds_deadline=self.clock.fits_end)


def _incomplete(fit: EnsembleFit, name: str) -> list[str]:
    """A note on the seeds that a model lacks, if any."""
    if not fit.missing_seeds:
        return []
    return [
        f"The {name} model lacks {fit.missing_seeds} of its {sum(fit.seeds)} fits. "
        f"{fit.failure.message}"
    ]


def _failed(name: str, error: FitFailed) -> str:
    failure = error.failure
    return f"The final fit of the {name} model failed ({failure.status}): {failure.message}"

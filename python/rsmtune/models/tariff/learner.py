"""The tariff as a model that studies tune."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar

from rsmtune.data.portfolio import Portfolio
from rsmtune.doe.factors import Factor, Integer, Real
from rsmtune.models.component import Component
from rsmtune.models.protocol import AutoEntry, Base, Learner, Settings, Task, require_option
from rsmtune.models.tariff.fitting import TariffFit
from rsmtune.models.tariff.options import MOST_BINS, TariffOptions
from rsmtune.models.training import Training

_SIZES = (1, 5, 10, 20, 35, 50, 100, 200, 350, 500, 1000, 2000, None)
# Tariffs that differ only in these settings come from one detailed model.
_OF_SIZE = ("max_cells", "max_loss")


class TariffLearner(Learner):
    """A model that is exactly its rating tables."""

    name = "tariff"
    study_wide = ("base",)
    honours_ordered_levels = True
    has_seed_noise = False
    defaults: ClassVar[Mapping[str, Any]] = TariffOptions.defaults() | {"base": "none"}

    def default_factors(self, rows: int, params: Settings) -> dict[str, Factor]:  # noqa: ARG002
        # The size is no factor, since validation would always ask for more cells.
        return {
            "shrinkage": Real(0.4, 4, log=True, default=1, bounds=(0.1, 16)),
            "smoothing": Real(0.4, 4, log=True, default=1, bounds=(0.1, 16)),
            "evidence": Real(0, 6, default=2, bounds=(0, 12)),
            "bins": Integer(16, 128, log=True, default=64, bounds=(8, MOST_BINS)),
        }

    def auto_entries(self) -> list[AutoEntry]:
        return [
            AutoEntry(self.name, slowness=0.6, is_quick=True, takes_choices=False, is_simple=True)
        ]

    def base(self, settings: Mapping[str, Any]) -> Base | None:
        return "baseline" if settings.get("base") == "baseline" else None

    def listed_levels(
        self, settings: Mapping[str, Any], portfolio: Portfolio
    ) -> Mapping[str, Sequence[str]]:
        groups = TariffOptions.read(
            {"groups": settings.get("groups")}, list(portfolio.features)
        ).groups
        grouped = {name: list(chain.from_iterable(lists)) for name, lists in groups.items()}
        return {**grouped, **portfolio.orders}

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        super().check(settings, task)
        completed = self.complete(settings)
        require_option(completed, "base", ("none", "baseline"))
        options = TariffOptions.read(completed, list(task.features))
        options.check(task.features, task.relations.uncrossed, task.monotone_levels)

    def why_ignored(self, name: str, settings: Settings, task: Task) -> str | None:
        factors = task.features.drop(columns=list(task.relations.coordinates), errors="ignore")
        if name in ("smoothing", "bins") and (factors.dtypes == "category").all():
            return "no rating factor is a number"
        if name == "evidence" and (settings["max_interactions"] == 0 or factors.shape[1] < 2):
            return "no interaction is searched for"
        return None

    def cost(self, settings: Settings, length: float | None) -> float:
        return float(settings["bins"] if length is None else length)

    def sizes(self, settings: Mapping[str, Any]) -> list[Settings]:
        return [{**settings, "max_cells": size} for size in _SIZES]

    def shared_fit(self, settings: Mapping[str, Any]) -> str:
        return super().shared_fit({**settings, **dict.fromkeys(_OF_SIZE)})

    def fit_sharing(
        self,
        training: Training,
        trials: Sequence[Settings],
        seed: int,  # noqa: ARG002
        *,
        final: bool,  # noqa: ARG002
    ) -> list[Component]:
        options = [TariffOptions.read(trial, training.schema.names) for trial in trials]
        fit = TariffFit(training, options[0])
        return [fit.tables(each.max_cells, each.max_loss) for each in options]

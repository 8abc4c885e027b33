"""What CatBoost and LightGBM share: the problem handed to them, and honest early stopping."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rsmtune.data.columns import Floats, Ints
from rsmtune.models.component import Component
from rsmtune.models.families import Family
from rsmtune.models.libraries import usable_threads
from rsmtune.models.protocol import Learner, Settings, Task, require_option, require_range
from rsmtune.models.training import Training


@dataclass(frozen=True)
class Problem:
    """Rows as a boosting library takes them. Its trees add to `start`."""

    x: Floats
    label: Floats
    weight: Floats
    start: Floats | None

    @classmethod
    def of(cls, training: Training) -> "Problem":
        """Start at the null model, since the libraries fit no intercept beside an offset."""
        response, family = training.response, training.family
        if family.link.is_additive:
            return cls(training.x, response.y - response.offset, response.weight, None)
        start = response.offset + family.balance(response)
        if family.exposure_is_offset:
            return cls(training.x, response.y, response.weight, start)
        # Amounts in a currency make CatBoost diverge and would change what a penalty means.
        mean = np.average(response.y, weights=response.weight)
        return cls(training.x, response.y / mean, response.weight, start - np.log(mean))

    def take(self, rows: Ints) -> "Problem":
        """The rows at these positions."""
        start = None if self.start is None else self.start[rows]
        return Problem(self.x[rows], self.label[rows], self.weight[rows], start)


class BoostedTrees(Component):
    """The first `length` trees of a library's model."""

    def keeps_total(self, family: Family) -> bool:
        # Squared-error boosting starts at the mean. Unshifted, it equals the library's own model
        # to the last digit.
        return family.link.is_additive


def usual_leaf_size(rows: int) -> int:
    """The least number of rows in a leaf that suits a table of this size."""
    return min(max(rows // 600, 20), 5000)


class Boosting(Learner):
    """Boosted trees. The first trees of a long fit are the shorter fit."""

    length_setting: ClassVar[str]
    releases_gil = True
    #: Numeric settings: least value, greatest value, and whether whole.
    ranges: ClassVar[Mapping[str, tuple[float, float, bool]]]
    #: Settings that take one of a few values.
    options: ClassVar[Mapping[str, Sequence[Any]]]

    def known(self) -> list[str]:
        return sorted({*self.defaults, *self.ranges, *self.options})

    def complete(self, settings: Mapping[str, Any]) -> Settings:
        completed = super().complete(settings)
        for name, (low, high, whole) in self.ranges.items():
            if name in completed:
                require_range(completed, name, low, high, whole=whole)
                completed[name] = (int if whole else float)(completed[name])
        return completed

    def check(self, settings: Mapping[str, Any], task: Task) -> None:
        super().check(settings, task)
        completed = self.complete(settings)
        require_range(completed, "patience", 1, whole=True)
        for name, options in {**self.options, "early_stopping": (True, False)}.items():
            if name in completed:
                require_option(completed, name, options)

    def why_ignored(self, name: str, settings: Settings, task: Task) -> str | None:  # noqa: ARG002
        if name == "patience" and not settings["early_stopping"]:
            return "early stopping is off"
        return None

    def fit(
        self,
        training: Training,
        settings: Settings,
        lengths: Sequence[int],
        seed: int,
        *,
        final: bool,
    ) -> list[Component]:
        params = dict(settings)
        stops, patience = params.pop("early_stopping"), int(params.pop("patience"))
        params[self.length_setting] = max(lengths)
        params.setdefault(str(self.seed_setting), seed)
        problem = self.problem(training)
        if stops:
            fitting, stopping = map(problem.take, training.stopping_split(seed))
            model, losses = self.boost(training, params, fitting, stopping, patience)
            lengths = [int(np.argmin(losses[:length])) + 1 for length in lengths]
            params[self.length_setting] = max(lengths)
        # Once the stopping rows have given the tree count, the final fit learns from them too.
        if final:
            return [
                self.final_trees(training, params | {self.length_setting: length}, problem)
                for length in lengths
            ]
        if not stops:
            model, _ = self.boost(training, params, problem, None, patience)
        return [self.first_trees(training, model, length) for length in lengths]

    def final_trees(self, training: Training, params: Settings, problem: Problem) -> Component:
        """As many trees as `params` ask for, fitted to all the training rows."""
        model, _ = self.boost(training, params, problem, None, 0)
        return self.first_trees(training, model, params[self.length_setting])

    def final_work(self, settings: Mapping[str, Any]) -> float:
        return 2.0 if self.complete(settings)["early_stopping"] else 1.0

    def problem(self, training: Training) -> Problem:
        """The training rows as this library needs them."""
        return Problem.of(training)

    @abstractmethod
    def boost(
        self,
        training: Training,
        params: Settings,
        fitting: Problem,
        stopping: Problem | None,
        patience: int,
    ) -> tuple[Any, list[float]]:
        """The library's model, and its loss on the stopping rows after each tree."""

    @abstractmethod
    def first_trees(self, training: Training, model: Any, count: int) -> Component:
        """A component of a model's first trees."""


def prediction_threads(x: Floats) -> int:
    """All cores for many rows, except in a worker. Link values are the same either way."""
    return usable_threads() if len(x) > 50_000 else 1

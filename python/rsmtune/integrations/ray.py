"""The default strategy as a Ray Tune searcher."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rsmtune.errors import SetupError
from rsmtune.integrations.names import as_parameters, as_space, with_parameter_names
from rsmtune.study.objective import Study
from rsmtune.study.result import Result

try:
    from ray.tune.search import Searcher
except ImportError as error:
    raise SetupError("RSMSearcher needs Ray: pip install 'rsmtune[ray]'") from error


class RSMSearcher(Searcher):
    """Suggests Ray Tune's trials a designed batch at a time; give the tuner ``num_samples=-1``.

    Parameters
    ----------
    space, budget, seed
        As in `minimize`.
    metric, mode
        The reported value, and ``"min"`` or ``"max"``.
    batch_size
        The trials that can run at once, after the screening.
    """

    def __init__(
        self,
        space: Mapping[str, Any],
        metric: str,
        mode: str = "min",
        *,
        budget: int = 40,
        seed: int = 0,
        batch_size: int = 4,
    ) -> None:
        super().__init__(metric=metric, mode=mode)
        self._space, self._told = as_space(space), dict[int, float | None]()
        self._arguments: dict[str, Any] = {
            "budget": budget,
            "seed": seed,
            "options": {"batch_size": batch_size},
        }
        self._out: dict[str, int] = {}
        self._live: Study | None = Study(self._space, **self._arguments)

    def __getstate__(self) -> dict[str, Any]:
        # A running search is a generator, which Tune could not copy; it is replayed instead.
        return self.__dict__ | {"_live": None}

    @property
    def study(self) -> Study:
        """The search, told every loss so far."""
        self._live = self._live or Study(self._space, **self._arguments)
        while known := [trial for trial in self._live.ask() if trial.number in self._told]:
            self._live.tell(known, [self._told[trial.number] for trial in known])
        return self._live

    def suggest(self, trial_id: str) -> Any:
        """A setting; None while a whole batch is out; or the end of the search."""
        waiting = self.study.ask()
        free = [trial for trial in waiting if trial.number not in self._out.values()]
        if not free:
            return None if waiting else Searcher.FINISHED
        self._out[trial_id] = free[0].number
        return as_parameters(free[0].settings)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        value = None if error else (result or {}).get(self.metric)
        sign = -1 if self.mode == "max" else 1
        self._told[self._out.pop(trial_id)] = None if value is None else sign * float(value)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_text(json.dumps([list(self._told.items()), self._out]))

    def restore(self, checkpoint_path: str) -> None:
        told, self._out = json.loads(Path(checkpoint_path).read_text())
        self._told, self._live = dict(told), None

    def result(self) -> Result:
        """The effects and the verdict of the finished search."""
        return with_parameter_names(self.study.result())

"""A study's result: its findings, and what can be done with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd

from rsmtune.chart import Chart
from rsmtune.data.columns import Floats
from rsmtune.errors import InputError
from rsmtune.findings import FactorialFindings, Findings, SearchFindings, badness
from rsmtune.models.cann import export
from rsmtune.models.fitted import Model
from rsmtune.pricing import explain, monitoring
from rsmtune.pricing.contributions import contributions
from rsmtune.pricing.dislocation import Dislocation, dislocation
from rsmtune.pricing.experience import Experience
from rsmtune.pricing.explanation import as_factors
from rsmtune.pricing.tariff import own_tariff
from rsmtune.report import summaries
from rsmtune.report.page import all_charts, notebook_summary, render_page, write_page
from rsmtune.store.combinations import holds_combination, read_combination
from rsmtune.store.folder import open_folder
from rsmtune.store.identity import study_file
from rsmtune.store.results import read_result, write_result
from rsmtune.study.combination import Combination


class Usable(Findings):
    """What can be done with any study's findings."""

    def predict(self, table: pd.DataFrame, *, rate: bool = False, prepared: bool = False) -> Floats:
        """The expected target for each row's exposure or, with `rate`, for one unit of it.

        A table without the exposure column gets annual rates. A model tuned behind an R recipe
        takes only `prepared` rows, already baked by it, here and in the methods below.
        """
        return self._model(prepared=prepared).predict(table, rate=rate)

    def contributions(
        self, table: pd.DataFrame, *, draws: int = 16, prepared: bool = False
    ) -> pd.DataFrame:
        """What each column adds to each row's annual rate, on the link scale.

        These are Shapley values: exact for tariffs, GLMs and boosted trees, and for other models
        sampled with `draws` orders of the columns. A row's entries, with ``(base)``, add up
        exactly to its prediction on that scale.
        """
        return contributions(self._model(prepared=prepared), table, draws)

    def explain(self, table: pd.DataFrame, *, prepared: bool = False) -> pd.DataFrame:
        """For each row a `base`, factors, and the price that they multiply to.

        A model that is rating tables has a factor from each table. Any other has one for each
        column, from its `contributions`.
        """
        model = self._model(prepared=prepared)
        if tariff := own_tariff(model):
            return tariff.explain(table)
        return as_factors(model, self.contributions(table, prepared=prepared))

    def partial_dependence(self, table: pd.DataFrame, *, prepared: bool = False) -> pd.DataFrame:
        """Each column's mean effect over these rows, on the link scale, at each of its values."""
        model = self._model(prepared=prepared)
        dependence = explain.partial_dependence(model, model.encode(table, reads_unused=True)[0])
        return dependence[~dependence["column"].isin(list(model.held))].reset_index(drop=True)

    def importance(
        self, table: pd.DataFrame, *, claims: pd.DataFrame | None = None, prepared: bool = False
    ) -> pd.DataFrame:
        """How much these rows' deviance rises when each column is shuffled."""
        model = self._model(prepared=prepared)
        return explain.importance(model, *monitoring.priced(model, self._experience(table, claims)))

    def evaluate(
        self, table: pd.DataFrame, *, claims: pd.DataFrame | None = None, prepared: bool = False
    ) -> monitoring.Evaluation:
        """Actual against expected, and drift, on later experience; with its `claims` if apart."""
        return monitoring.evaluate(self._model(prepared=prepared), self._experience(table, claims))

    def _experience(self, table: pd.DataFrame, claims: pd.DataFrame | None) -> Experience:
        model, given = self._model(), self.study["arguments"]
        return Experience.of(model, table, claims, given["audit"], given["categorical"])

    def dislocation(
        self,
        table: pd.DataFrame,
        premium: str,
        *,
        premium_is_amount: bool = False,
        prepared: bool = False,
    ) -> Dislocation:
        """The prices against a column of annual premiums, or of amounts for each row's exposure."""
        model = self._model(prepared=prepared)
        return dislocation(model, table, premium, is_amount=premium_is_amount)

    def to_keras(self) -> Any:
        """A tuned CANN as a `keras.Model` that takes `keras_inputs`."""
        return export.to_keras(self._model())

    def keras_inputs(self, table: pd.DataFrame) -> dict[str, Any]:
        """Rows as the exported Keras model takes them."""
        return export.keras_inputs(self._model(), table)

    def _model(self, *, prepared: bool = True) -> Model:
        if self.model is None:
            raise InputError("This result comes from an objective, and holds no model.")
        if self.study.get("prepared") and not prepared:
            raise InputError(
                "This model was tuned behind a recipe, which is not stored with it. "
                "Bake the rows with that recipe, and say so with `prepared`."
            )
        return self.model

    @cached_property
    def charts(self) -> dict[str, Chart]:
        """The report's figures by name. Each has its `data`, and shows itself in Jupyter."""
        return all_charts(self)

    def plot(self, name: str = "effects") -> Any:
        """One of `charts` as a Matplotlib figure."""
        if name not in self.charts:
            raise InputError(f"There is no chart {name!r}; there are {', '.join(self.charts)}.")
        return self.charts[name].figure()

    def save_report(
        self, path: str | Path, deadline: float = inf, *, overwrite: bool = False
    ) -> None:
        """Write the HTML report. Charts not drawn by `deadline`, a monotonic time, are left out.

        A file that is no earlier report is replaced only with `overwrite`.
        """
        write_page(path, partial(self._page, deadline), overwrite=overwrite)

    def _page(self, deadline: float) -> str:
        return render_page(self, self.charts, study_file(self.study), deadline)

    def _repr_html_(self) -> str:
        return notebook_summary(self, self.charts)

    def save(self, folder: str | Path, *, report: bool = True) -> None:
        """Write the result to a folder that is new, or already this study's."""
        with open_folder(folder, self.study) as path:
            assert path is not None
            self.write(path, inf if report else None)

    def write(self, path: Path, deadline: float | None = inf) -> None:
        """Fill a locked folder; without a `deadline` for the report, leave that out."""
        write_result(path, self, None if deadline is None else self._page(deadline))


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(SearchFindings, Usable):
    """The result of `tune`, `auto`, `minimize` or a `Study`.

    Attributes
    ----------
    best
        The recommended setting.
    runs
        A row a run: its factors in natural units, `stage`, `seed`, `loss`, `seconds`, `status`.
    effects
        A row an effect: `term`, `estimate` (high minus low), `conf_low` and `conf_high`.
    sensitivity
        A row a `factor`: the most that the loss rises as it alone leaves its best value, as
        `estimate`, `conf_low` and `conf_high`; and whether it `matters`.
    changes
        A row for each `factor` in which `best` differs from the default: its share of the `gain`
        in validation loss, with `conf_low` and `conf_high`.
    test
        Deviances on the test rows.
    verdict
        ``"improved"``, ``"no_gain"`` or ``"inconclusive"``, against the default setting.
    comparisons
        The gain, with its 95% interval, in the ``confirmation`` runs and, on the test rows,
        against the ``default``, the ``glm``, the ``null`` model and any ``baseline``.
    noise, tolerance
        The standard deviation among seeds, and the difference in loss that counts as none.
    region, cheapest
        How far each factor can move alone from `best` within the tolerance; and the cheapest
        setting found that is within it.
    surfaces
        Least-squares fits: the classical strategy's by stage, else one in the ``leading`` factors.
    actual_over_expected, test_actual_over_expected
        The ratio of totals on the learning rows, and on the test rows.
    review
        Tables by name: ``metrics``, ``lift``, ``double_lift``, ``lorenz``, ``one_way``,
        ``actual_expected``, ``stability``, ``changes``, ``dislocation``, ``tables_apart``,
        ``importance`` and ``partial_dependence``.
    tariff
        The model as rating tables, with `table`, `cells`, `predict` and `export`.
    sizes
        For a tariff, the validation `deviance` and the `cells` that each `max_cells` gives.
    refitted
        Whether the model and the tariff were fitted again to all rows, after the test.
    edits
        From `revise`: a row for each relativity that is ``held``, with its value `before` and
        `after`, for each table with other ``bands``, and for each that was ``removed``.
    fallback, cut_short_at
        ``"default"`` or ``"glm"`` if that model was kept for want of another; and the time limit,
        if it cut the study short.
    claim_rows
        Fingerprints by which `combine` tells whether two studies share their test rows.
    leaderboard, ensemble, curve
        From `auto`: each model's best run, the final members, and the loss against the budget.
    study
        What identifies the study: its arguments, and fingerprints of its data and splits.
    """

    def __repr__(self) -> str:
        return summaries.describe_result(self)

    @property
    def fold_losses(self) -> pd.DataFrame:
        """A row for each `run` and `fold`, with its `loss`. Failed runs have none."""
        rows = [
            (run.trial.number, fold, loss)
            for run in self.journal
            for fold, loss in enumerate(run.outcome.losses, 1)
        ]
        return pd.DataFrame(rows, columns=["run", "fold", "loss"])


@dataclass(frozen=True, repr=False, kw_only=True)
class FactorialResult(FactorialFindings, Usable):
    """The result of `factorial_cv`.

    Attributes
    ----------
    best, runs, effects, test, refitted, study
        As in `Result`. The effects are the last design's, and `test` holds every statistic.
    metric
        The column of `scores` that was analysed.
    scores
        A row for each setting and fold: the residuals' quartiles, mean and RMSE, the deviance
        and the user's metrics.
    fold_effects
        Each effect in each fold of each round.
    decision
        For each round and factor: ``increase``, ``decrease``, ``stop`` or ``too noisy``.
    audit
        Actual over expected on the test rows, by each `audit` column.
    directions
        For each statistic, whether to ``minimize`` it, ``maximize`` it or bring it to ``zero``.
    """

    def ranking(self, metric: str | None = None) -> pd.DataFrame:
        """Each setting's `mean` of a statistic and its `std_error`, with the best setting first."""
        metric = metric or self.metric
        if metric not in self.directions:
            known = ", ".join(self.directions)
            raise InputError(f"`metric` must be one of {known}, not {metric!r}.")
        summary = self.scores.groupby("run")[metric].agg(mean="mean", std_error="sem")
        table = self.runs[["run", *self.best]].join(summary, on="run")
        order = partial(badness, direction=self.directions[metric])
        return table.sort_values("mean", key=order, kind="stable", ignore_index=True)

    def __repr__(self) -> str:
        return summaries.describe_factorial(self)


def load_result(
    folder: str | Path, *, trusted: Sequence[str] = ()
) -> Result | FactorialResult | Combination:
    """Open the folder of a finished study or a combination. Nothing in it is run as code.

    Parameters
    ----------
    folder
        As given to `tune` or `save`.
    trusted
        For a scikit-learn model, the full names of any further types or functions that it may
        hold. An error lists those that are needed.
    """
    names = [trusted] if isinstance(trusted, str) else trusted
    path = Path(folder).expanduser()
    if holds_combination(path):
        return Combination(read_combination(path, names))
    return read_result(path, names, Result, FactorialResult)

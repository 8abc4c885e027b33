"""What a study found, and how that is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import pandas as pd

from rsmtune.data.columns import Floats
from rsmtune.data.tables import write_csv
from rsmtune.doe.factors import Settings
from rsmtune.doe.surface import Surface, fit_surface
from rsmtune.errors import InputError, StudyError
from rsmtune.models.cann import export
from rsmtune.models.fitted import Model
from rsmtune.search.trials import Run
from rsmtune.study import summaries
from rsmtune.study.folder import FORMAT, Journal, open_folder, read_json, write_json


@dataclass(frozen=True, repr=False, kw_only=True)
class Findings:
    """What every kind of study returns.

    Attributes
    ----------
    best
        The recommended setting.
    runs
        A row a run: its factors in natural units, `stage`, `seed`, `loss`, `seconds`, `status`.
    effects
        A row an effect: `term`, `estimate` (high minus low), `conf_low` and `conf_high`.
    test
        Losses on the test rows.
    study
        What identifies the study: its arguments, and fingerprints of its data and splits.
    """

    best: Settings
    runs: pd.DataFrame
    effects: pd.DataFrame
    notes: list[str]
    study: dict[str, Any]
    test: dict[str, float | None] = field(default_factory=dict)
    model: Model | None = None
    journal: Sequence[Run] = ()

    def predict(self, table: pd.DataFrame, *, rate: bool = False, prepared: bool = False) -> Floats:
        """The expected target for each row's exposure or, with `rate`, for one unit of it.

        A model tuned behind an R recipe takes only `prepared` rows, already baked by it.
        """
        if self.study.get("prepared") and not prepared:
            raise InputError(
                "This model was tuned behind a recipe, which is not stored with it. "
                "Bake the rows with that recipe, and say so with `prepared`."
            )
        return self._model().predict(table, rate=rate)

    def to_keras(self) -> Any:
        """A tuned CANN as a `keras.Model` that takes `keras_inputs`."""
        return export.to_keras(self._model())

    def keras_inputs(self, table: pd.DataFrame) -> dict[str, Any]:
        """Rows as the exported Keras model takes them."""
        return export.keras_inputs(self._model(), table)

    def _model(self) -> Model:
        if self.model is None:
            raise InputError("This result comes from an objective, and holds no model.")
        return self.model

    def save(self, folder: str | Path) -> None:
        """Write the result to a folder that is new, or already this study's."""
        with open_folder(folder, self.study) as path:
            assert path is not None
            self.write(path)

    def write(self, path: Path) -> None:
        """Fill a locked folder. The summary comes last, and marks the study as finished."""
        journal = Journal(path)
        recorded = journal.read()
        for run in self.journal:
            if run.trial.number not in recorded:
                journal.append(run)
        if self.model is not None:
            self.model.save(path / "model")
        write_csv(self.runs, path / "runs.csv")
        write_csv(self.effects, path / "effects.csv")
        summary: dict[str, Any] = {"format": FORMAT, "runs": len(self.runs)}
        tables, surfaces = {}, {}
        for item in fields(self):
            value = getattr(self, item.name)
            if isinstance(value, pd.DataFrame):
                tables[item.name] = value.to_dict("list")
            elif item.name == "surfaces":
                surfaces = {stage: _surface_runs(surface) for stage, surface in value.items()}
            elif item.name not in ("study", "model", "journal"):
                summary[item.name] = value
        write_json(path / "tables.json", {"format": FORMAT, "tables": tables, "surfaces": surfaces})
        write_json(path / "summary.json", summary)


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(Findings):
    """The result of `tune`, `minimize` or a `Study`; see also `Findings`.

    Attributes
    ----------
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
        The classical strategy's least-squares fits, by stage.
    actual_over_expected, test_actual_over_expected
        The ratio of totals on the learning rows, and on the test rows.
    """

    verdict: str
    default: Settings
    comparisons: pd.DataFrame
    noise: float | None
    tolerance: float
    region: pd.DataFrame
    cheapest: Settings
    surfaces: dict[str, Surface] = field(default_factory=dict)
    actual_over_expected: float | None = None
    test_actual_over_expected: float | None = None

    def __repr__(self) -> str:
        return summaries.describe_result(vars(self))


@dataclass(frozen=True, repr=False, kw_only=True)
class FactorialResult(Findings):
    """The result of `factorial_cv`; see also `Findings`. `effects` are the last design's.

    Attributes
    ----------
    metric
        The column of `scores` that was analysed.
    scores
        A row for each setting and fold: the residuals' quartiles, mean and RMSE, the deviance
        and the user's metrics.
    fold_effects
        Each effect in each fold of each round.
    decision
        For each round and factor: ``increase``, ``decrease``, ``stop`` or ``too noisy``.
    """

    metric: str
    scores: pd.DataFrame
    fold_effects: pd.DataFrame
    decision: pd.DataFrame

    def __repr__(self) -> str:
        return summaries.describe_factorial(vars(self))


def _surface_runs(surface: Surface) -> dict[str, Any]:
    runs = dict(zip(surface.factors, surface.coded.T, strict=True))
    runs |= {"(loss)": surface.ols.model.endog, "(levels)": surface.blocks}
    return {"runs": runs, "factors": surface.factors, "order": surface.order}


def load_result(folder: str | Path, *, trusted: Sequence[str] = ()) -> Result | FactorialResult:
    """Open a finished study's folder. Nothing in it is run as code.

    Parameters
    ----------
    folder
        As given to `tune` or `save`.
    trusted
        For a scikit-learn model, the names of any types from outside scikit-learn that it may hold.
    """
    path = Path(folder).expanduser()
    if not (path / "study.json").exists():
        raise InputError(f"{path} is not a study's folder: it has no study.json.")
    if not (path / "summary.json").exists():
        raise StudyError(f"The study in {path} is unfinished. Repeat its command to resume it.")
    summary, stored, study = (
        read_json(path / f"{name}.json") for name in ("summary", "tables", "study")
    )
    del summary["format"], study["format"]
    for name, columns in stored["tables"].items():
        summary[name] = pd.DataFrame(columns, dtype=object if name == "region" else None)
    if stored["surfaces"]:
        summary["surfaces"] = {
            stage: fit_surface(pd.DataFrame(fit.pop("runs")), "(loss)", block="(levels)", **fit)
            for stage, fit in stored["surfaces"].items()
        }
    return (FactorialResult if "scores" in summary else Result)(
        **summary,
        study=study,
        model=Model.load(path / "model", trusted) if "data" in study else None,
        journal=[run for _, run in sorted(Journal(path).read().items())],
    )

"""What a study is asked, declared once.

The signatures and help of `tune`, `auto` and `factorial_cv`, the study file, the command's flags
and a study's identity are all derived from the fields here. This module imports nothing heavy,
so that `rsmtune --help` is instant.
"""

import difflib
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from rsmtune.errors import InputError

#: In a study file, this stands for an argument that must be given in the call.
GIVEN = "given in the call"
Function = TypeVar("Function", bound=Callable[..., Any])
Options = TypeVar("Options")


def declare(
    default: Any, help: str, written: Any = None, *, flag: bool = True, identifies: bool = False
) -> Any:
    """Declare an argument.

    Parameters
    ----------
    written
        Its type in a study file. Without one, it can be given only in a call.
    flag
        Whether the command takes it too.
    identifies
        Whether another value makes another study. Every role does.
    """
    about = {
        "help": help,
        "written": written,
        "flag": flag and bool(written),
        "identifies": identifies,
    }
    return field(default=default, metadata=about)


def _column(help: str) -> Any:
    return declare(None, help, str)


def _columns(help: str) -> Any:
    return declare((), help, list[str])


@dataclass(frozen=True)
class Roles:
    """What each column is for. Columns without a role are features."""

    target: str = declare(MISSING, "The column to predict.", str)
    exposure: str | None = _column("The time at risk, in years. For Gamma totals, the claim count.")
    weight: str | None = _column("A case weight.")
    offset: str | None = _column("A term that is already on the link scale.")
    count: str | None = _column(
        "The claim count behind an amount. With it, auto also tries frequency times severity."
    )
    group: str | None = _column("A policyholder, whose rows stay together in every split.")
    time: str | None = _column("A period, the latest of which is tested on.")
    baseline: str | None = _column(
        "The tariff in force, as an annual rate. It is rebased, and is the main comparator."
    )
    baseline_is_amount: bool = declare(False, "The baseline is for the row's exposure.", bool)
    test_column: str | None = _column("A true/false column that marks the test rows.")
    ignore: Sequence[str] = _columns("Columns to leave out.")
    categorical: Sequence[str] = _columns("Columns of numbers that are codes.")
    audit: Sequence[str] = _columns("Columns that are never fitted, but reported by.")
    keep: Sequence[str] = _columns("Features that only look like an identifier or a leak.")
    monotone: Any = declare(
        None, "By column, + or -: the price never moves the other way.", dict[str, str | int]
    )
    control: Any = declare(
        (),
        "Columns that are fitted, but held at one value in prices. That is the latest, unless "
        "you map each column to its value.",
        list[str] | dict[str, str | float | int],
    )
    coordinates: Sequence[str] = _columns(
        "The two columns that place a policy on a map, from which a tariff makes zones."
    )
    nested: Any = declare(
        None,
        "By category, the coarser one that holds it, such as a vehicle model's make. In a tariff "
        "its levels shrink toward that parent.",
        dict[str, str],
    )
    ordered: Any = declare(
        None,
        "By category, its levels from first to last. Ordered factors need no entry.",
        dict[str, list[str | int | float]],
    )

    def __post_init__(self) -> None:
        """Bring each role to one form: a list, or a dict of signs or of held values."""
        plain: dict[str, Any] = {role: _listed(getattr(self, role)) for role in LIST_ROLES}
        monotone, nested, ordered = map(_or_empty, (self.monotone, self.nested, self.ordered))
        signs = {"+": 1, "-": -1, 1: 1, -1: -1}
        if not isinstance(monotone, Mapping) or any(
            is_list(s) or s not in signs for s in monotone.values()
        ):
            raise InputError(f"`monotone` must map columns to '+' or '-', not {monotone!r}.")
        plain["monotone"] = {name: signs[sign] for name, sign in monotone.items()}
        control = self.control
        if not isinstance(control, Mapping):
            control = dict.fromkeys(_listed(control))
        if not all(isinstance(name, str) and not is_list(held) for name, held in control.items()):
            raise InputError(
                f"`control` must list columns, or map each to one value, not {self.control!r}."
            )
        plain["control"] = {name: None if held == "" else held for name, held in control.items()}
        if len(set(plain["coordinates"])) != len(plain["coordinates"]) or (
            len(plain["coordinates"]) not in (0, 2)
        ):
            raise InputError(f"`coordinates` must name two columns, not {self.coordinates!r}.")
        if not isinstance(nested, Mapping) or not all(isinstance(n, str) for n in nested.values()):
            raise InputError(f"`nested` must map each column to its parent, not {nested!r}.")
        if not isinstance(ordered, Mapping) or not all(map(is_list, ordered.values())):
            raise InputError(f"`ordered` must map columns to lists of levels, not {ordered!r}.")
        plain["nested"] = dict(nested)
        plain["ordered"] = {name: list(levels) for name, levels in ordered.items()}
        for role, value in plain.items():
            object.__setattr__(self, role, value)

    @property
    def vouched(self) -> set[str]:
        """Columns that the user wants in the prices, which no check then leaves out."""
        return {*self.keep, *self.monotone, *self.control}

    @property
    def named_features(self) -> set[str]:
        """Columns that some role shows to be features, and so no identifiers."""
        return self.vouched | {*self.coordinates, *self.categories}

    @property
    def categories(self) -> set[str]:
        """Columns that are categories because they are nested or ordered."""
        return {*self.nested, *self.nested.values(), *self.ordered}

    @property
    def withheld(self) -> set[str]:
        """Columns that are no features. The period is one only as a control."""
        named = {getattr(self, role) for role in SINGLE_ROLES} - {None}
        return (named | {*self.ignore, *self.audit}) - ({self.time} & set(self.control))


def is_list(value: Any) -> bool:
    """Whether a value is a list, a tuple or an array, and not a text or a mapping."""
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping)


def _listed(names: Any) -> list[str]:
    return [] if names is None else list(names) if is_list(names) else [names]


def _or_empty(given: Any) -> Any:
    return {} if given is None or (is_list(given) and not list(given)) else given


SINGLE_ROLES = tuple(each.name for each in fields(Roles) if each.metadata["written"] is str)
LIST_ROLES = tuple(each.name for each in fields(Roles) if each.metadata["written"] == list[str])


@dataclass(frozen=True)
class Target:
    """How the target is made and distributed."""

    claims: Any = declare(None, "A table of single claims, whose target is summed by policy.", str)
    key: str | Sequence[str] | None = declare(
        None,
        "The column that joins claims to policies; or several, such as the policy and the year.",
        list[str],
        identifies=True,
    )
    count_claims: bool = declare(
        False,
        "Fit the number of `claims` that have a cost, in place of that cost. The test rows are "
        "then those of a gamma study of the same claims and seed, so that the two can be combined.",
        bool,
        identifies=True,
    )
    cap: float | None = declare(
        None,
        "The amount or, below 1, the quantile at which claims are capped. "
        "The excess is loaded back.",
        float,
        identifies=True,
    )
    family: str | None = declare(
        None,
        "poisson, negative_binomial, gamma, tweedie, gaussian or binomial. By default it is "
        "inferred, and shown.",
        str,
    )
    tweedie_power: float = declare(1.5, "The Tweedie family's variance power.", float)

    def __post_init__(self) -> None:
        # One column is the same key whether or not it comes in a list.
        names = _listed(self.key)
        object.__setattr__(self, "key", names[0] if len(names) == 1 else names or None)


@dataclass(frozen=True)
class Splits:
    """How the rows are divided."""

    test_share: float = declare(
        0.2, "The share of rows to draw for the test.", float, identifies=True
    )
    folds: Any = declare(
        None,
        "How many folds, where 1 is a single validation split. A call may give pairs of training "
        "and validation row positions instead. Unless a default is shown, there are 5, 3 from "
        "20,000 learning rows, and 1 from 200,000.",
        int,
        identifies=True,
    )
    seed: int = declare(0, "Decides the splits, the design and the fits.", int)
    fold_features: Any = declare(
        None,
        "A function from the positions of training rows and of other rows to the features of both, "
        "learned on the first. This is how R's recipes enter. Its last call is on the rows that "
        "the result's model was fitted to.",
    )

    def __post_init__(self) -> None:
        if isinstance(self.seed, bool) or not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"`seed` must be a whole number of at least 0, not {self.seed!r}.")
        if not (isinstance(self.test_share, Real) and 0 < self.test_share < 1):
            raise InputError(f"`test_share` must lie between 0 and 1, not {self.test_share!r}.")


class RunningLimit(float):
    """A time limit whose clock started before the study did, at the monotonic time `began`."""

    began: float

    def __new__(cls, seconds: float, began: float) -> "RunningLimit":
        limit = super().__new__(cls, seconds)
        limit.began = began
        return limit


@dataclass(frozen=True)
class Execution:
    """How a study is carried out. None of this makes it another study."""

    time_limit: float | None = declare(
        None, "The most seconds, final fits and report included.", float
    )
    refit: bool = declare(
        False, "After the test, fit the chosen setting to all rows. The test figures stay.", bool
    )
    workers: int | None = declare(None, "How many fits at once. By default, one a core.", int)
    device: str = declare(
        "auto", "auto, cpu, gpu, or tensorflow for the GPU's trainer on the CPU.", str
    )
    ray: str | None = declare(None, "A running Ray cluster, as ray://HOST:10001.", str)
    run_timeout: float = declare(3600, "The seconds after which a fit is ended.", float)
    out: str | Path | None = declare(None, "A folder for the study. The same call resumes there.")
    progress: bool = declare(True, "Show the plan and the progress on standard error.")

    def __post_init__(self) -> None:
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, Real) and limit > 0):
            raise InputError(f"`time_limit` must be a positive number of seconds, not {limit!r}.")


_MODELS = (
    "cann, tariff, catboost, lightgbm, forest or glm. A call may give a scikit-learn estimator "
    "instead."
)
_GLM = "The GLM under the CANN and in the comparison: auto, a recipe's name or a formula."
_PARAMS = "Settings to hold fixed, by name."
_OBJECTIVE = (
    "What ranks the runs: deviance, auc, gini, r2, rmse or mae. A call may give a function of the "
    "actual and the predicted values to minimise, which runs in your process."
)


@dataclass(frozen=True)
class TuneOptions:
    """What only `tune` is asked."""

    model: Any = declare("cann", _MODELS, str)
    glm: str = declare("auto", _GLM, str)
    space: Mapping[str, Any] | None = declare(
        None,
        "The factors to vary, by default the model's usual ones. With none, the model is fitted, "
        "tested and reported as it is.",
        dict[str, dict[str, Any]],
        flag=False,
    )
    params: Mapping[str, Any] | None = declare(None, _PARAMS, dict[str, Any])
    objective: Any = declare("deviance", _OBJECTIVE, str)
    budget: int | None = declare(
        None, "The most runs: 40, or the full designs of the classical strategy.", int
    )
    strategy: str = declare("sequential", "sequential or classical.", str)
    options: Mapping[str, Any] | None = declare(
        None, "The strategy's own settings.", dict[str, Any], flag=False
    )
    tolerance: float | None = declare(
        None, "A gain too small to matter. The search stops once no larger one is plausible.", float
    )


@dataclass(frozen=True)
class AutoOptions:
    """What only `auto` is asked."""

    models: Sequence[Any] | None = declare(
        None,
        "Some of tariff, lightgbm, gam, glm, catboost, cann and forest. A call may add "
        "scikit-learn estimators. The first, untuned, is the default to beat.",
        list[str],
    )
    objective: Any = declare("deviance", _OBJECTIVE, str)
    ensemble: str | None = declare("stacking", "stacking, bagging, boosting or none.", str)
    budget: int | None = declare(None, "The most runs: 60, or with a time limit 300.", int)
    strategy: Any = declare(
        "sequential", "sequential, random or optuna. A call may give any Optuna sampler.", str
    )


@dataclass(frozen=True)
class FactorialOptions:
    """What only `factorial_cv` is asked."""

    grid: Any = declare(
        MISSING,
        "Two levels by setting, or a table of settings that is a factorial or a regular fraction.",
    )
    model: Any = declare("catboost", _MODELS)
    glm: str = declare("auto", _GLM)
    params: Mapping[str, Any] | None = declare(None, _PARAMS)
    resolution: int | None = declare(None, "Run the smallest fraction of at least this resolution.")
    metrics: Mapping[str, Any] | None = declare(
        None, "Further statistics by name, each a function of the actual and the predicted values."
    )
    metric: str | None = declare(
        None,
        "The statistic to analyse: by default rmse for the Gaussian family, and else deviance.",
    )
    maximize: bool | None = declare(
        None,
        "Whether a higher metric is better. By default a function of yours is maximised if it "
        "scores good predictions above poor ones, and a residual is best near zero.",
    )
    rounds: int = declare(1, "The most designs to run, each moved as the last one showed.")
    tolerance: float | None = declare(
        None, "An effect too small to matter: by default 1% of the metric, or 0.1% of a deviance."
    )


@dataclass(frozen=True)
class Spec:
    """What every study on a table is asked."""

    roles: Roles
    target: Target = field(default_factory=Target)
    splits: Splits = field(default_factory=Splits)
    execution: Execution = field(default_factory=Execution)

    def identifying(self) -> dict[str, Any]:
        """The arguments of which another value makes another study."""
        groups = (self.target, self.splits)
        others = {
            f.name: getattr(g, f.name)
            for g in groups
            for f in fields(g)
            if f.metadata["identifies"]
        }
        return role_columns(self.roles) | others


def role_columns(roles: Roles) -> dict[str, Any]:
    """The roles by name."""
    return {each.name: getattr(roles, each.name) for each in fields(roles)}


@dataclass(frozen=True)
class Command(Generic[Options]):
    """A kind of study on a table: its own options, and how it departs from the shared arguments."""

    name: Literal["tune", "auto", "factorial_cv"]
    options: type[Options]
    without: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> list[Field[Any]]:
        """All that it takes, apart from the table."""
        groups: tuple[Any, ...] = (Roles, Target, Splits, self.options, Execution)
        return [each for group in groups for each in fields(group) if each.name not in self.without]

    def parse(self, arguments: Mapping[str, Any]) -> tuple[Spec, Options]:
        """Sort a call's arguments into a specification and this command's options."""
        known = [each.name for each in self.arguments]
        for name in arguments:
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f" Did you mean `{close[0]}`?" if close else ""
                raise InputError(f"`{self.name}` has no argument `{name}`.{hint}")
        given = {**self.defaults, **arguments}

        def filled(group: Any) -> Any:
            return group(
                **{each.name: given[each.name] for each in fields(group) if each.name in given}
            )

        return Spec(filled(Roles), filled(Target), filled(Splits), filled(Execution)), filled(
            self.options
        )

    def documented(self, function: Function) -> Function:
        """Give a function of ``**arguments`` this command's signature and help entries."""
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        entries = ["table\n    The policies. Columns without a role are features."]
        for each in self.arguments:
            entries.append(
                f"{each.name}\n{textwrap.indent(textwrap.fill(each.metadata['help'], 90), '    ')}"
            )
            if each.name not in signature.parameters:
                default = self.defaults.get(each.name, each.default)
                kind = inspect.Parameter.KEYWORD_ONLY
                parameters.append(
                    inspect.Parameter(each.name, kind, default=default, annotation=each.type)
                )
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(
            [inspect.getdoc(function) or "", "", "Parameters", "-" * 10, *entries]
        )
        return function


TUNE = Command("tune", TuneOptions)
AUTO = Command("auto", AutoOptions, without=("device", "fold_features"))
# A factorial needs every corner, so it cannot be cut short.
FACTORIAL_CV = Command("factorial_cv", FactorialOptions, ("time_limit",), {"folds": 5})

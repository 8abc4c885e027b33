"""Fitting a learner to a task: its factors, its fixed settings, their checks, and its base."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rsmtune.data.portfolio import Portfolio
from rsmtune.doe.factors import Factor
from rsmtune.errors import InputError
from rsmtune.models.component import Component
from rsmtune.models.families import Family
from rsmtune.models.linear.glm import fit_glm
from rsmtune.models.protocol import Base, Learner, Settings, Task
from rsmtune.models.tariff.fitting import fit_tariff
from rsmtune.models.training import Relations, Training
from rsmtune.spec import Roles, Spec


def describe_task(
    portfolio: Portfolio, family: Family, roles: Roles | None = None, glm: str = "auto"
) -> Task:
    """What learners need to know of a portfolio."""
    response, roles = family.response(portfolio), roles or Roles(target="")
    return Task(
        family,
        has_categories=any(dtype == "category" for dtype in portfolio.features.dtypes),
        has_offset=bool(response.offset.any()),
        has_weight=bool(response.weight.min() < response.weight.max()),
        monotone=bool(roles.monotone),
        has_baseline=portfolio.baseline is not None,
        glm=glm,
        features=portfolio.features,
        relations=Relations.of(roles),
        monotone_levels={n: order for n, order in portfolio.orders.items() if n in roles.monotone},
    )


def with_implied_family(spec: Spec, learner: Learner, settings: Settings) -> Spec:
    """The specification with the family of a named loss, unless it names a family itself."""
    implied = learner.implied_family(settings)
    if implied is None or spec.target.family is not None:
        return spec
    family, power = implied
    target = replace(spec.target, family=family, tweedie_power=power or spec.target.tweedie_power)
    return replace(spec, target=target)


def default_space(learner: Learner, rows: int, params: Settings, task: Task) -> dict[str, Factor]:
    """The model's usual factors, less those that `params` fixes or makes idle."""
    fixed = set(map(learner.own_name, params))
    usual = learner.default_factors(rows, params)
    free = {name: factor for name, factor in usual.items() if name not in fixed}
    corners = [
        learner.complete(params | {name: factor.decode(end) for name, factor in free.items()})
        for end in (-1, 1)
    ]
    return {
        name: factor
        for name, factor in free.items()
        if not all(learner.why_ignored(name, settings, task) for settings in corners)
    }


def fixed_settings(
    learner: Learner, rows: int, params: Settings, factors: Collection[str]
) -> Settings:
    """The user's fixed settings under their own names, over those that suit a study."""
    given = {learner.own_name(name): value for name, value in params.items()}
    varied = set(map(learner.own_name, factors))
    if both := sorted(varied & set(given)):
        raise InputError(f"`{both[0]}` is both a factor and fixed in `params`.")
    if study_wide := sorted(varied & set(learner.study_wide)):
        raise InputError(f"`{study_wide[0]}` holds for a whole study; give it in `params`.")
    suited = learner.study_settings(rows)
    return {name: value for name, value in suited.items() if name not in varied} | given


def check_settings(
    learner: Learner, candidates: Sequence[Mapping[str, Any]], task: Task, chosen: Sequence[str]
) -> None:
    """Refuse invalid settings, and any `chosen` one that does nothing in every candidate."""
    for settings in candidates:
        learner.check(settings, task)
    completed = [learner.complete(settings) for settings in candidates]
    for name in chosen:
        reasons = [learner.why_ignored(learner.own_name(name), each, task) for each in completed]
        if all(reasons):
            raise InputError(f"The {learner.name} model would ignore `{name}`: {reasons[0]}.")


def fit_base(training: Training, base: Base | None, glm: str) -> Component | None:
    """The model that another builds on, unless that is the tariff in force or nothing."""
    if base == "tariff":
        return fit_tariff(training)
    return fit_glm(training, glm) if base == "glm" else None


def with_base(training: Training, portfolio: Portfolio, base: Component | None) -> Training:
    """Training rows that start from a fitted base or, without one, from the baseline."""
    if base is not None:
        return replace(training, start=base.predict_link(training.x))
    assert portfolio.baseline is not None
    return replace(training, start=training.family.to_link(portfolio.baseline))

"""A price as one expression, in the arithmetic that SQL and spreadsheets share."""

from collections.abc import Callable, Sequence

from rsmtune.models.fitted import Model


def rate_formula(
    model: Model, terms: Sequence[str], value_of: Callable[[str], str], gap: str
) -> str:
    """The annual rate from the base and the tables' `terms`, which `gap` sets apart.

    `value_of` gives the expression for a policy's value in a column.
    """
    link, terms = model.family.link, list(terms)
    if model.baseline:
        rate = value_of(model.baseline)
        if model.baseline_is_amount:
            rate = link.annual_formula.format(amount=rate, exposure=value_of(str(model.exposure)))
        terms.append(link.term_formula.format(rate=rate))
    if model.offset:
        offset = value_of(model.offset)
        terms.append(offset if link.is_additive else f"EXP({offset})")
    return link.rate_formula.format(total=f"{gap}{'+' if link.is_additive else '*'} ".join(terms))


def columns_beside_tables(model: Model) -> list[str]:
    """The columns that `rate_formula` reads."""
    exposure = model.exposure if model.baseline and model.baseline_is_amount else None
    return [name for name in (model.baseline, exposure, model.offset) if name]

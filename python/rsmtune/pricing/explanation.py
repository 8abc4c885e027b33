"""A price as a base times factors, as an actuary reads it."""

import numpy as np
import pandas as pd

from rsmtune.models.fitted import Model
from rsmtune.models.tariff.tables import Tables
from rsmtune.pricing.listing import table_columns


def by_table(model: Model, tables: Tables, table: pd.DataFrame) -> pd.DataFrame:
    """What each rating table adds to each row's link value, with the base."""
    x, given = model.encode(table)
    terms = {"(base)": np.full(len(x), tables.base + np.log(model.markup))}
    for each in tables.tables:
        # A table of held controls alone is the same for every policy, and so part of the base.
        name = " x ".join(table_columns(model, each)) or "(base)"
        terms[name] = terms.get(name, 0) + each.predict_link(x)
    if model.offset or model.baseline:
        terms["(offset and tariff)"] = given
    return pd.DataFrame(terms, index=table.index)


def as_factors(model: Model, terms: pd.DataFrame) -> pd.DataFrame:
    """Terms on the link scale, the base first, as what multiplies to the price; and that price.

    In the Gaussian family they stay additions.
    """
    family = model.family
    word = "addition" if family.link.is_additive else "factor"
    shown = terms if family.link.is_additive else np.exp(terms)
    shown = shown.set_axis(["base", *(f"{word} {name}" for name in terms.columns[1:])], axis=1)
    return shown.assign(**{rate_name(model): family.mean(terms.to_numpy().sum(axis=1))})


def rate_name(model: Model) -> str:
    """The heading of the price for one unit of exposure."""
    return "cost_per_claim" if model.family.exposure_is_claim_count else "annual_rate"

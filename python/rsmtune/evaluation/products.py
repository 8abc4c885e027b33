"""Frequency times severity on the test rows that both studies held out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rsmtune.evaluation.comparison import gain_table, paired_gain
from rsmtune.evaluation.partition import Partition
from rsmtune.models.metrics import Actuals
from rsmtune.pricing import explain
from rsmtune.pricing.combined import Peril
from rsmtune.pricing.experience import Experience
from rsmtune.pricing.product import with_experience
from rsmtune.pricing.review import review, stability
from rsmtune.pricing.segments import segments


def tested_product(
    product: Peril, frequency: Partition, table: pd.DataFrame, claims: pd.DataFrame | None
) -> Peril:
    """The product with its review, on the splits of the `frequency` study of this table.

    As in a study, it is judged on capped costs, without its markup, and at each row's own value of
    a control. Its rivals are one flat rate, and the frequency times one flat cost.
    """
    model, family, counts = product.model, product.model.family, frequency.portfolio
    experience = Experience.of(model, table, claims)
    costs = experience.capped_cost(model.cap)
    rows = replace(
        counts.without_features(),
        target=costs[np.searchsorted(experience.rows.rows, counts.rows)],
        count=counts.target,
        offset=None,
    )
    learning, test = frequency.final
    learned, held = (Actuals.of(family, rows.take(side)) for side in frequency.final)
    policies = table.iloc[counts.rows]
    x, given = model.encode(policies, reads_unused=True)
    fitted = replace(product, models=tuple(replace(each, held={}) for each in product.models))
    rates = fitted.predict(policies, rate=True)
    if any(each.held for each in product.models):
        # The tables have their controls at the held values.
        given += np.log(rates / product.predict(policies, rate=True))
    of_frequency = np.log(fitted.models[0].predict(policies, rate=True))
    link_values = {
        "model": np.log(rates / model.markup),
        "frequency": of_frequency + family.balance(learned.response, of_frequency[learning]),
        "null": np.full(len(rows), family.balance(learned.response)),
        "rating_tables": model.predict_link(x) + given,
    }
    predicted = {name: values[test] for name, values in link_values.items()}
    audit = None if counts.audit is None else counts.audit.iloc[test]
    tables = review(held, predicted, segments(model.schema, x[test], audit))
    tables["importance"] = explain.importance(model, x[test], held, given[test])
    tables["partial_dependence"] = explain.partial_dependence(model, x[learning])
    if rows.time is not None:
        cuts, everyone = segments(model.schema, x, None), Actuals.of(family, rows)
        tables["stability"] = stability(everyone, link_values["model"], cuts, rows.time)
    rivals = ("frequency", "null")
    gains = {name: paired_gain(held, predicted["model"], predicted[name]) for name in rivals}
    exposure, numbers = rows.volume[learning], frequency.family.claim_counts(counts)[learning]
    return replace(
        product,
        tariff=with_experience(product.tariff, x[learning], exposure, numbers),
        comparisons=gain_table(gains),
        review=tables,
    )

"""What a model does with each column: partial dependence and importance."""

import numpy as np
import pandas as pd

from rsmtune.data.bands import knots
from rsmtune.data.columns import Floats, Ints
from rsmtune.models.fitted import Model
from rsmtune.models.metrics import Actuals
from rsmtune.pricing.segments import commonest

#: About how many rows a model predicts for partial dependence, and for importance.
DEPENDENCE_ROWS, IMPORTANCE_ROWS = 60_000, 200_000
_JAGGED = 0.15  # a step up and straight down again of this size, on the link scale


def partial_dependence(model: Model, x: Floats, effort: float = 1.0) -> pd.DataFrame:
    """The mean link value with a column set to each value, less that of the rows as they are.

    A row of the result has a numeric column's `value` or a categorical one's `level`.
    """
    columns = model.schema.columns
    grids = [
        commonest(column).astype(float) if column.levels else knots(x[:, j], 40)
        for j, column in enumerate(columns)
    ]
    count = int(np.clip(effort * DEPENDENCE_ROWS / sum(map(len, grids)), 5, 500))
    sample = x[_sample(len(x), count)]
    usual, tables = model.predict_link(sample).mean(), []
    for j, (column, grid) in enumerate(zip(columns, grids, strict=True)):
        rows = np.tile(sample, (len(grid), 1))
        rows[:, j] = np.repeat(grid, len(sample))
        table = {
            "column": column.name,
            "value": np.nan if column.levels else grid,
            "level": [column.levels[int(code)] for code in grid] if column.levels else "",
            "effect": model.predict_link(rows).reshape(len(grid), -1).mean(axis=1) - usual,
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _sample(rows: int, count: int) -> Ints:
    return np.random.default_rng(0).choice(rows, min(rows, count), replace=False)


def jagged_effects(dependence: pd.DataFrame, unit: float | None) -> list[str]:
    """A note on each numeric effect with a spike. `unit` is the mean rate, if effects add to it."""
    notes = []
    for name, table in dependence.dropna(subset="value").groupby("column", sort=False):
        value, effect = table["value"].to_numpy(), table["effect"].to_numpy()
        spikes = [
            (min(abs(effect[i] - effect[a]), abs(effect[i] - effect[b])), [a, i, b])
            for i in range(len(effect))
            for a in range(max(i - 2, 0), i)
            for b in range(i + 1, min(i + 3, len(effect)))
            if (effect[i] - effect[a]) * (effect[i] - effect[b]) > 0
        ]
        size, at = max(spikes, key=lambda s: (s[0], s[1][0] - s[1][2]), default=(0.0, []))
        # With few values, a peak is a shape and no spike.
        if size > _JAGGED * (unit or 1.0) and len(value) > 10:
            shown = ", ".join(f"{each:.3g}" for each in (effect if unit else np.exp(effect))[at])
            where = ", ".join(f"{each:.6g}" for each in value[at])
            notes.append(f"The effect of {name!r} is jagged: {shown} at {where}. See `monotone`.")
    return notes


def importance(
    model: Model, x: Floats, actuals: Actuals, given: Floats, effort: float = 1.0
) -> pd.DataFrame:
    """How much the deviance rises when a column is shuffled. `given` adds to link values."""
    rows = _sample(len(x), max(int(effort * IMPORTANCE_ROWS / x.shape[1]), 100))
    x, given, response, family = x[rows], given[rows], actuals.response.take(rows), model.family

    def deviances(x: Floats) -> Floats:
        mean = family.mean(response.offset + given + model.predict_link(x))
        return family.unit_deviance(response.y, mean) * response.weight / response.weight.mean()

    before, results = deviances(x), []
    for j, name in enumerate(model.schema.names):
        shuffled = x.copy()
        shuffled[:, j] = np.random.default_rng(j).permutation(x[:, j])
        rise = deviances(shuffled) - before
        results.append((name, rise.mean(), rise.std() / np.sqrt(len(rise))))
    table = pd.DataFrame(results, columns=["column", "importance", "std_error"])
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)

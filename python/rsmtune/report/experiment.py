"""Charts of the experiment."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import special

from rsmtune.chart import Chart, marks
from rsmtune.doe.slices import grid_across
from rsmtune.doe.surface import Surface
from rsmtune.findings import FactorialFindings, Findings, SearchFindings
from rsmtune.search.trials import Status

Named = Iterator[tuple[str, Chart]]
_EFFECTS_SHOWN = 24


def main_surface(result: Findings) -> Surface | None:
    """The second-order surface that the report shows, if the study has one."""
    surfaces = result.surfaces.values() if isinstance(result, SearchFindings) else ()
    return next((s for s in surfaces if s.order == 2), None)


def experiment_charts(result: Findings) -> Named:
    """Each chart that this kind of study allows, with its name."""
    effects = result.effects.dropna(subset="estimate")
    if isinstance(result, FactorialFindings):
        yield from _effects(effects, result.metric, among=effects)
        yield "folds", _folds(result)
    elif isinstance(result, SearchFindings):
        yield from _sensitivity(result)
        is_clear = (effects["conf_low"] > 0) | (effects["conf_high"] < 0)
        factors = result.sensitivity["factor"] if len(result.sensitivity) else result.best
        is_interaction = effects["term"].isin(list(map(":".join, permutations(factors, 2))))
        yield from _effects(effects[is_clear | ~is_interaction], "loss", among=effects)
        yield from _search(result)


def _folds(result: FactorialFindings) -> Chart:
    scores = result.scores
    settings = [", ".join(map(str, row)) for row in scores[list(result.best)].to_numpy(object)]
    lines = marks("line", scores["fold"].astype(str), scores[result.metric], settings)
    caption = f"A line for each setting of {', '.join(result.best)}."
    return Chart.of(("Each setting in each fold", "Fold", result.metric), [lines], caption=caption)


def _search(result: SearchFindings) -> Named:
    runs = result.runs[result.runs["status"] == Status.OK]
    if runs.empty or not result.default:
        return
    lower, upper = runs["loss"].quantile([0.25, 0.75])
    ceiling = upper + 5 * (upper - lower) if upper > lower else np.inf
    layers = [marks("point", runs["run"], runs["loss"].clip(upper=ceiling), runs["stage"])]
    layers.append(marks("line", runs["run"], runs["loss"].cummin().clip(upper=ceiling), "lowest"))
    caption = "Runs far above the rest are drawn at the top." * bool(runs["loss"].max() > ceiling)
    yield "progress", Chart.of(("Progress", "Run", "Validation loss"), layers, caption=caption)
    if (curve := result.curve) is not None:
        labels = ("Loss against budget", "Seconds of fitting, over all cores", "Lowest loss")
        yield "curve", Chart.of(labels, [marks("line", curve["seconds"], curve["loss"])])
    if len(descent := runs[runs["stage"] == "descent"]):
        steps = [marks(mark, descent["run"], descent["loss"]) for mark in ("line", "point")]
        yield "descent", Chart.of(("The path of steepest descent", "Run", "Validation loss"), steps)
    if surface := main_surface(result):
        yield from _surface(surface, with_path=descent.empty)
    confirming = runs["stage"] == "confirmation"
    if confirming.any():
        numbers = [
            run.trial.number for run in result.journal if run.trial.settings == result.default
        ]
        is_default = runs["run"].isin(numbers).to_numpy()
        shown = confirming | is_default
        points = marks(
            "point", np.where(is_default, "default", "candidate")[shown], runs["loss"][shown]
        )
        caption = "The candidate on seeds that had no part in choosing it, beside the default."
        labels = ("Confirmation", "", "Validation loss")
        yield "confirmation", Chart.of(labels, [points], caption=caption, kind="sideways")


def _sensitivity(result: SearchFindings) -> Named:
    if len(rises := result.sensitivity.sort_values("estimate", ascending=False, kind="stable")):
        kinds = np.where(rises["matters"], "matters", "not shown to matter")
        span = {"low": rises["conf_low"], "high": rises["conf_high"]}
        points = marks("point", rises["factor"], rises["estimate"], kinds, **span)
        labels = ("What matters", "", "Greatest rise in the loss")
        caption = "One factor moves across its range, and the others stay best. 95% intervals."
        chart = Chart.of(labels, [points], caption=caption, kind="sideways", reference=0.0)
        yield "sensitivity", chart
    if len(changes := result.changes):
        span = {"low": changes["conf_low"], "high": changes["conf_high"]}
        points = marks("point", changes["factor"], changes["gain"], **span)
        labels = ("What made the gain", "", "Share of the fall in the loss")
        caption = "Each change from the default to the chosen setting. 95% intervals."
        yield "changes", Chart.of(labels, [points], caption=caption, kind="sideways", reference=0.0)


def _effects(effects: pd.DataFrame, metric: str, among: pd.DataFrame) -> Named:
    """The largest of some effects; and the half-normal plot of all that they are `among`."""
    if effects.empty:
        return
    largest = effects["estimate"].abs().nlargest(_EFFECTS_SHOWN)
    shown = effects.loc[effects.index.isin(largest.index)]
    ranked = among.sort_values("estimate", key=abs, kind="stable")
    points = marks(
        "point", shown["term"], shown["estimate"], low=shown["conf_low"], high=shown["conf_high"]
    )
    caption = "With 95% intervals. Below zero, the high level gives the lower value."
    labels = ("Effects", "", f"Effect on {metric}, high minus low")
    yield "effects", Chart.of(labels, [points], caption=caption, kind="sideways", reference=0.0)
    quantiles = special.ndtri(0.5 + (np.arange(len(ranked)) + 0.5) / (2 * len(ranked)))
    size, named = ranked["estimate"].abs(), np.arange(len(ranked)) >= len(ranked) - 3
    slope = size.median() / special.ndtri(0.75)
    layers = [
        marks("point", quantiles, size, label=ranked["term"].where(named, "")),
        marks("line", [0, quantiles[-1]], [0, slope * quantiles[-1]]),
    ]
    labels = ("Half-normal plot", "Half-normal quantile", "Size of the effect")
    yield (
        "half_normal",
        Chart.of(labels, layers, caption="Effects that are only noise follow the line."),
    )


def _surface(surface: Surface, *, with_path: bool) -> Named:
    """The two factors that move the surface most, with any others at its lowest point."""
    bowl, coded, names = surface.quadratic, surface.coded, surface.factors
    fitted, residuals = np.asarray(surface.ols.fittedvalues), np.asarray(surface.ols.resid)
    labels = ("Residuals of the surface", "Fitted loss", "Residual")
    yield "residuals", Chart.of(labels, [marks("point", fitted, residuals)], reference=0.0)
    path = surface.steepest_path(np.linspace(0, 1, 11).tolist())
    if with_path:
        labels = ("The path of steepest descent", "Coded distance from the centre", "Fitted loss")
        caption = "The surface's lowest point at each distance (ridge analysis)."
        yield (
            "descent",
            Chart.of(labels, [marks("line", path["distance"], path["predicted"])], caption=caption),
        )
    if len(names) < 2:
        return
    pull = np.abs(bowl.gradient) + np.abs(bowl.curvature).sum(axis=1)
    i, j = np.argsort(-pull, kind="stable")[:2]
    points = grid_across(coded, [i, j], surface.best_point()[names].to_numpy(float))
    x, y = points[:, i], points[:, j]
    z, across, up = bowl(points), f"{names[i]} (coded)", f"{names[j]} (coded)"
    layers = [
        marks("grid", x, y, z=z),
        marks("point", coded[:, i], coded[:, j], z=fitted + residuals),
    ]
    caption = "Points are runs. Other factors are at their best."
    yield (
        "surface",
        Chart.of(("The fitted surface", across, up), layers, caption=caption, kind="surface"),
    )
    inside = path[path[names[i]].between(x[0], x[-1]) & path[names[j]].between(y[0], y[-1])]
    layers.append(marks("line", inside[names[i]], inside[names[j]]))
    caption += " The line is the path of descent."
    yield (
        "contour",
        Chart.of(("Contours of the loss", across, up), layers, caption=caption, kind="contour"),
    )
    ends = {"low": y == y[0], "high": y == y[-1]}
    lines = [marks("line", x[at], z[at], f"{end} {names[j]}") for end, at in ends.items()]
    caption = "Parallel lines mean that the two factors do not interact."
    yield "interaction", Chart.of(("Interaction", across, "Fitted loss"), lines, caption=caption)

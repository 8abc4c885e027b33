"""A chart as a tidy table of marks, which Matplotlib draws here and ggplot2 draws in R."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.chart_layout import FONT_SIZE, Panel, fit_into

_WIDTH = 4.6  # of a chart, in inches
_COLOURS = ["#0b5394", "#d55e00", "#009e73", "#8e5fa8", "#b8860b", "#56b4e9", "#cc79a7", "#555555"]
_STYLE = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rsmtune",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    "axes.titley": 1.0,  # Otherwise every label is measured again to place the title.
}


def marks(mark: str, x: Any, y: Any, series: Any = "", **more: Any) -> pd.DataFrame:
    """Marks of one kind: ``line``, ``point``, ``bar``, or the ``grid`` of a surface.

    `more` may hold `low` and `high` for an interval, the height `z`, and a `label`.
    """
    columns = {"x": x, "y": y, "series": series, "low": np.nan, "high": np.nan, "z": np.nan}
    values = {
        k: np.asarray(v) if np.ndim(v) else v for k, v in (columns | {"label": ""} | more).items()
    }
    return pd.DataFrame({"mark": mark} | values)


@contextmanager
def _style() -> Iterator[None]:
    import matplotlib

    # The browser draws the text, so a letter that Matplotlib's font lacks does no harm.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield


@dataclass(frozen=True, repr=False)
class Chart:
    """`kind` is ``plain``, ``sideways`` (x runs down the page), ``contour`` or ``surface``."""

    title: str
    x_label: str
    y_label: str
    data: pd.DataFrame
    caption: str = ""
    kind: str = "plain"
    reference: float | None = None  # a level of y to rule a line at
    z_label: str = "Loss"

    @classmethod
    def of(
        cls, labels: tuple[str, str, str], layers: Sequence[pd.DataFrame], **more: Any
    ) -> "Chart":
        """A chart from its title and axis labels, and its layers of `marks`."""
        return cls(*labels, pd.concat(layers, ignore_index=True), **more)

    def __repr__(self) -> str:
        return f"Chart: {self.title}"

    def figure(self) -> Any:
        """The chart as a Matplotlib figure."""
        return figure_of([self])

    @property
    def height(self) -> float:
        """The inches that the chart needs."""
        if self.kind == "sideways":
            return max(2.0, 0.8 + 0.17 * self.data["x"].nunique())
        return 3.1

    def draw(self, axes: Any) -> None:
        """Draw the chart on Matplotlib's axes."""
        (self._surface if self.kind in ("contour", "surface") else self._marks)(axes)
        tall = self.kind == "sideways"
        across, up = (self.y_label, self.x_label) if tall else (self.x_label, self.y_label)
        axes.set(xlabel=_short(across, 70), ylabel=_short(up, 50))
        axes.set_title(_short(self.title, 60), loc="left", fontweight="bold")

    def _repr_svg_(self) -> str:
        buffer, figure = io.StringIO(), self.figure()
        with _style():
            bare = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(buffer, format="svg", metadata=bare)
        return "<svg" + buffer.getvalue().partition("<svg")[2]

    def _marks(self, axes: Any) -> None:
        data, tall = self.data, self.kind == "sideways"
        axes.locator_params(nbins=5)
        if not pd.api.types.is_numeric_dtype(data["x"]):
            places, names = pd.factorize(data["x"])
            data, ticks = data.assign(x=places), (range(len(names)), [_short(n, 32) for n in names])
            if tall:
                axes.set_yticks(*ticks)
                axes.invert_yaxis()
                axes.locator_params(axis="x", nbins=4)
            elif sum(map(len, ticks[1])) > 45:
                axes.set_xticks(*ticks, rotation=45, ha="right")
            else:
                axes.set_xticks(*ticks)
        if self.reference is not None:
            (axes.axvline if tall else axes.axhline)(self.reference, color="0.6", linewidth=0.8)
        for i, (series, own) in enumerate(data.groupby("series", sort=False)):
            style = {"color": _COLOURS[i % len(_COLOURS)], "label": series}
            for mark, rows in own.groupby("mark", sort=False):
                x, y = rows["x"], rows["y"]
                if mark == "bar":
                    (axes.barh if tall else axes.bar)(x, y, alpha=0.8, **style)
                else:
                    form = (
                        {"linewidth": 1.2} if mark == "line" else {"ls": "", "marker": "o", "ms": 3}
                    )
                    axes.plot(*((y, x) if tall else (x, y)), **form, **style)
                style["label"] = None
            spans = own.dropna(subset=["low", "high"])
            if len(spans):
                (axes.hlines if tall else axes.vlines)(
                    spans["x"], spans["low"], spans["high"], lw=0.8, **style
                )
        for row in data[data["label"] != ""].itertuples():
            axes.annotate(
                _short(row.label, 30),
                (row.x, row.y),
                (-4, 2),
                textcoords="offset points",
                ha="right",
            )
        if 1 < data["series"].nunique() <= len(_COLOURS):
            axes.legend(fontsize=7)

    def _surface(self, axes: Any) -> None:
        layer = dict(iter(self.data.groupby("mark")))
        grid = layer["grid"].pivot(index="y", columns="x", values="z")
        runs = layer.get("point", self.data[:0])
        x, y = np.meshgrid(grid.columns, grid.index)
        if self.kind == "surface":
            axes.plot_surface(
                x, y, grid.to_numpy(), cmap="viridis", alpha=0.7, rcount=12, ccount=12
            )
            axes.scatter(runs["x"], runs["y"], runs["z"], color="black", s=5)
            axes.locator_params(nbins=4)
            return
        axes.locator_params(nbins=5)
        contours = axes.contourf(x, y, grid, 12, cmap="viridis")
        scale = axes.inset_axes((1.04, 0, 0.04, 1))
        axes.figure.colorbar(contours, cax=scale, label=self.z_label)
        axes.plot(runs["x"], runs["y"], "o", color="white", mec="black", ms=4)
        if "line" in layer:
            axes.plot(layer["line"]["x"], layer["line"]["y"], color=_COLOURS[1])


def figure_of(charts: Sequence[Chart]) -> Any:
    """A Matplotlib figure with a panel for each chart, at most three in a row."""
    from matplotlib.figure import Figure

    columns = min(len(charts), 3)
    rows = -(-len(charts) // columns)
    with _style():
        height = max(chart.height for chart in charts)
        figure = Figure((_WIDTH * columns, rows * height))
        for place, chart in enumerate(charts):
            row, column = divmod(place, columns)
            projection = "3d" if chart.kind == "surface" else None
            axes = figure.add_axes((0, 0, 1 / columns, 1 / rows), projection=projection)
            chart.draw(axes)
            fit_into(axes, Panel(column * _WIDTH, (rows - 1 - row) * height, _WIDTH, height))
    return figure


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "\u2026"

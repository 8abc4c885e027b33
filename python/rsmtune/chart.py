"""A chart as a tidy table of marks, which Matplotlib draws here and ggplot2 draws in R."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rsmtune.chart_layout import FONT_SIZE, Panel, fit_into, name_ticks, shortened, text_width

_WIDTH, _USUAL_AXES_WIDTH = 4.6, 3.6  # of a chart and of its axes, in inches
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
    # Hundreds of tick marks take a tenth of a report's time, and the labels do without them.
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "axes.formatter.limits": (-6, 9),
    "axes.titley": 1.0,  # Otherwise every label is measured again to place the title.
}


def marks(mark: str, x: Any, y: Any, series: Any = "", **more: Any) -> pd.DataFrame:
    """Marks of one kind: ``line``, ``point``, ``bar``, a grey ``backdrop`` bar, the ``grid`` of
    a surface, or the ``tile`` of a heat map.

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
    """`kind` is ``plain``, ``sideways`` (x runs down), ``heat``, ``contour`` or ``surface``."""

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
            return max(2.0, 1.0 + 0.17 * self.data["x"].nunique())
        return 3.1

    def draw(self, axes: Any) -> None:
        """Draw the chart on Matplotlib's axes."""
        painters = {"contour": self._surface, "surface": self._surface, "heat": self._heat}
        painters.get(self.kind, self._marks)(axes)
        tall = self.kind == "sideways"
        across, up = (self.y_label, self.x_label) if tall else (self.x_label, self.y_label)
        axes.set(xlabel=across, ylabel=up)
        axes.set_title(self.title, loc="left", fontweight="bold")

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
            data = data.assign(x=places)
            name_ticks(axes.yaxis if tall else axes.xaxis, list(map(str, names)))
            if tall:
                axes.invert_yaxis()
            else:
                axes.set_xlim(-0.5, len(names) - 0.5)
        if self.reference is not None:
            (axes.axvline if tall else axes.axhline)(self.reference, color="0.6", linewidth=0.8)
        for i, (series, own) in enumerate(data.groupby("series", sort=False)):
            style: dict[str, Any] = {"color": _COLOURS[i % len(_COLOURS)]}
            style["label"] = shortened(str(series), 2.0)
            for mark, rows in own.groupby("mark", sort=False):
                x, y = rows["x"], rows["y"]
                if mark == "backdrop":
                    # One collection is drawn many times faster than a bar each.
                    width = 0.7 * 72 * _USUAL_AXES_WIDTH / max(len(rows), 4)
                    axes.vlines(x, 0, y, color="0.88", linewidth=width, zorder=0)
                elif mark == "bar":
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
        # A label is left out where it would run into the one above it.
        labelled, last = data[data["label"] != ""].sort_values("y", ascending=False), np.inf
        for row in labelled.itertuples():
            if last - row.y > 0.07 * np.ptp(data["y"]):
                place = {"xytext": (-4, -2), "textcoords": "offset points", "ha": "right"}
                axes.annotate(shortened(row.label, 1.8), (row.x, row.y), **place)
                last = row.y
        if 1 < data["series"].nunique() <= len(_COLOURS):
            self._add_legend(axes)

    def _add_legend(self, axes: Any) -> None:
        """Short names stand in one row above the marks. Others go where they hide least."""
        names = axes.get_legend_handles_labels()[1]
        if self.kind == "sideways" or sum(text_width(n) + 0.4 for n in names) > _USUAL_AXES_WIDTH:
            axes.legend(fontsize=7)
            return
        low, high = axes.get_ylim()
        axes.set_ylim(low, high + 0.16 * (high - low))
        axes.legend(fontsize=7, loc="upper left", ncols=len(names), columnspacing=1, borderpad=0)

    def _heat(self, axes: Any) -> None:
        (across, x_names), (up, y_names) = (pd.factorize(self.data[name]) for name in "xy")
        grid = np.full((len(y_names), len(x_names)), np.nan)
        grid[up, across] = self.data["z"]
        # Relativities are coloured by their logarithms, so that half and double are equally dark.
        is_ratio = bool(self.reference)
        grid = np.log(grid) if is_ratio else grid
        reach = float(np.nanmax(np.abs(grid))) or 1.0
        edges = (np.arange(len(names) + 1) - 0.5 for names in (x_names, y_names))
        colours = {"cmap": "coolwarm", "vmin": -reach, "vmax": reach}
        mesh = axes.pcolormesh(*edges, grid, **colours, rasterized=grid.size > 200)
        name_ticks(axes.xaxis, list(x_names))
        name_ticks(axes.yaxis, list(y_names))
        scale, ticks = self._add_scale(axes, mesh), np.linspace(-reach, reach, 5)
        if is_ratio:
            scale.set_ticks(ticks, labels=[f"{ratio:.3g}" for ratio in np.exp(ticks)])

    def _add_scale(self, axes: Any, colours: Any) -> Any:
        scale = axes.figure.colorbar(colours, cax=axes.inset_axes((1.04, 0, 0.04, 1)))
        scale.set_label(self.z_label)
        scale.ax.locator_params(nbins=5)
        return scale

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
            axes.locator_params(nbins=3)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_rotate_label(False)
                axis.labelpad = 22
            return
        axes.locator_params(nbins=5)
        self._add_scale(axes, axes.contourf(x, y, grid, 12, cmap="viridis"))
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

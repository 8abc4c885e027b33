"""Margins that hold a chart's labels.

Matplotlib's own layout draws every tick to measure it, which takes a third of a report's time.
Here the margins come from the widths of the labels' letters. All lengths are in inches.
"""

from collections.abc import Sequence
from functools import cache
from math import ceil
from typing import Any, NamedTuple

FONT_SIZE = 8  # in points
_LINE = 1.3 * FONT_SIZE / 72
_TICK = 0.07  # the gap between an axis and the labels of its ticks
_EDGE = 0.06
_ROOM_FOR_HINTING = 1.05  # Letters that are fitted to pixels come out a little wider.
_TITLE, _TITLE_WIDENING = 0.34, 1.4
# The widest name of a tick that stands upright under the axes, and beside them.
_LONGEST_UPRIGHT, _LONGEST_BESIDE = 1.0, 1.6


class Panel(NamedTuple):
    """The part of a figure that one chart fills, labels included."""

    left: float
    bottom: float
    width: float
    height: float


@cache
def _letter_width(letter: str) -> float:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    font = get_font(findfont(FontProperties()))
    if not font.get_char_index(ord(letter)):
        # The browser draws it in another font, where it is most likely a square character.
        return FONT_SIZE / 72
    font.set_size(72, 72)
    return float(font.load_char(ord(letter)).linearHoriAdvance / 2**16 * FONT_SIZE / 72**2)


def text_width(text: str) -> float:
    """The width of one line of text."""
    return _ROOM_FOR_HINTING * sum(map(_letter_width, text))


def shortened(text: str, width: float) -> str:
    """A text on one line, with its middle left out if it is wider than this."""
    text = " ".join(text.split())
    if text_width(text) <= width:
        return text
    # Names often differ only at their end.
    for kept in range(min(len(text), 120) - 1, 0, -1):
        short = f"{text[: kept - kept // 3]}\u2026{text[len(text) - kept // 3 :]}"
        if text_width(short) <= width:
            return short
    return "\u2026"


def name_ticks(axis: Any, names: Sequence[str]) -> None:
    """Name the places 0, 1, 2, ... of an axis. `fit_into` later turns or thins the names."""
    from matplotlib.ticker import FixedFormatter, FixedLocator

    most = _LONGEST_UPRIGHT if axis.axis_name == "x" else _LONGEST_BESIDE
    axis.set_major_locator(FixedLocator(range(len(names))))
    axis.set_major_formatter(FixedFormatter([shortened(name, most) for name in names]))


def _labels(axis: Any) -> list[str]:
    return list(axis.get_major_formatter().format_ticks(axis.get_majorticklocs()))


def _widest(axis: Any) -> float:
    return max(map(text_width, _labels(axis)), default=0.0)


def _has_names(axis: Any) -> bool:
    return hasattr(axis.get_major_formatter(), "seq")


def _spacing(axis: Any, length: float) -> float:
    """The distance between two ticks of an axis of this length."""
    places, (first, last) = axis.get_majorticklocs(), axis.get_view_interval()
    return length * abs((places[1] - places[0]) / (last - first)) if len(places) > 1 else length


def _thin(axis: Any, length: float, needed: float) -> None:
    """Keep only every so many ticks, so that each label has the room that it needs."""
    from matplotlib.ticker import FixedFormatter, FixedLocator

    if (step := ceil(needed / _spacing(axis, length))) > 1:
        places, labels = axis.get_majorticklocs(), _labels(axis)
        axis.set_major_locator(FixedLocator(places[::step]))
        axis.set_major_formatter(FixedFormatter(labels[::step]))


def fit_into(axes: Any, panel: Panel) -> None:
    """Move axes that have been drawn on, so that they and their labels fill a panel."""
    is_flat = axes.name != "3d"
    left, bottom, right = _flat_margins(axes, panel) if is_flat else (0.7, 0.65, 0.9)
    width, height = panel.width - left - right, panel.height - bottom - _TITLE
    figure_width, figure_height = axes.figure.get_size_inches()
    axes.set_position(
        (
            (panel.left + left) / figure_width,
            (panel.bottom + bottom) / figure_height,
            width / figure_width,
            height / figure_height,
        )
    )
    # The title is bold, a fifth larger, and starts at the panel's edge if the axes' is too late.
    title = shortened(axes.get_title("left"), (panel.width - 2 * _EDGE) / _TITLE_WIDENING)
    indent = min(panel.width - _EDGE - left - _TITLE_WIDENING * text_width(title), 0)
    axes.set_title(title, loc="left", x=indent / width, fontweight="bold")
    rooms = (panel.width - 2 * _EDGE, panel.height - _TITLE - _EDGE) if is_flat else (1.3, 1.3)
    for axis, room in zip((axes.xaxis, axes.yaxis), rooms, strict=True):
        axis.set_label_text(shortened(axis.get_label_text(), room))
        # A tick that was made only later would no longer be told to take its text literally.
        axis.get_major_ticks()
    if is_flat:
        across = _centre(axes.get_xlabel(), left + width / 2, panel.width)
        up = _centre(axes.get_ylabel(), bottom + height / 2, panel.height - _TITLE)
        axes.xaxis.set_label_coords((across - left) / width, (_EDGE + _LINE - bottom) / height)
        axes.yaxis.set_label_coords((_EDGE + _LINE - left) / width, (up - bottom) / height)


def _centre(text: str, wanted: float, room: float) -> float:
    """The place nearest to the `wanted` one at which a centred text stays within the room."""
    half = text_width(text) / 2 + _EDGE / 2
    return min(max(wanted, half), room - half)


def _flat_margins(axes: Any, panel: Panel) -> tuple[float, float, float]:
    """The room for the labels to the left, below and to the right. It turns and thins them."""
    x_axis, y_axis = axes.xaxis, axes.yaxis
    x_title, y_title = (bool(each.get_label_text()) * (_LINE + _EDGE) for each in (x_axis, y_axis))
    left, across = _EDGE + y_title + _widest(y_axis) + _TICK, _widest(x_axis)
    scales = [0.3 + _TICK + _widest(each.yaxis) + _LINE + 2 * _EDGE for each in axes.child_axes]
    right = max([_EDGE + across / 2, *scales])
    left = max(left, _EDGE + across / 2)
    bottom, needed = _EDGE + x_title + _LINE + _TICK, across + _EDGE
    if _has_names(x_axis) and _spacing(x_axis, panel.width - left - right) < needed:
        x_axis.set_tick_params(labelrotation=90)
        bottom, needed = bottom - _LINE + across, 0.9 * _LINE
        right = max([_EDGE + _LINE, *scales])
    _thin(x_axis, panel.width - left - right, needed)
    _thin(y_axis, panel.height - bottom - _TITLE, 0.9 * _LINE)
    return left, bottom, right

"""Margins that hold a chart's labels.

Matplotlib's own layout draws every tick to measure it, which takes a third of a report's time.
Here the margins come from the widths of the labels' letters. All lengths are in inches.
"""

from functools import cache
from math import radians, sin
from typing import Any, NamedTuple

FONT_SIZE = 8  # in points
_LINE = 1.3 * FONT_SIZE / 72
_TICK = 0.1  # a tick mark, and the gap between it and its label
_EDGE = 0.06
_TITLE = 0.28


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
    return sum(map(_letter_width, text))


def _widest_label(axis: Any) -> float:
    labels = axis.get_major_formatter().format_ticks(axis.get_majorticklocs())
    return max(map(text_width, labels), default=0.0)


def fit_into(axes: Any, panel: Panel) -> None:
    """Move axes that have been drawn on, so that they and their labels fill a panel."""
    left, bottom, right = _margins(axes)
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
    if axes.name != "3d":
        axes.yaxis.set_label_coords((_EDGE + _LINE - left) / width, 0.5)
        axes.xaxis.set_label_coords(0.5, (_EDGE + _LINE - bottom) / height)


def _margins(axes: Any) -> tuple[float, float, float]:
    """The room that the labels need to the left of the axes, below them and to their right."""
    if axes.name == "3d":
        return _EDGE, 3 * _LINE, 4 * _LINE
    x_title, y_title = (
        bool(text) * (_LINE + _EDGE) for text in (axes.get_xlabel(), axes.get_ylabel())
    )
    across = _widest_label(axes.xaxis)
    slant = sin(radians(axes.xaxis.majorTicks[0].label1.get_rotation()))
    left = _EDGE + y_title + _widest_label(axes.yaxis) + _TICK
    bottom = _EDGE + x_title + _LINE + slant * across + _TICK
    right = _EDGE + (0 if slant else across / 2)
    for scale in axes.child_axes:
        right = 0.3 + _TICK + _widest_label(scale.yaxis) + _LINE + 2 * _EDGE
    return max(left, _EDGE + slant * across), bottom, right

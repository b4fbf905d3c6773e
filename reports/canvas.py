"""The look that all figures share, and their way into the page."""

import io
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from esseen.reports.formats import number

MEASURED, CLAIMED, ALLOWED, NOISE = "#1f4e8c", "#b4530a", "#cfe8d5", "#7a8290"

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "esseen",
    "text.parse_math": False,  # Names in figures come from users, and a $ in one is just a $.
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa1ac",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf0",
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4.5,
}
_MOST_TICKS = 7


def render(paint: Callable[[Axes], str]) -> tuple[Markup, str]:
    """The inline SVG of what `paint` draws, and the caption that it returns."""
    with matplotlib.style.context(["default", _STYLE]), np.errstate(all="ignore"):
        figure = Figure(figsize=(5.4, 3.3))
        axes = figure.add_axes((0.155, 0.14, 0.815, 0.76))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(_plain_numbers())
        # Fixed places for the labels and the legend spare matplotlib a layout pass, which is half its time.
        axes.xaxis.set_label_coords(0.5, -0.11)
        axes.yaxis.set_label_coords(-0.152, 0.5)
        caption = paint(axes)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="lower left", bbox_to_anchor=(-0.02, 1.0), ncols=4, columnspacing=1.1, handlelength=1.4)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    # Group ids would repeat from figure to figure, and the style rule would apply to the whole page.
    svg = re.sub(
        r'(?<=<g) id="[^"]*"|<style.*?</style>| xmlns(?::xlink)?="[^"]*"', "", svg[svg.index("<svg") :], flags=re.DOTALL
    )
    return Markup(re.sub(r"\n\s*", " ", svg)), caption


def _plain_numbers() -> FuncFormatter:
    return FuncFormatter(lambda value, _: number(value, 7))


def logarithmic(axes: Axes, name: str, values: Iterable[ArrayLike], ticks: ArrayLike | None = None) -> None:
    """Make the axis `name` logarithmic, and just wide enough for the positive, finite values."""
    pooled = np.concatenate([np.ravel(np.asarray(part, dtype=float)) for part in values])
    shown = pooled[np.isfinite(pooled) & (pooled > 0)]
    low, high = (shown.min(), shown.max()) if shown.size else (0.1, 1.0)
    margin = max((high / low) ** 0.06, 1.1)
    axes.set(**{f"{name}scale": "log", f"{name}lim": (low / margin, high * margin)})
    axis: Axis = getattr(axes, f"{name}axis")
    decades = math.log10(high / low * margin**2)
    locator: Any = LogLocator(subs=(1, 2, 5) if decades < 2.3 else (1,), numticks=_MOST_TICKS)
    if ticks is not None:
        locator = FixedLocator(np.unique(np.asarray(ticks)).tolist(), nbins=_MOST_TICKS - 1)
    elif decades < 0.9:
        locator = MaxNLocator(5, steps=[1, 2, 5, 10])
    axis.set_major_locator(locator)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_plain_numbers())


def fit_vertically(axes: Axes, values: Iterable[ArrayLike]) -> None:
    pooled = np.concatenate([np.ravel(np.asarray(part, dtype=float)) for part in values])
    shown = pooled[np.isfinite(pooled)]
    low, high = (shown.min(), shown.max()) if shown.size else (0.0, 1.0)
    margin = 0.12 * (high - low) or 0.1 * abs(high) or 1.0
    axes.set_ylim(low - margin, high + margin)


def within_view(axes: Axes, values: ArrayLike) -> Any:
    """Open and zero ends of intervals run to the edge of the axes. Call it once the vertical limits are set."""
    return np.clip(np.asarray(values, dtype=float), *axes.get_ylim())


def whiskers(
    axes: Axes, x: ArrayLike, y: ArrayLike, lower: ArrayLike, upper: ArrayLike, label: str = "measured"
) -> None:
    bounded = np.isfinite(lower) | np.isfinite(upper)
    ends = (within_view(axes, end)[bounded] for end in (lower, upper))
    axes.vlines(np.asarray(x)[bounded], *ends, color=MEASURED, linewidth=1.6, zorder=3)
    axes.plot(x, y, "o", color=MEASURED, label=label, zorder=4)


def band(axes: Axes, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, label: str, colour: str = ALLOWED) -> None:
    axes.fill_between(x, within_view(axes, lower), within_view(axes, upper), color=colour, linewidth=0, label=label)

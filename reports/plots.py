"""The plots of a simulation study, as matplotlib figures. None uses pyplot, so none opens a window by itself."""

import io
import itertools
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

MOST_CELLS = {
    "nested_loop": 20_000,
    "heat": 2_000,
    "lollipop": 120,
    "power": 2_000,
    "zip": 48,
    "box": 400,
    "scatter": 48,
}
# Those of Okabe and Ito, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^Dv"
_GREY, _ZIPPED, _DOTS = "#666666", 200, 5000
_Arguments = ParamSpec("_Arguments")


class Figure(matplotlib.figure.Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it even where pyplot has never been used."""
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


class Point(NamedTuple):
    levels: tuple[Any, ...]
    method: str
    value: float
    error: float


@dataclass(frozen=True)
class View:
    """One measure of some cells. `levels` are those of the `factors`, and `target` is the measure's ideal value."""

    points: Sequence[Point]
    factors: Sequence[str]
    measure: str
    target: float | None

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(point.method for point in self.points))

    @property
    def conditions(self) -> list[tuple[Any, ...]]:
        """In the order of nested loops, with each factor's levels as they first come."""
        orders = [list(dict.fromkeys(column)) for column in zip(*(point.levels for point in self.points), strict=True)]
        distinct = {point.levels for point in self.points}
        return sorted(
            distinct, key=lambda levels: [order.index(each) for order, each in zip(orders, levels, strict=True)]
        )

    def table(self) -> Any:
        """Values and errors, by condition and method."""
        rows, columns = ({key: place for place, key in enumerate(keys)} for keys in (self.conditions, self.methods))
        table = np.full((2, len(rows), len(columns)), np.nan)
        for point in self.points:
            table[:, rows[point.levels], columns[point.method]] = point.value, point.error
        return table

    def heading(self, levels: Sequence[Any], without: int = -1) -> str:
        named = enumerate(zip(self.factors, levels, strict=True))
        return ", ".join(f"{name} = {level}" for index, (name, level) in named if index != without)


def _as_text(draw: Callable[_Arguments, Figure]) -> Callable[_Arguments, Figure]:
    """Users' labels are no TeX, whatever dollar signs they hold."""
    return mpl.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9})(draw)


def add_notes(figure: Figure, notes: Sequence[str]) -> None:
    """Below all else, a line each."""
    figure.supxlabel("\n".join(filter(None, [figure.get_supxlabel(), *notes])), fontsize=9, parse_math=False)


@_as_text
def nested_loop(view: View) -> Figure:
    """All conditions in a row, with a staircase for each factor below (Ruecker and Schwarzer 2014)."""
    conditions, (values, _) = view.conditions, view.table()
    figure = Figure((8, 3.6 + 0.55 * len(view.factors)), layout="constrained")
    top, *stairs = figure.subplots(
        1 + len(view.factors), sharex=True, squeeze=False, height_ratios=[6.5] + [1] * len(view.factors)
    )[:, 0]
    edges = np.arange(len(conditions) + 1)
    lines = [
        top.stairs(column, edges, baseline=None, linewidth=1.6, **_pen(index)) for index, column in enumerate(values.T)
    ]
    _mark_target(top.axhline, view)
    top.set(ylabel=view.measure, xticks=[], xlim=(0, len(conditions)))
    figure.legend(lines, view.methods, loc="outside upper center", ncols=min(len(lines), 5), frameon=False)
    for index, (axes, name) in enumerate(zip(stairs, view.factors, strict=True)):
        levels = list(dict.fromkeys(each[index] for each in conditions))
        axes.stairs([levels.index(each[index]) for each in conditions], edges, baseline=None, color=_GREY)
        shown = levels if len(levels) <= 8 else [*levels[:3], "...", levels[-1]]
        axes.set_title(f"{name}: {', '.join(map(str, shown))}", loc="left", fontsize=9, pad=2, color=_GREY)
        axes.margins(y=0.15)
        axes.set_axis_off()
    return figure


@_as_text
def lollipop(view: View) -> Figure:
    """Each value on a stalk from its target, with a 95% Monte Carlo interval."""
    (values, errors), methods = view.table(), view.methods
    figure = Figure((7, 1.2 + 0.17 * len(values) * (len(methods) + 1)), layout="constrained")
    axes, rows, dots = figure.subplots(), np.arange(len(values)) * (len(methods) + 1), []
    for index in range(len(methods)):
        colour, value = _pen(index)["color"], values[:, index]
        axes.hlines(rows + index, view.target or 0, value, colour, linewidth=0.7)
        dots.append(
            axes.errorbar(
                value,
                rows + index,
                xerr=1.96 * np.nan_to_num(errors[:, index]),
                fmt=_MARKERS[index % len(_MARKERS)],
                color=colour,
                capsize=2.5,
                markersize=4,
            )
        )
    _mark_target(axes.axvline, view)
    axes.set_yticks(rows + (len(methods) - 1) / 2, [view.heading(each) for each in view.conditions])
    axes.set(xlabel=f"{view.measure}, with 95% Monte Carlo intervals", ylim=(rows[-1] + len(methods), -1))
    figure.legend(list[Any](dots), methods, loc="outside upper center", ncols=min(len(dots), 5), frameon=False)
    return figure


@_as_text
def heat_map(view: View) -> Figure:
    (values, _), methods = view.table(), view.methods
    figure = Figure((4 + 0.8 * len(methods), min(1 + 0.26 * len(values), 40)), layout="constrained")
    axes, norm = figure.subplots(), Normalize() if view.target is None else CenteredNorm(view.target)
    image = axes.imshow(
        np.ma.masked_invalid(values), "viridis" if view.target is None else "PuOr_r", norm, aspect="auto"
    )
    labelled = range(0, len(values), math.ceil(len(values) / 150))
    axes.set_yticks(labelled, [view.heading(view.conditions[row]) for row in labelled])
    axes.set_xticks(range(len(methods)), methods)
    for (row, column), value in np.ndenumerate(values) if len(values) <= 150 else ():
        is_dark = np.dot(image.to_rgba(np.array(value))[:3], (0.3, 0.6, 0.1)) < 0.5 and np.isfinite(value)
        axes.text(
            column,
            row,
            f"{value:.3g}".replace("nan", "-"),
            ha="center",
            va="center",
            color="white" if is_dark else "black",
        )
    bar, shown = figure.colorbar(image, label=view.measure), values[np.isfinite(values)]
    # Colours centred on the target would show a coverage above 1.
    if len(shown) and shown.min() < shown.max():
        bar.ax.set_ylim(shown.min(), shown.max())
    return figure


@_as_text
def curves(view: View, along: int) -> Figure:
    """The measure along one factor, with a panel for each combination of the others."""
    panels: dict[str, list[Point]] = {}
    for point in view.points:
        panels.setdefault(view.heading(point.levels, along), []).append(point)
    figure, cells = _panels(len(panels), min(math.ceil(len(panels) ** 0.5), 4), (3.2, 2.6))
    lines = {}
    for axes, (heading, points) in zip(cells, panels.items(), strict=True):
        for index, method in enumerate(view.methods):
            rows = sorted((each.levels[along], each.value, each.error) for each in points if each.method == method)
            x, value, error = np.array(rows, dtype=float).reshape(-1, 3).T
            (lines[method],) = axes.plot(
                x, value, marker=_MARKERS[index % len(_MARKERS)], markersize=3.5, **_pen(index)
            )
            axes.fill_between(
                x, value - 1.96 * error, value + 1.96 * error, color=_pen(index)["color"], alpha=0.15, linewidth=0
            )
        _mark_target(axes.axhline, view)
        axes.set_title(heading, fontsize=9)
    figure.supxlabel(view.factors[along], fontsize=10)
    figure.supylabel(view.measure, fontsize=10)
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=min(len(lines), 5), frameon=False)
    return figure


@_as_text
def zip_plot(view: View, intervals: Sequence[tuple[Any, Any]]) -> Figure:
    """Intervals less the truth, ranked by how far they are from missing it (Morris, White and Crowther 2019)."""
    figure, cells = _panels(
        len(intervals), min(len(view.methods), 6) if view.factors else min(len(intervals), 4), (2.7, 2.2), share_x=False
    )
    for axes, point, ends in zip(cells, view.points, intervals, strict=True):
        lower, upper = (end[~np.isnan(ends[0] + 0 * np.nan_to_num(ends[1])) & ~np.isnan(ends[1])] for end in ends)
        with np.errstate(all="ignore"):
            order = np.argsort(np.maximum(lower, -upper) / np.where(np.isfinite(upper - lower), upper - lower, 1))
        shown = order[np.linspace(0, len(order) - 1, min(len(order), _ZIPPED)).astype(int)]
        lower, upper = lower[shown], upper[shown]
        # A few huge intervals must not flatten the rest, and one of no width must still show.
        finite = np.abs(np.extract(np.isfinite(ends := np.r_[lower, upper]), ends))
        reach = max(min(finite.max(), 3 * np.quantile(finite, 0.9)) if finite.size else 0, 1e-300)
        colours = np.where((lower > 0) | (upper < 0), _COLOURS[1], "#9cc3e0").tolist()
        left, right = lower.clip(-reach, reach) - reach / 200, upper.clip(-reach, reach) + reach / 200
        axes.hlines(np.linspace(0, 100, len(shown)), left, right, colours, linewidth=0.8)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.axhline(100 * (view.target or 0), color=_GREY, linestyle="--", linewidth=0.8)
        axes.set_title(
            f"{point.method}: {point.value:.1%} cover\n{view.heading(point.levels)}".strip(": \n"), fontsize=8
        )
    figure.supxlabel("interval less the truth; misses are red", fontsize=10)
    figure.supylabel("percentile of |error| / width", fontsize=10)
    return figure


class Estimates(NamedTuple):
    """Those of one cell that are known, and their truth if they have just one."""

    values: Any
    truth: float | None

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "Estimates":
        truths = np.unique(columns.get("truth", []))
        return cls(columns["estimate"][~np.isnan(columns["estimate"])], truths[0] if len(truths) == 1 else None)


@_as_text
def boxes(view: View, estimates: Sequence[Estimates]) -> Figure:
    """A panel for each condition, with the methods side by side. The axis ends where a few wild values would begin."""
    conditions, methods = view.conditions, view.methods
    size = (max(0.55 * len(methods), 2.7), 2.6)
    figure, cells = _panels(len(conditions), min(math.ceil(len(conditions) ** 0.5), 6), size, share=False)
    for axes, levels in zip(cells, conditions, strict=True):
        own = {p.method: each for p, each in zip(view.points, estimates, strict=True) if p.levels == levels}
        own = {method: each for method, each in own.items() if len(each.values)}
        low, high = _central([each.values for each in own.values()])
        for method, (values, truth) in own.items():
            place = methods.index(method)
            colour = {"color": _pen(place)["color"]}
            fliers = {"marker": ".", "markersize": 2, "markeredgecolor": colour["color"]}
            axes.boxplot(values, positions=[place], widths=0.6, boxprops=colour, medianprops=colour, flierprops=fliers)
            if truth is not None:
                axes.hlines(truth, place - 0.5, place + 0.5, _GREY, linewidth=0.8, linestyle=":")
            for count, height, anchor in [((values < low).sum(), low, "bottom"), ((values > high).sum(), high, "top")]:
                if count:
                    inside = height + (high - low) * (0.02 if anchor == "bottom" else -0.02)
                    axes.text(place + 0.06, inside, f"+{count:,}", va=anchor, fontsize=7, color=_GREY)
        axes.set_xticks(range(len(methods)), methods, rotation=30, ha="right", rotation_mode="anchor")
        axes.set(xlim=(-0.5, len(methods) - 0.5), ylim=(low, high))
        axes.set_title(_wrapped(view.heading(levels)), fontsize=8)
    figure.supylabel("estimate", fontsize=10)
    figure.supxlabel("dotted: the truth; +n: estimates beyond the axis", fontsize=9)
    return figure


@_as_text
def scatter(view: View, reference: str, panels: Sequence[tuple[Point, Any, Any]]) -> Figure:
    """Each method's estimates against the reference's, from the same data sets, about the line where they are equal."""
    others = len(view.methods) - 1
    columns = others if 1 < others <= 6 else min(math.ceil(len(panels) ** 0.5), 6)
    figure, cells = _panels(len(panels), columns, (2.6, 2.6), share=False)
    for axes, (point, x, y) in zip(cells, panels, strict=True):
        known = ~np.isnan(x + y)
        x, y = x[known], y[known]
        ranges = _central([x]), _central([y])
        inside = (x == x.clip(*ranges[0])) & (y == y.clip(*ranges[1]))
        colour = _pen(view.methods.index(point.method))["color"]
        axes.scatter(x[inside][:_DOTS], y[inside][:_DOTS], 4, colour, alpha=0.4, linewidths=0)
        axes.axline((ranges[0][0],) * 2, slope=1, color=_GREY, linewidth=0.8, linestyle=":")
        beyond = "" if inside.all() else f" ({(~inside).sum():,} beyond the axes)"
        axes.set(xlim=ranges[0], ylim=ranges[1], xlabel=reference + beyond, ylabel=point.method)
        axes.set_title(_wrapped(view.heading(point.levels)), fontsize=8)
    return figure


def _wrapped(heading: str) -> str:
    return "\n".join(textwrap.wrap(heading.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"), 40))


def _central(samples: Sequence[Any]) -> tuple[float, float]:
    """A range that holds all values within four quartile ranges of their quartiles, with a margin."""
    ends = []
    for values in filter(len, samples):
        first, third = np.quantile(values, [0.25, 0.75])
        ends += [max(values.min(), first - 4 * (third - first)), min(values.max(), third + 4 * (third - first))]
    low, high = min(ends, default=0.0), max(ends, default=0.0)
    margin = 0.05 * (high - low) or 0.05 * abs(low) or 1.0
    return low - margin, high + margin


def _panels(
    count: int, columns: int, size: tuple[float, float], share_x: bool = True, share: bool = True
) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / columns)
    figure = Figure((0.6 + size[0] * columns, 0.6 + size[1] * rows), layout="constrained")
    cells = list(figure.subplots(rows, columns, sharex=share_x and share, sharey=share, squeeze=False).flat)
    for unused in cells[count:]:
        unused.set_visible(False)
    return figure, cells[:count]


def _pen(index: int) -> dict[str, Any]:
    colour, dashes = (next(itertools.islice(itertools.cycle(each), index, None)) for each in (_COLOURS, _DASHES))
    return {"color": colour, "linestyle": dashes}


def _mark_target(line: Callable[..., Any], view: View) -> None:
    if view.target is not None:
        line(view.target, color=_GREY, linewidth=0.8, linestyle=":")

"""One function for each kind of figure. It turns the figure's table into a plot with a caption."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from markupsafe import Markup

from esseen.reports.canvas import CLAIMED, DASHED, DOTTED, MEASURED, NOISE, Axis, Plot, linear, logarithmic
from esseen.reports.formats import number
from esseen.reports.kinds import NEEDS
from esseen.reports.reading import FigureData

Columns = dict[str, Any]
"""A figure's columns and values, by name."""

_PALE, _SHEER = "var(--pale)", "var(--sheer)"
_ACROSS = (-np.inf, np.inf)
_ROOMY = 0.12
_TABULATED = {"distances", "rate", "tail"}
_MOST_ROWS = 12
_SUSPECT = 4.0
_PERCENTILES = {-3.719: "0.01", -2.326: "1", -1.282: "10", 0.0: "50", 1.282: "90", 2.326: "99", 3.719: "99.99"}


@dataclass(frozen=True)
class Drawing:
    markup: Markup
    caption: str
    table: list[tuple[str, list[float]]]


def draw(figure: FigureData | None) -> Drawing | None:
    if figure is None:
        return None
    kind, columns = figure["kind"], {name: np.asarray(each, dtype=float) for name, each in figure["columns"].items()}
    if kind not in NEEDS:
        return Drawing(Markup(), f"This version of esseen cannot draw a figure of the kind {kind!r}.", [])
    data = {**columns, **figure["values"]}
    with np.errstate(all="ignore"):
        plot = _PAINTERS[kind](data)
        markup = plot.markup()
    tabulated = kind in _TABULATED and len(next(iter(columns.values()))) <= _MOST_ROWS
    names = {"size": data.get("size_name", "size")}
    table = [(names.get(name, name), column.tolist()) for name, column in columns.items()] if tabulated else []
    return Drawing(markup, plot.caption, table)


def _sizes(data: Columns) -> Axis:
    return logarithmic(data.get("size_name", "size"), data["size"], ticks=data["size"])


def _in_unit(name: str, data: Columns) -> str:
    """For an axis in the units of the estimate."""
    return f"{name} ({data['unit']})" if "unit" in data else name


def looks(data: Columns) -> Plot:
    replicates, limits = data["replicates"], [data["at_least"], data["at_most"]]
    shown = (data["estimate"], data["lower"][-4:], data["upper"][-4:], limits)
    plot = Plot(
        logarithmic(data.get("replicates_are", "replicates"), replicates / 1.2, replicates * 1.2, ticks=replicates),
        linear(data["name"].removeprefix("the "), *shown, margin=_ROOMY),
        "The interval at each look. Replicates grow until it lies wholly inside or wholly outside the allowed range.",
    )
    plot.band(_ACROSS, data["at_least"], data["at_most"], "allowed")
    plot.whiskers(replicates, data["estimate"], data["lower"], data["upper"])
    return plot


def histogram(data: Columns) -> Plot:
    value, marks = data["value"], [name for name in ("truth", "stated", "mean", "measured") if name in data]
    shown = (value, [data[name] for name in marks])
    plot = Plot(
        linear(_in_unit(data["name"], data) if data["name"].startswith("estimate") else data["name"], *shown),
        linear("density", data["density"], 0, start=0),
        f"The central 99.8% of the {'draws' if 'replicates_are' in data else 'replicates'}.",
    )
    edges = np.concatenate([value[:1], np.repeat((value[1:] + value[:-1]) / 2, 2), value[-1:]])
    plot.band(edges, 0, np.repeat(data["density"], 2), colour=_PALE)
    for name, colour, dashes in zip(marks, (CLAIMED, MEASURED), (DASHED, ""), strict=False):
        plot.line(data[name], [plot.y.start, plot.y.end], colour, name, dashes)
    return plot


def rate(data: Columns) -> Plot:
    size, claimed = data["size"], data["claimed"]
    smooth = np.geomspace(size[0], size[-1], 41)
    centre = np.exp(np.interp(np.log(smooth), np.log(size), np.log(claimed)))
    tilt = np.exp(data["tolerance"] * np.abs(np.log(smooth) - np.log(size).mean()))
    plot = Plot(
        _sizes(data),
        logarithmic(
            _in_unit(data["name"], data), data["error"], data["lower"], data["upper"], centre * tilt, centre / tilt
        ),
        "Logarithmic axes; whiskers are two standard errors. A rate fixes no constant, so its line is centred.",
    )
    plot.band(smooth, centre / tilt, centre * tilt, "allowed slopes")
    plot.line(size, claimed, CLAIMED, "claimed rate", DASHED)
    plot.whiskers(size, data["error"], data["lower"], data["upper"])
    return plot


def shrinkage(data: Columns) -> Plot:
    size, error = data["size"], data["error"]
    plot = Plot(
        _sizes(data),
        logarithmic(_in_unit("|error|", data), error, data["lower"], data["upper"], error[::2] * data["factor"]),
        "The 0.9 quantile (above) and the median (below) of the absolute error, on logarithmic axes.",
    )
    for first in range(0, len(size), 2):
        pair, allowed = slice(first, first + 2), [error[first], error[first] * data["factor"]]
        plot.line(size[pair], allowed, CLAIMED, "slowest allowed", DASHED)
        plot.line(size[pair], error[pair], width=1.2)
    plot.whiskers(size, error, data["lower"], data["upper"])
    return plot


def distances(data: Columns) -> Plot:
    size, shown = data["size"], (data["distance"], data["upper"], np.minimum(data["limit"], 1), data["noise_floor"])
    plot = Plot(
        _sizes(data),
        logarithmic("Kolmogorov distance to normal", *shown),
        "Both axes are logarithmic. The noise floor is the distance that as many exactly normal replicates would show.",
    )
    plot.band(size, data["lower"], data["upper"], "DKW band", _PALE)
    plot.line(size, data["limit"], CLAIMED, "bound" if data["stated"] else "slowest allowed", DASHED)
    plot.line([plot.x.start, plot.x.end], data["noise_floor"], NOISE, "noise floor", DOTTED)
    plot.line(size, data["distance"], label="measured", width=1.2)
    plot.dots(size, data["distance"], label="measured")
    return plot


def qq(data: Columns) -> Plot:
    normal = data["normal"]
    plot = Plot(
        linear("normal quantile", normal),
        linear("quantile of the scaled error", normal, data["observed"], margin=_ROOMY),
        "Q-Q plot. The band holds the true quantiles; it opens in the tails, where a Kolmogorov distance sees little.",
    )
    plot.band(normal, data["lower"], data["upper"], "DKW band", _PALE)
    plot.line(normal, normal, CLAIMED, "standard normal", DASHED)
    plot.line(normal, data["observed"], label="measured", width=2)
    return plot


def tail(data: Columns) -> Plot:
    threshold = data["threshold"]
    plot = Plot(
        linear("threshold x", threshold),
        logarithmic("P(|error| > x)", data["tail"], data["upper"], data["bound"]),
        "The tail against its bound. A whisker with no dot means that no replicate went beyond that threshold.",
    )
    plot.line(threshold, data["bound"], CLAIMED, "bound", DASHED)
    plot.dots(threshold, data["bound"], CLAIMED, "bound", radius=2.2)
    plot.whiskers(threshold, data["tail"], data["lower"], data["upper"])
    return plot


def gap(data: Columns) -> Plot:
    value, gaps, margin, tolerance = data["value"], data["gap"], data["margin"], data["tolerance"]
    plot = Plot(
        linear(data["name"], value),
        linear("CDF less the claimed one", gaps - margin, gaps + margin, [-tolerance, tolerance], margin=_ROOMY),
        "The gap between the two distribution functions. Its largest size is the Kolmogorov distance.",
    )
    plot.band(_ACROSS, -tolerance, tolerance, "allowed")
    plot.band(value, gaps - margin, gaps + margin, "DKW band", _SHEER)
    plot.line(value, gaps, label="measured")
    if len(value) < 30:
        plot.dots(value, gaps, label="measured")
    return plot


def shape(data: Columns) -> Plot:
    edges, noise = np.column_stack([data["start"], data["end"]]).ravel(), np.repeat(data["noise"], 2)
    ticks = {score: label for score, label in _PERCENTILES.items() if edges[0] <= score <= edges[-1]}
    plot = Plot(
        Axis(f"{data['name']}, as a percentile of the claimed law", edges[0], edges[-1], ticks),
        linear("draws over those expected", data["ratio"], np.clip([1 - noise, 1 + noise], 0, 2), margin=_ROOMY),
        "A slope is a shift, and an end that falls is a missing tail. "
        + (
            "A valley is a posterior that is too narrow, a hill one too wide."
            if data["name"] == "rank"
            else "A hill is too narrow, a valley too wide."
        ),
    )
    plot.band(edges, np.maximum(1 - noise, 0), 1 + noise, "chance, to 3 standard errors", _PALE)
    plot.line(edges[[0, -1]], 1, CLAIMED, "claimed", DASHED)
    plot.line(edges, np.repeat(data["ratio"], 2), label="measured", width=2)
    return plot


def matrix(data: Columns) -> Plot:
    rows, columns = data["row"].astype(int), data["column"].astype(int)
    side = rows.max() + 1
    errors = np.zeros((side, side))
    errors[rows, columns] = errors[columns, rows] = data["error"]
    reach = max(float(np.nan_to_num(np.abs(errors), posinf=0).max()), data["tolerance"])
    entry = "covariance of ranks, less the claimed one," if "of" in data else "entry's error"
    ticks = {float(tick): str(tick) for tick in range(0, side, -(-side // 8))}
    plot = Plot(
        Axis("column", -0.5, side - 0.5, ticks),
        Axis("row", side - 0.5, -0.5, ticks),
        f"Each {entry} over its standard deviations: orange above, purple below, darkest at {reach:.3g}.",
    )
    plot.cells(errors, reach)
    # More numbers than these would run into each other on a phone.
    if side <= 6:
        for (row, column), error in np.ndenumerate(errors):
            plot.text(column, row, number(round(error, 3)), "white" if abs(error) > 0.6 * reach else "black")
    return plot


def lags(data: Columns) -> Plot:
    lag, low, high = data["lag"], data["stated"] - data["tolerance"], data["stated"] + data["tolerance"]
    shown = (data["estimate"], data["lower"], data["upper"], low, high)
    plot = Plot(
        linear("lag", lag),
        linear("autocovariance / stated variance", *shown, margin=_ROOMY),
        "The autocovariance at each lag, averaged over independent chains.",
    )
    plot.band(lag, low, high, "allowed")
    plot.line(lag, data["stated"], CLAIMED, "stated", DASHED)
    plot.whiskers(lag, data["estimate"], data["lower"], data["upper"])
    return plot


def intervals(data: Columns) -> Plot:
    lower, upper, truth = data["lower"], data["upper"], data["truth"]
    place, missed = np.linspace(0, 100, len(lower)), (lower > truth) | (upper < truth)
    plot = Plot(
        linear("percentile of |error| / width", place),
        linear(_in_unit("interval", data), lower, upper, truth, margin=_ROOMY),
        "Zip plot: intervals at even ranks of all replicates. Misses should fill just the nominal share on the right.",
    )
    for chosen, colour, label in [(~missed, "var(--covers)", "covers"), (missed, "var(--misses)", "misses")]:
        plot.segments((place[chosen], lower[chosen]), (place[chosen], upper[chosen]), colour, label)
    plot.line([plot.x.start, plot.x.end], truth, CLAIMED, "truth", DASHED)
    return plot


def values(data: Columns) -> Plot:
    place = data["place"]
    plot = Plot(
        linear(data["name"], place),
        linear("value", data["value"], data["reference"]),
        "The values beside their references.",
    )
    plot.line(place, data["reference"], CLAIMED, data["second"], DASHED)
    plot.dots(place, data["value"], label=data["first"])
    return plot


def own(data: Columns) -> Plot:
    """A user's own. The series -1 is the claimed one."""
    across, up = (logarithmic if data[name] else linear for name in ("log_x", "log_y"))
    shown = (data["y"], data["lower"], data["upper"])
    axis = across(data["x_label"], data["x"])
    whole = {tick: name for tick, name in axis.ticks.items() if not tick % 1}
    if whole and not (data["x"] % 1).any():
        axis = replace(axis, ticks=whole)
    plot = Plot(axis, up(data["y_label"], *shown), data["caption"])
    x, lower, upper = (data[name][data["series"] == 0] for name in ("x", "lower", "upper"))
    few, bounded = len(x) < 50, np.isfinite(lower) | np.isfinite(upper)
    if bounded.any() and few:
        plot.segments((x[bounded], lower[bounded]), (x[bounded], upper[bounded]), MEASURED)
    elif bounded.any():
        plot.band(x, lower, upper, "interval", _PALE)
    if (claimed := data["y"][data["series"] == -1]).size:
        plot.line(x if len(x) > 1 else [plot.x.start, plot.x.end], claimed, CLAIMED, "claimed", DASHED)
    for index, name in enumerate(json.loads(data["names"])):
        y, colour = data["y"][data["series"] == index], f"var(--series-{index})" if index else MEASURED
        plot.line(x, y, colour, name, width=1.3)
        if few:
            plot.dots(x, y, colour, name)
    return plot


def series(data: Columns) -> Plot:
    x, y, band = data["x"], data["y"], [-data["band"], data["band"]] if "band" in data else []
    plot = Plot(linear(data["x_name"], x), linear(data["y_name"], y, band), str(data["caption"]))
    if band:
        plot.band(_ACROSS, band[0], band[1], colour=_PALE)
    plot.line(x, y, width=1.1)
    if len(x) < 50:
        plot.dots(x, y)
    return plot


def search_map(data: Columns) -> Plot:
    """The points of a search: their scores along one parameter, or their places over two."""
    axes = [Axis(each["name"], -0.02, 1.02, dict(each["ticks"])) for each in json.loads(data["axes"])]
    x, score = data["x"], data["score"]
    apart, judged, refuted = (data[role] > 0 for role in ("apart", "judged", "refuted"))
    probed = ~(apart | judged | refuted)
    caption = "Each dot is a point that was probed. By chance, a few lie 3 or 4 standard errors beyond the claim."
    if len(axes) == 1:
        y = np.where(apart, score[~apart].min(initial=0), score)
        plot = Plot(
            axes[0], linear("standard errors beyond the claim", y, [0, _SUSPECT]), f"{caption} The scale ends at 12."
        )
    else:
        y = data["y"]
        plot = Plot(axes[0], axes[1], caption)
    for chosen, colour, label, radius in [
        (probed & (score <= _SUSPECT), NOISE, "within chance", 2.2),
        (probed & (score > _SUSPECT), "var(--misses)", "suspect", 3.0),
        (apart, "var(--series-2)", "law at fault", 2.2),
        (judged, MEASURED, "judged", 4.5),
        (refuted, "currentColor", "refuted", 5.5),
    ]:
        if chosen.any():
            plot.dots(x[chosen], y[chosen], colour, label, radius)
    return plot


_PAINTERS: dict[str, Callable[[Columns], Plot]] = {
    painter.__name__: painter
    for painter in (
        looks,
        histogram,
        rate,
        shrinkage,
        distances,
        qq,
        tail,
        gap,
        shape,
        matrix,
        lags,
        intervals,
        values,
        series,
    )
} | {"plot": own, "map": search_map}

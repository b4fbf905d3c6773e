"""One function for each kind of figure. It paints the figure's table onto the axes, and returns the caption."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from markupsafe import Markup
from matplotlib.axes import Axes

from esseen.reports.canvas import (
    ALLOWED,
    CLAIMED,
    MEASURED,
    NOISE,
    band,
    fit_vertically,
    logarithmic,
    render,
    whiskers,
    within_view,
)
from esseen.reports.formats import number

Table = dict[str, Any]
"""A figure's columns and values, by name."""

_PALE = "#d5e0f0"
_TABULATED = {"distances", "rate", "tail"}
_MOST_ROWS = 12


@dataclass(frozen=True)
class Drawing:
    svg: Markup
    caption: str
    table: dict[str, list[float]]


def draw(figure: xr.Dataset | None) -> Drawing | None:
    if figure is None or figure.attrs["kind"] not in _PAINTERS:
        return None
    kind, columns = figure.attrs["kind"], {str(name): column.values for name, column in figure.data_vars.items()}
    svg, caption = render(lambda axes: _PAINTERS[kind](axes, {**columns, **figure.attrs}))
    tabulated = kind in _TABULATED and figure.sizes["point"] <= _MOST_ROWS
    return Drawing(svg, caption, {name: column.tolist() for name, column in columns.items()} if tabulated else {})


def looks(axes: Axes, data: Table) -> str:
    replicates, limits = data["replicates"], [data["at_least"], data["at_most"]]
    logarithmic(axes, "x", [replicates / 1.2, replicates * 1.2], ticks=replicates)
    fit_vertically(axes, [data["estimate"], data["lower"][-4:], data["upper"][-4:], limits])
    axes.axhspan(*within_view(axes, limits), color=ALLOWED, linewidth=0, label="allowed", zorder=0)
    whiskers(axes, replicates, data["estimate"], data["lower"], data["upper"])
    axes.set(xlabel="replicates", ylabel=data["name"].removeprefix("the ")[:44])
    return (
        "The interval at each look. Replicates double until it lies wholly inside or wholly outside the allowed range."
    )


def histogram(axes: Axes, data: Table) -> str:
    axes.fill_between(data["value"], data["density"], step="mid", color=_PALE, linewidth=0)
    marks = [name for name in ("truth", "stated", "mean", "measured") if name in data]
    for name, colour, style in zip(marks, (CLAIMED, MEASURED), ("--", "-"), strict=True):
        axes.axvline(data[name], color=colour, linestyle=style, linewidth=1.3, label=name)
    axes.set(xlabel=data["name"], ylabel="density", ylim=(0, None))
    return "The central 99.8% of the replicates."


def rate(axes: Axes, data: Table) -> str:
    size, claimed = data["size"], data["claimed"]
    smooth = np.geomspace(size[0], size[-1], 41)
    centre = np.exp(np.interp(np.log(smooth), np.log(size), np.log(claimed)))
    tilt = np.exp(data["tolerance"] * np.abs(np.log(smooth) - np.log(size).mean()))
    logarithmic(axes, "x", [size], ticks=size)
    logarithmic(axes, "y", [data["error"], data["lower"], data["upper"], centre * tilt, centre / tilt])
    band(axes, smooth, centre / tilt, centre * tilt, "allowed slopes")
    axes.plot(size, claimed, "--", color=CLAIMED, linewidth=1.3, label="claimed rate")
    whiskers(axes, size, data["error"], data["lower"], data["upper"])
    axes.set(xlabel="size", ylabel=data["name"])
    return "Logarithmic axes; whiskers are two standard errors. A rate fixes no constant, so its line is centred."


def shrinkage(axes: Axes, data: Table) -> str:
    size, error = data["size"], data["error"]
    logarithmic(axes, "x", [size], ticks=size)
    logarithmic(axes, "y", [error, data["lower"], data["upper"], error[::2] * data["factor"]])
    for first in range(0, len(size), 2):
        pair, allowed = slice(first, first + 2), [error[first], error[first] * data["factor"]]
        axes.plot(size[pair], allowed, "--", color=CLAIMED, linewidth=1.3, label=None if first else "slowest allowed")
        axes.plot(size[pair], error[pair], color=MEASURED, linewidth=1)
    whiskers(axes, size, error, data["lower"], data["upper"])
    axes.set(xlabel="size", ylabel="|error|")
    return "The 0.9 quantile (above) and the median (below) of the absolute error, on logarithmic axes."


def distances(axes: Axes, data: Table) -> str:
    size = data["size"]
    logarithmic(axes, "x", [size], ticks=size)
    logarithmic(axes, "y", [data["distance"], data["upper"], np.minimum(data["limit"], 1), data["noise_floor"]])
    band(axes, size, data["lower"], data["upper"], "DKW band", _PALE)
    axes.plot(
        size, data["limit"], "--", color=CLAIMED, linewidth=1.3, label="bound" if data["stated"] else "slowest allowed"
    )
    axes.axhline(data["noise_floor"], color=NOISE, linestyle=":", label="noise floor")
    axes.plot(size, data["distance"], "o-", color=MEASURED, linewidth=1, label="measured")
    axes.set(xlabel="size", ylabel="Kolmogorov distance to normal")
    return (
        "Both axes are logarithmic. The noise floor is the distance that as many exactly normal replicates would show."
    )


def qq(axes: Axes, data: Table) -> str:
    normal = data["normal"]
    fit_vertically(axes, [normal, data["observed"]])
    band(axes, normal, data["lower"], data["upper"], "DKW band", _PALE)
    axes.plot(normal, normal, "--", color=CLAIMED, linewidth=1.3, label="standard normal")
    axes.plot(normal, data["observed"], color=MEASURED, linewidth=1.6, label="measured")
    axes.set(xlabel="normal quantile", ylabel="quantile of the scaled error")
    return (
        "Q-Q plot. The band holds the true quantiles; it opens in the tails, where a Kolmogorov distance sees little."
    )


def tail(axes: Axes, data: Table) -> str:
    logarithmic(axes, "y", [data["tail"], data["upper"], data["bound"]])
    axes.plot(data["threshold"], data["bound"], ".--", color=CLAIMED, linewidth=1.3, label="bound")
    whiskers(axes, data["threshold"], np.where(data["tail"] > 0, data["tail"], np.nan), data["lower"], data["upper"])
    axes.set(xlabel="threshold x", ylabel="P(|error| > x)")
    return "The tail against its bound. A whisker with no dot means that no replicate went beyond that threshold."


def gap(axes: Axes, data: Table) -> str:
    value, gaps, margin, tolerance = data["value"], data["gap"], data["margin"], data["tolerance"]
    fit_vertically(axes, [gaps - margin, gaps + margin, [-tolerance, tolerance]])
    axes.axhspan(-tolerance, tolerance, color=ALLOWED, linewidth=0, label="allowed", zorder=0)
    axes.fill_between(value, gaps - margin, gaps + margin, color=MEASURED, alpha=0.18, linewidth=0, label="DKW band")
    axes.plot(value, gaps, "o-" if len(value) < 30 else "-", color=MEASURED, linewidth=1.3, label="measured")
    axes.set(xlabel=data["name"], ylabel="CDF less the claimed one")
    return "The gap between the two distribution functions. Its largest size is the Kolmogorov distance."


def matrix(axes: Axes, data: Table) -> str:
    rows, columns = data["row"].astype(int), data["column"].astype(int)
    errors = np.zeros((rows.max() + 1,) * 2)
    errors[rows, columns] = errors[columns, rows] = data["error"]
    reach = max(float(np.nan_to_num(np.abs(errors), posinf=0).max()), data["tolerance"])
    axes.imshow(errors, cmap="PuOr_r", vmin=-reach, vmax=reach, interpolation="none", aspect="auto")
    if len(errors) <= 8:
        for (row, column), error in np.ndenumerate(errors):
            colour = "white" if abs(error) > 0.6 * reach else "black"
            axes.text(column, row, number(round(error, 3)), ha="center", va="center", color=colour, fontsize=8)
    ticks = range(0, len(errors), -(-len(errors) // 8))
    axes.set(xlabel="column", ylabel="row", xticks=ticks, yticks=ticks)
    axes.grid(False)
    return f"Each entry's error over its standard deviations: orange above, purple below, darkest at {reach:.3g}."


def lags(axes: Axes, data: Table) -> str:
    lag, low, high = data["lag"], data["stated"] - data["tolerance"], data["stated"] + data["tolerance"]
    fit_vertically(axes, [data["estimate"], data["lower"], data["upper"], low, high])
    band(axes, lag, low, high, "allowed")
    axes.plot(lag, data["stated"], "--", color=CLAIMED, linewidth=1.3, label="stated")
    whiskers(axes, lag, data["estimate"], data["lower"], data["upper"])
    axes.set(xlabel="lag", ylabel="autocovariance / stated variance")
    return "The autocovariance at each lag, averaged over independent chains."


def intervals(axes: Axes, data: Table) -> str:
    fit_vertically(axes, [data["lower"], data["upper"], data["truth"]])
    lower, upper = within_view(axes, data["lower"]), within_view(axes, data["upper"])
    place = np.linspace(0, 100, len(lower))
    missed = (lower > data["truth"]) | (upper < data["truth"])
    for chosen, colour, label in [(~missed, "#8fabd3", "covers"), (missed, "#b42318", "misses")]:
        axes.vlines(place[chosen], lower[chosen], upper[chosen], color=colour, linewidth=1.8, label=label)
    axes.axhline(data["truth"], color=CLAIMED, linestyle="--", linewidth=1.3, label="truth")
    axes.set(xlabel="percentile of |error| / width", ylabel="interval")
    return (
        "Zip plot: intervals at even ranks of all replicates. Misses should fill just the nominal share on the right."
    )


def values(axes: Axes, data: Table) -> str:
    axes.plot(data["place"], data["reference"], "--", color=CLAIMED, linewidth=1.3, label=data["second"])
    axes.plot(data["place"], data["value"], "o", color=MEASURED, label=data["first"])
    axes.set(xlabel=data["name"], ylabel="value")
    return "The values beside their references."


def history(axes: Axes, data: Table) -> str:
    run, labels = data["run"], json.loads(data["labels"])
    fit_vertically(axes, [data[name] for name in ("estimate", "lower", "upper", "at_least", "at_most")])
    lower, upper, least, most = (
        np.nan_to_num(data[name], nan=end * np.inf)
        for name, end in [("lower", -1), ("upper", 1), ("at_least", -1), ("at_most", 1)]
    )
    least, most = within_view(axes, least), within_view(axes, most)
    axes.bar(run, most - least, 1, least, color=ALLOWED, label="allowed", zorder=0)
    whiskers(axes, run, data["estimate"], lower, upper)
    ticks = range(0, len(labels), -(-len(labels) // 6))
    axes.set(xlim=(-0.5, len(labels) - 0.5), xlabel="commit")
    axes.set_xticks(ticks, [labels[tick] for tick in ticks])
    return ""


def forest(axes: Axes, data: Table) -> str:
    places = -np.arange(len(data["value"]))
    axes.set_position((0.4, 0.14, 0.57, 0.82))
    axes.hlines(places, data["value"] - 1.96 * data["se"], data["value"] + 1.96 * data["se"], color=MEASURED)
    axes.plot(data["value"], places, "o", color=MEASURED)
    axes.axvline(data["target"], color=CLAIMED, linestyle="--", linewidth=1.3)
    axes.set_yticks(places, [label[-34:] for label in json.loads(data["labels"])], fontsize=8)
    axes.set_ylim(places[-1] - 0.6, 0.6)
    return "Forest plot, with 95% Monte Carlo intervals. The dashed line is the target."


def series(axes: Axes, data: Table) -> str:
    axes.plot(data["x"], data["y"], color=MEASURED, linewidth=0.9, marker="o" if len(data["x"]) < 50 else "")
    if "band" in data:
        axes.axhspan(-data["band"], data["band"], color=_PALE, linewidth=0, zorder=0)
    axes.set(xlabel=data["x_name"], ylabel=data["y_name"])
    return str(data["caption"])


_PAINTERS: dict[str, Callable[[Axes, Table], str]] = {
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
        matrix,
        lags,
        intervals,
        values,
        history,
        forest,
        series,
    )
}

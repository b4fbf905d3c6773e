"""The data of the figures that show how a law is off."""

import numpy as np
import scipy
from scipy import special

from esseen.arguments import Floats
from esseen.stats.figure import Figure

_FIGURE_POINTS = 201
_BINS = 32
_FEWEST_EXPECTED = 8
_MOST_RANKED = 2**15


def gap_figure(points: Floats, gaps: Floats, margin: float, tolerance: float, name: str) -> Figure:
    """Thinned to a few hundred points, the largest gap among them."""
    shown = np.union1d(np.linspace(0, len(points) - 1, _FIGURE_POINTS).astype(int), [np.abs(gaps).argmax()])
    if len(points) > 10 * _FIGURE_POINTS:
        shown = shown[1:-1]  # The extremes of a heavy tail would squeeze the rest into a line.
    columns = {"value": points[shown], "gap": gaps[shown]}
    return Figure("gap", columns, {"margin": margin, "tolerance": tolerance, "name": name})


def shape_figure(expected: Floats, below: Floats, name: str, samples: int = 1) -> Figure:
    """The draws in each bin over those expected, on bins that are even in the normal score, so that tails show.

    `expected` is the claimed CDF at some cuts, from 0 to 1, and `below` counts the draws up to them. With 2 `samples`
    the claimed CDF is that of as many other draws.
    """
    total = below[-1]
    reach = -float(special.ndtri(min(2 * _FEWEST_EXPECTED / total, 0.2)))
    bins = int(np.clip(total ** (1 / 3), 4, _BINS))
    wanted = special.ndtr(np.linspace(-reach, reach, bins - 1))
    places = np.r_[0, np.abs(expected[:, None] - wanted).argmin(axis=0), len(expected) - 1]
    kept = [0]
    for place in places[1:-1]:
        if min(expected[place] - expected[kept[-1]], 1 - expected[place]) * total >= _FEWEST_EXPECTED / 2:
            kept.append(place)
    kept.append(places[-1])
    counts = np.diff(expected[kept]) * total
    scores = special.ndtri(expected[kept])
    scores[[0, -1]] = min(-reach, scores[1]) - 0.5, max(reach, scores[-2]) + 0.5
    noise = 3 * np.sqrt(samples * (1 - counts / total) / counts)
    columns = {"start": scores[:-1], "end": scores[1:], "ratio": np.diff(below[kept]) / counts, "noise": noise}
    return Figure("shape", columns, {"name": name})


def shape_beside(values: Floats, reference: Floats, name: str) -> Figure:
    ordered = np.sort(reference)
    places = np.square(np.sin(np.linspace(0, np.pi / 2, 1024))) * (len(ordered) - 1)
    cuts = np.r_[-np.inf, np.unique(ordered[places.astype(int)]), np.inf]
    expected, below = (each.searchsorted(cuts, "right").astype(float) for each in (ordered, np.sort(values)))
    return shape_figure(expected / len(ordered), below, name, samples=2)


def covariance_figure(first: Floats, second: Floats) -> Figure:
    """The covariances of the first less those of the second, with the values turned into ranks of both together."""
    first = first[:_MOST_RANKED]
    second = second[:_MOST_RANKED]
    ranks = scipy.stats.rankdata(np.concatenate([first, second]), axis=0)
    ranks /= np.maximum(ranks.std(axis=0), 1)
    errors = np.cov(ranks[: len(first)].T) - np.cov(ranks[len(first) :].T)
    rows, columns = np.triu_indices(len(errors))
    table = {"row": rows, "column": columns, "error": errors[rows, columns]}
    # The colours span at least what chance would give.
    return Figure("matrix", table, {"tolerance": 6 / min(len(first), len(second)) ** 0.5, "of": "ranks"})

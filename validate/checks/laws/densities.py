"""The CDF of a law that has only a log density, or only log probabilities."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.checks.laws.law import Function, Law
from esseen.errors import UsageError

# The rule is closed, so that a jump near the end of a panel shows. Squares of these distances do not overflow.
_NODES = np.linspace(0, 1, 7)
_POWERS = np.arange(1, 8)
_COEFFICIENTS = np.linalg.inv(np.vander(_NODES, increasing=True))
_DISTANCES = 2.0 ** np.r_[-500:-40, -40:40:0.125, 40:501]
_CLOSELY = 2.0 ** np.arange(-4, 24, 1 / 128)
_UNSEEN = 1e-6
_FEWEST_ULPS = 8
_MOST_PEAKS = 256
_ZOOMS = 16
_HALVINGS = 60
_MOST_PANELS = 2**18
_SAFETY = 10
_MOST_ERROR = 1e-4
_MOST_OUTCOMES = 2**20
_NOT_FINITE = (
    "The density does not integrate to a finite, positive number{}. Check the sign of logpdf, and give "
    "support=(low, high) if the formula holds only there."
)


@dataclass(frozen=True)
class _End:
    """The mass between the last panel and an end of the support, continued as the power that the last panels show."""

    place: float
    edge: float
    mass: float
    power: float
    error: float

    def beyond(self, x: Floats) -> Floats:
        nearness = (x - self.place) / (self.edge - self.place) if math.isfinite(self.place) else self.edge / x
        return np.asarray(self.mass * nearness.clip(0, 1) ** self.power)


@np.errstate(all="ignore")
def integrated(logpdf: Function, support: tuple[float, float], starts: Sequence[float], error: float) -> Law:
    """The law whose density is in proportion to exp(logpdf), and 0 where that is NaN. `error` is that of `logpdf`."""
    integral = _Integral(logpdf, support, starts, error)
    return Law(
        integral.cdf,
        support,
        integral.error,
        overlooked=integral.overlooked,
        excludes=integral.excludes,
        remark=integral.remark(),
    )


class _Integral:
    """Panels crowd about 0, `starts`, the ends of the support and every peak.

    Each is halved until that no longer changes its mass, and ten times the changes that are left count as the error.
    """

    def __init__(self, logpdf: Function, support: tuple[float, float], starts: Sequence[float], error: float) -> None:
        self._logpdf = logpdf
        self._support = support
        self._ends = _ends_of_density(self._log_density, support, *_scanned(self._log_density, support, starts)[1:])
        marks, edges, logs = _scanned(self._log_density, self._ends, starts)
        self._top = np.where(logs < np.inf, logs + np.log(np.gradient(edges)), -np.inf).max()
        self._lefts, self._masses, change = self._halved(edges, error)
        self._low, self._high = (
            _end(place, each, self._lefts, self._masses) for place, each in zip(self._ends, marks, strict=True)
        )
        self._rights = np.r_[self._lefts[1:], self._high.edge]
        self._below = self._low.mass + np.r_[0, np.cumsum(self._masses)]
        self._total = float(self._below[-1] + self._high.mass)
        self.error = error + _SAFETY * (change + self._low.error + self._high.error) / (self._total or math.nan)
        if not (self._total < math.inf and self.error < _MOST_ERROR):
            raise UsageError(_NOT_FINITE.format(", or not to four digits"))

    def _log_density(self, x: Floats) -> Floats:
        return np.nan_to_num(self._logpdf(x.ravel()), nan=-np.inf, posinf=np.inf, neginf=-np.inf).reshape(x.shape)

    def _mass(self, left: Floats, right: Floats, share: Floats | float = 1.0) -> Floats:
        """Of the first `share` of each panel, by the polynomial through its nodes."""
        heights = np.exp(self._log_density(left[:, None] + (right - left)[:, None] * _NODES) - self._top)
        weights = np.power.outer(share, _POWERS) / _POWERS @ _COEFFICIENTS
        return np.asarray((np.nan_to_num(heights, posinf=0) * weights).sum(axis=1) * (right - left))

    def _halved(self, edges: Floats, error: float) -> tuple[Floats, Floats, float]:
        """The left edges and the masses of the final panels, and the sum of their last changes."""
        panels = list[Floats]()
        left = edges[:-1]
        right = edges[1:]
        whole = self._mass(left, right)
        change = 0.0
        while len(whole):
            middle = left + (right - left) / 2
            first = self._mass(left, middle)
            second = self._mass(middle, right)
            changes = np.abs(first + second - whole)
            # Near a pole the nodes themselves are rounded, which no halving cures.
            ulps = (right - left) / np.spacing(np.maximum(np.abs(left), np.abs(right)))
            again = changes > error * (whole / 20 + 1e-5) + 16 * np.abs(first - second) / ulps
            again &= (ulps > _FEWEST_ULPS) & (len(panels) < 2 * _HALVINGS and len(left) < _MOST_PANELS)
            for start, end, part in [(left, middle, first), (middle, right, second)]:
                panels.append(np.array([start, part])[:, ~again & (start < end)])
            may_hide_a_pole = (ulps <= 4 * _FEWEST_ULPS) & (changes > whole / 1e3)
            change += float(np.where(may_hide_a_pole, first + second, changes)[~again].sum())
            left = np.r_[left[again], middle[again]]
            right = np.r_[middle[again], right[again]]
            whole = np.r_[first[again], second[again]]
        table = np.concatenate(panels, axis=1)
        lefts, masses = table[:, table[0].argsort()]
        return lefts, masses, change

    def _panels_of(self, x: Floats) -> tuple[Floats, NDArray[np.intp]]:
        """The nearest points that panels cover, and those panels."""
        within = x.clip(self._low.edge, self._high.edge)
        return within, self._lefts.searchsorted(within, "right") - 1

    @np.errstate(all="ignore")
    def cdf(self, x: Floats) -> Floats:
        within, panel = self._panels_of(x)
        left = self._lefts[panel]
        right = self._rights[panel]
        part = self._mass(left, right, (within - left) / (right - left)).clip(0, self._masses[panel])
        outside = np.where(x < within, self._low.beyond(x), self._total - self._high.beyond(x))
        return np.where(x == within, self._below[panel] + part, outside) / self._total

    @np.errstate(all="ignore")
    def overlooked(self, x: Floats) -> Floats:
        within, panel = self._panels_of(x)
        implied = np.exp(self._log_density(x) - self._top) * (self._rights - self._lefts)[panel]
        peaked = (x == within) & np.isfinite(implied) & (implied > 100 * self._masses[panel] + self.error * self._total)
        beyond = (x != x.clip(*self._ends)) & (self._support[0] < x) & (x < self._support[1]) & (implied > 0)
        return np.asarray(x[peaked | beyond])

    def excludes(self, x: Floats) -> NDArray[np.bool_]:
        turns = np.diff(self._masses > 0, prepend=False, append=False)
        suspect = np.r_[self._ends[0], self._lefts[1:], self._ends[1]][turns].searchsorted(x) % 2 == 0
        suspect[suspect] = self._log_density(x[suspect]) == -np.inf if suspect.any() else ()
        return np.asarray(suspect)

    def remark(self) -> str:
        first, last = self._below.searchsorted([_UNSEEN * self._total, (1 - _UNSEEN) * self._total]) - 1
        low = self._lefts.take(first, mode="clip")
        high = self._rights.take(last, mode="clip")
        remark = f"As far as it was found, nearly all of the density's mass lies from {low:.6g} to {high:.6g}."
        if 1e-4 < abs(log_total := self._top + math.log(self._total)) < 10:
            remark += f" It integrates to {math.exp(log_total):.6g}, and was scaled to 1."
        return remark


def _scanned(
    log_density: Function, ends: tuple[float, float], starts: Sequence[float]
) -> tuple[list[Floats], Floats, Floats]:
    """The `_marks` of both ends, the edges of the first panels, and the log density at those."""
    marks = [_marks(end, side, ends) for end, side in zip(ends, (1, -1), strict=True)]
    anchors = np.array([0, *starts, *filter(math.isfinite, ends)])[:, None]
    edges = np.unique(np.r_[(anchors + np.r_[-_DISTANCES, 0, _DISTANCES]).ravel(), -_CLOSELY, _CLOSELY, *marks])
    edges, logs = _with_peaks(log_density, edges[(marks[0][0] <= edges) & (edges <= marks[1][0])])
    if np.count_nonzero(logs == np.inf) > len(anchors) + _MOST_PEAKS or np.count_nonzero(np.isfinite(logs)) < 2:
        raise UsageError(_NOT_FINITE.format(""))
    return marks, edges, logs


def _ends_of_density(
    log_density: Function, support: tuple[float, float], edges: Floats, logs: Floats
) -> tuple[float, float]:
    """The support, narrowed to the last float at which the density stops. It may have a pole there."""
    ends = list(support)
    inside = np.flatnonzero(np.isfinite(logs))
    for side, last, beyond in [(0, inside[0], inside[0] - 1), (1, inside[-1], inside[-1] + 1)]:
        if 0 <= beyond < len(edges):
            good = edges[last]
            bad = edges[beyond]
            while bad and (middle := good / 2 + bad / 2) not in (good, bad):
                good, bad = (middle, bad) if np.isfinite(log_density(np.array([middle]))[0]) else (good, middle)
            ends[side] = float(bad)
    return ends[0], ends[1]


def _marks(end: float, inwards: int, support: tuple[float, float]) -> Floats:
    """The edges of the three last octaves toward an end, the outermost first."""
    if math.isinf(end):
        return np.asarray(-inwards * _DISTANCES[-1] / np.array([1, 2, 4, 8]))
    nearest = min(max(_DISTANCES[0], 2**24 * math.ulp(end)), (support[1] - support[0]) / 32)
    return np.asarray(end + inwards * nearest * np.array([1, 2, 4, 8]))


def _with_peaks(log_density: Function, edges: Floats) -> tuple[Floats, Floats]:
    """More edges about each local maximum, until its neighbours are nearly as high."""
    logs = log_density(edges)
    for _ in range(_ZOOMS):
        before = logs[:-2]
        here = logs[1:-1]
        after = logs[2:]
        peaks = np.flatnonzero((here >= np.maximum(before, after)) & (here - np.minimum(before, after) > 1))
        peaks = peaks[np.argsort(-here[peaks])[:_MOST_PEAKS]]
        if not len(more := np.setdiff1d(np.linspace(edges[peaks], edges[peaks + 2], 33), edges)):
            break
        order = (edges := np.r_[edges, more]).argsort()
        edges = edges[order]
        logs = np.r_[logs, log_density(more)][order]
    return edges, logs


def _end(place: float, marks: Floats, lefts: Floats, masses: Floats) -> _End:
    outer, inner, third = (
        masses[(min(pair) <= lefts) & (lefts < max(pair))].sum() for pair in itertools.pairwise(marks)
    )
    if outer <= 1e-14 * masses.sum():
        return _End(place, marks[0], 0.0, 1.0, 0.0)
    if not outer < 0.9999 * inner:
        raise UsageError(_NOT_FINITE.format(f": its mass grows without bound toward {place:g}"))
    # The error is how much this differs from continuing the two octaves before.
    mass = outer * outer / (inner - outer)
    return _End(place, marks[0], mass, math.log2(inner / outer), abs(inner * inner / (third - inner) - outer - mass))


def summed(log_mass: Function, support: tuple[float, float], lattice: float, start: float, error: float) -> Law:
    """The discrete law with these probabilities. An upper tail too long to sum counts as one outcome."""
    centre = np.clip(round(start - lattice) + lattice, *support)
    reach = 256
    before = 0.0
    while True:
        first = max(centre - reach, support[0])
        last = min(centre + reach, support[1])
        below = np.r_[0, np.cumsum(np.nan_to_num(np.exp(log_mass(np.arange(first, last + 0.5)))))]
        total = float(below[-1])
        settled = total - before < error / 100 and (abs(total - 1) < 10 * error or reach >= _MOST_OUTCOMES)
        complete = (first, last) == support or settled
        if complete or reach >= _MOST_OUTCOMES:
            break
        reach = 4 * reach
        before = total
    if (complete and abs(total - 1) > 0.01) or not 0 < total < 1.01 or not (complete or first == support[0]):
        raise UsageError(
            f"The law's probabilities from {first:.15g} to {last:.15g} sum to {total:.6g}, not to 1. Check its "
            "parameters, give them in double precision, or give its CDF."
        )
    below = below / total if complete else np.r_[below, 1]

    def cdf(x: Floats) -> Floats:
        return np.asarray(below[(np.floor(x - first) + 1).clip(0, len(below) - 1).astype(int)])

    if complete:
        return Law(cdf, support, error, lattice, log_mass)
    remark = f"The law has no CDF of its own, so all outcomes above {last:,.0f} count as one."
    return Law(cdf, support, error, lattice, log_mass, lambda x: np.minimum(x, last + 1), remark=remark)

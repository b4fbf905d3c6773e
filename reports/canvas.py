"""Axes and marks, written straight to SVG: a matplotlib figure takes about 60 ms, and a report has hundreds.

Marks stretch with the page while text, dots and strokes keep their size, so a figure stays legible on a phone.
"""

import base64
import io
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike, NDArray

from esseen.reports.formats import number
from esseen.reports.ticks import by_decade, even

Floats = NDArray[np.float64]

# claim.css has the colours, for a light and a dark theme.
MEASURED, CLAIMED, ALLOWED, NOISE = "var(--measured)", "var(--claimed)", "var(--allowed)", "var(--noise)"
WARNING = "var(--warning)"
DASHED, DOTTED = "6 3", "1.5 3"

_SIDE = 10_000
"""Marks lie on a square of this side, which is fine enough for whole numbers."""
_CHARACTERS_ACROSS, _OVERHANG = 36, 4
"""How much text fits under a figure on a phone, and beyond its right end."""
_LARGEST = 1e300
"""Beyond this, the length of an axis could overflow."""


@dataclass(frozen=True)
class Axis:
    label: str
    start: float
    end: float
    ticks: Mapping[float, str]
    log: bool = False

    def share(self, values: ArrayLike) -> Floats:
        """From 0 at the start to 1 at the end. On a logarithmic axis, zero lies infinitely far before the start."""
        scaled = np.concatenate([[self.start, self.end], np.ravel(np.asarray(values, dtype=float))])
        if self.log:
            scaled = np.log(np.maximum(scaled, 0))
        shares: Floats = (scaled[2:] - scaled[0]) / (scaled[1] - scaled[0])
        return shares


def linear(label: str, *values: ArrayLike, margin: float = 0.05, start: float | None = None) -> Axis:
    """An axis just long enough for the finite values."""
    shown = _pooled(values)
    low, high = (shown.min(), shown.max()) if shown.size else (0.0, 1.0)
    room = max(margin * (high - low), 1e-12 * abs(high), 1 / _LARGEST) if high > low else 0.1 * abs(high) or 1.0
    low, high = low - room if start is None else start, high + room
    return Axis(label, low, high, _named(even(low, high), low, high))


def logarithmic(label: str, *values: ArrayLike, ticks: ArrayLike | None = None) -> Axis:
    """An axis just long enough for the positive, finite values."""
    pooled = _pooled(values)
    shown = pooled[pooled > 1 / _LARGEST]
    low, high = (shown.min(), shown.max()) if shown.size else (0.1, 1.0)
    room = min(max(high**0.06 / low**0.06, 1.1), 1e3)
    low, high = low / room, high * room
    return Axis(label, low, high, _named(by_decade(low, high) if ticks is None else ticks, low, high), log=True)


def _pooled(values: Iterable[ArrayLike]) -> Floats:
    pooled = np.concatenate([np.ravel(np.asarray(part, dtype=float)) for part in values])
    return np.extract(np.abs(pooled) < _LARGEST, pooled)


def _named(ticks: ArrayLike, low: float, high: float) -> dict[float, str]:
    shown = [tick for tick in np.unique(np.asarray(ticks, dtype=float)).tolist() if low <= tick <= high]
    digits = next((n for n in range(7, 16) if len({number(tick, n) for tick in shown}) == len(shown)), 16)
    return {tick: number(tick, digits) for tick in shown}


def uncrowded(axis: Axis) -> Mapping[float, str]:
    """Every k-th tick of a horizontal axis, for the least k at which no two labels touch. None leaves the page."""
    placed = zip(axis.ticks.items(), axis.share(list(axis.ticks)) * _CHARACTERS_ACROSS, strict=True)
    ticks = [(tick, at) for tick, at in placed if at + len(tick[1]) / 2 <= _CHARACTERS_ACROSS + _OVERHANG]
    for stride in itertools.count(1):
        pairs = itertools.pairwise(ticks[::stride])
        if all(right - left >= (len(a) + len(b)) / 2 + 1 for ((_, a), left), ((_, b), right) in pairs):
            break
    return dict(tick for tick, _ in ticks[::stride])


class Plot:
    """Marks cover those drawn before them. A mark with a label gets an entry in the key."""

    def __init__(self, x: Axis, y: Axis, caption: str, height: int | None = None) -> None:
        self.x, self.y, self.caption, self._height = x, y, caption, height
        self._stretched: list[str] = []
        self._unstretched: list[str] = []
        self._key: dict[str, str] = {}

    def line(
        self, x: ArrayLike, y: ArrayLike, colour: str = MEASURED, label: str = "", dashes: str = "", width: float = 1.6
    ) -> None:
        """Broken where a value is missing."""
        pen = _pen(colour, width, dashes)
        self._stretched.append(_path("".join(f"M{_joined(run)}" for run in _runs(self._points(x, y))), pen))
        self._explain(label, _path("M0 5H20", pen))

    def segments(
        self, start: tuple[ArrayLike, ArrayLike], end: tuple[ArrayLike, ArrayLike], colour: str, label: str = ""
    ) -> None:
        """Upright or level ones. Their open ends run to the edge."""
        ends = np.hstack([self._points(*start, reach=0), self._points(*end, reach=0)])
        # With square ends, a segment of no length still shows.
        pen = f'{_pen(colour, 2)} stroke-linecap="square"'
        self._stretched.append(_path("".join(f"M{_joined(row)}" for row in ends[~np.isnan(ends).any(axis=1)]), pen))
        self._explain(label, _path("M0 5H20", pen))

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str = MEASURED, label: str = "", radius: float = 3.5) -> None:
        points = self._points(x, y) * 100 / _SIDE
        inside = points[((points >= 0) & (points <= 100)).all(axis=1)].tolist()
        circles = "".join(f'<circle cx="{across:.1f}%" cy="{down:.1f}%" r="{radius}"/>' for across, down in inside)
        self._unstretched.append(f'<g fill="{colour}">{circles}</g>')
        self._explain(label, f'<circle cx="10" cy="5" r="{radius}" fill="{colour}"/>')

    def whiskers(self, x: Floats, y: ArrayLike, lower: Floats, upper: Floats) -> None:
        bounded = np.isfinite(lower) | np.isfinite(upper)
        self.segments((x[bounded], lower[bounded]), (x[bounded], upper[bounded]), MEASURED)
        self.dots(x, y, label="measured")

    def band(self, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, label: str = "", colour: str = ALLOWED) -> None:
        """Open ends run to the edge."""
        edges = np.hstack([self._points(x, lower, reach=0), self._points(x, upper, reach=0)])
        outline = "".join(f"M{_joined(run[:, :2])} {_joined(run[::-1, 2:])}Z" for run in _runs(edges))
        self._stretched.append(_path(outline, f'fill="{colour}"'))
        self._explain(label, _path("M0 0H20V10H0Z", f'fill="{colour}"'))

    def cells(self, values: Floats, reach: float) -> None:
        """Fills the plot with a matrix, from purple at -reach to orange at reach. As a PNG, since it may be large."""
        from matplotlib.image import imsave  # It is slow to import, and few reports need it.

        png = io.BytesIO()
        imsave(png, values, -reach, reach, "PuOr_r", format="png", origin="upper", metadata={"Software": None})  # type: ignore[dict-item]
        address = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        self._stretched.append(f'<image width="{_SIDE}" height="{_SIDE}" preserveAspectRatio="none" href="{address}"/>')

    def text(self, x: float, y: float, text: str, colour: str = "currentColor") -> None:
        across, down = self._points(x, y)[0] * 100 / _SIDE
        place = f'x="{across:.1f}%" y="{down:.1f}%" dy=".35em" text-anchor="middle"'
        self._unstretched.append(f'<text {place} fill="{colour}">{escape(text)}</text>')

    def markup(self) -> Markup:
        x_ticks = uncrowded(self.x)
        columns = list(zip(self.x.share(list(x_ticks)).tolist(), x_ticks.values(), strict=True))
        rows = list(zip((1 - self.y.share(list(self.y.ticks))).tolist(), self.y.ticks.values(), strict=True))
        grid = "".join(f"M{at * _SIDE:.0f} 0V{_SIDE}" for at, _ in columns)
        grid += "".join(f"M0 {at * _SIDE:.0f}H{_SIDE}" for at, _ in rows)
        below = "".join(f'<text x="{at:.1%}" y="100%" dy="1.3em">{escape(name)}</text>' for at, name in columns)
        beside = "".join(f'<text x="-5" y="{at:.1%}" dy=".35em">{escape(name)}</text>' for at, name in rows)
        key = "".join(
            f'<span><svg width="20" height="10" aria-hidden="true">{sample}</svg> {escape(label)}</span>'
            for label, sample in self._key.items()
        )
        indent = max([2, *(len(name) for _, name in rows)]) + 1
        height = f' style="height:{self._height}px"' if self._height else ""
        return Markup(
            f'<div class="plot"><div>{escape(self.y.label)}</div><div class="axes" style="margin-left:{indent}ch">'
            f'<svg role="img" aria-label="{escape(self.caption or self.y.label or self.x.label)}"{height}>'
            f'<svg viewBox="0 0 {_SIDE} {_SIDE}" preserveAspectRatio="none">'
            f"{_path(grid, _pen('var(--grid)', 1))}{''.join(self._stretched)}"
            f"{_path(f'M0 0V{_SIDE}H{_SIDE}', _pen(NOISE, 1.5))}</svg>{''.join(self._unstretched)}"
            f'<g class="ticks"><g text-anchor="middle">{below}</g><g text-anchor="end">{beside}</g></g></svg>'
            f'{escape(self.x.label)}</div><div class="key">{key}</div></div>'
        )

    def _points(self, x: ArrayLike, y: ArrayLike, reach: float = 100) -> Floats:
        """A row for each point, kept within `reach` sides of the square."""
        shares = np.column_stack(np.broadcast_arrays(self.x.share(x), 1 - self.y.share(y)))
        return np.asarray(np.clip(shares, -reach, 1 + reach) * _SIDE)

    def _explain(self, label: str, sample: str) -> None:
        if label:
            self._key[label] = self._key.get(label, "") + sample


def _pen(colour: str, width: float, dashes: str = "") -> str:
    return f'fill="none" stroke="{colour}" stroke-width="{width}"' + f' stroke-dasharray="{dashes}"' * bool(dashes)


def _path(outline: str, paint: str) -> str:
    return f'<path d="{outline}" {paint}/>' if outline else ""


def _runs(rows: Floats) -> list[Floats]:
    """The stretches of rows in which nothing is missing."""
    changes = np.flatnonzero(np.diff(np.concatenate([[False], ~np.isnan(rows).any(axis=1), [False]])))
    return [rows[first:last] for first, last in changes.reshape(-1, 2)]


def _joined(coordinates: Floats) -> str:
    return " ".join(map(str, np.rint(coordinates).astype(int).ravel().tolist()))

"""Short polynomials for the elementary functions, by Chebyshev economisation of their Taylor series.

Of all polynomials with a given leading term, the Chebyshev polynomial of an interval is the smallest there. Subtracting
it lowers the degree of a series at the least cost. Doing so again and again, from a series that is exact to far below
rounding, leaves nearly the minimax polynomial. The arithmetic is rational, so every machine gets the same coefficients.
"""

import math
from collections.abc import Callable
from fractions import Fraction

_TAYLOR_TERMS = 16


def economised(taylor: Callable[[int], Fraction], low: float, high: float, terms: int) -> tuple[float, ...]:
    """So many coefficients, from the constant up, for the sum of taylor(n) x^n on [low, high]."""
    series = [taylor(n) for n in range(_TAYLOR_TERMS)]
    for chebyshev in reversed(_chebyshev(Fraction(str(low)), Fraction(str(high)))[terms:]):
        share = series.pop() / chebyshev[-1]
        series = [own - share * other for own, other in zip(series, chebyshev, strict=False)]
    return tuple(map(float, series))


def _chebyshev(low: Fraction, high: Fraction) -> list[list[Fraction]]:
    """The coefficients in x of T_0(u), T_1(u)..., where u runs from -1 to 1 as x runs from low to high."""
    offset, slope = (low + high) / (low - high), 2 / (high - low)
    rows, zero = [[Fraction(1)], [offset, slope]], [Fraction(0)]
    while len(rows) < _TAYLOR_TERMS:
        shifted = zip(rows[-1] + zero, zero + rows[-1], rows[-2] + 2 * zero, strict=True)
        rows.append([2 * (offset * same + slope * lower) - earlier for same, lower, earlier in shifted])
    return rows


def sine_term(n: int) -> Fraction:
    """sin(x) / x, in powers of x^2."""
    return Fraction((-1) ** n, math.factorial(2 * n + 1))


def cosine_term(n: int) -> Fraction:
    """cos(x), in powers of x^2."""
    return Fraction((-1) ** n, math.factorial(2 * n))


def atanh_term(n: int) -> Fraction:
    """atanh(x) / x, in powers of x^2."""
    return Fraction(1, 2 * n + 1)

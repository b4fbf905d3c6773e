"""Whether a few extreme values carry the mean of f, so that a normal interval for it would not hold."""

import math

import numpy as np
import sympy

from esseen.kernels.ergodic.mixing import TooShort
from esseen.kernels.errors import InputError
from esseen.kernels.formula import Expression
from esseen.kernels.lanes import Floats

# Cochran's rule for a normal interval asks for 25. The trial needs more, since a sample understates a heavy tail.
_LEAST_IN_THE_RUN, _LEAST_IN_THE_TRIAL = 25, 100
# The longest run that is made unasked covers 16 times as long as the first, which would not raise this count to 100.
_HOPELESS = 6
_ROUNDING = 1e-12


def require_light_tails(stretches: Floats, paths: int, n: int) -> None:
    """Refuse unless 100 stretches of the trial paths carry the variance of f, and 25 would in a run of so many paths.

    `stretches` has the means of f over the stretches of each trial path, in a row. More paths than the trial has earn
    nothing, since under an infinite variance they would not raise the count.
    """
    count = carriers(stretches)
    if count < _LEAST_IN_THE_TRIAL:
        raise (InputError if count < _HOPELESS else TooShort)(
            f"The mean of f rests on a few extreme values: in trial paths of {n:,} steps, its variance is carried by "
            f"{int(count)} of {stretches.size:,} stretches, where an interval needs {_LEAST_IN_THE_TRIAL}. If f marks "
            "a rare event, raise n, or in one dimension use InvariantLaw(model).mean(f). If f has heavy tails, its "
            "variance or even its mean may be infinite, and then no n helps."
        )
    needed = math.ceil(_LEAST_IN_THE_RUN * len(stretches) / count)
    if paths < needed:
        raise TooShort(
            f"In {paths} paths of {n:,} steps, the mean of f rests on a few extreme values. Give paths={needed} or "
            "more, or raise n."
        )


def carriers(stretches: Floats) -> float:
    """Count the stretches that carry the variance, as (sum d^2)^3 / (sum |d|^3)^2 over their deviations d.

    That is k if k deviations are equal and the rest are 0. Its inverse root is Lyapunov's ratio, by which the
    Berry-Esseen theorem bounds the distance of a sum from normal. Differences that rounding can make are none.
    """
    deviations = np.abs(stretches - stretches.mean(axis=0))
    if deviations.max() <= _ROUNDING * np.abs(stretches).max():
        return 0.0
    scaled = deviations / deviations.max()
    return float((scaled**2).sum() ** 3 / (scaled**3).sum() ** 2)


def value_range(f: Expression) -> tuple[float, float]:
    """Limits on f that its formula proves, such as 0 and 1 for the indicator of an event."""
    bounds = f.xreplace(dict.fromkeys(f.atoms(sympy.Heaviside), sympy.AccumBounds(0, 1)))
    if isinstance(bounds, sympy.AccumBounds) and not bounds.free_symbols:
        return float(bounds.min), float(bounds.max)
    return (0.0 if f.is_nonnegative else -math.inf), math.inf

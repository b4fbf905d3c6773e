"""Words for what may explain a refutation: draws that look rounded, or that are tied. No verdict rests on them."""

import numpy as np

from esseen.arguments import Floats
from esseen.stats.precision import DOUBLE, OVERFLOW, Precision, StatedPrecision

_MOST_READ = 4096
# The last grid of each family holds all the values of the others.
_FAMILIES = (("bfloat16", "float16", "float32"), tuple(f"%.{digits}g" for digits in range(2, 13)))
# A double shows whether it is a multiple of a step only up to so many steps.
_MOST_STEPS = 1e11
_FEWEST_TELLING = 8


def rounding_hint(values: Floats, precision: Precision) -> str:
    """Names `precision=` if the values lie on a grid that is coarser than their precision."""
    values = values[:: len(values) // _MOST_READ + 1]
    values = values[(values != 0) & (np.abs(values) < OVERFLOW)]
    if not values.size:
        return ""
    step = _decimal_step(values)
    guesses: list[StatedPrecision] = [step] if step else []
    for family in _FAMILIES:
        if _lie_on(values, family[-1]):
            guesses += [name for name in family if _lie_on(values, name)]
    if not guesses:
        return ""
    coarseness = [np.log2(Precision.of("float64", guess).unit(values)).mean() for guess in guesses]
    if max(coarseness) <= np.log2(precision.unit(values)).mean() + 0.5:
        return ""
    return (
        f"The draws lie on a grid, and were read at the precision of {precision.name}. If they were rounded or "
        f"printed on purpose, give their study precision={guesses[int(np.argmax(coarseness))]!r}."
    )


def _decimal_step(values: Floats) -> float:
    """The largest decimal number of which all are multiples, or 0."""
    for decimals in range(20):
        steps = values[np.abs(values) < _MOST_STEPS / 10.0**decimals] * 10.0**decimals
        if len(steps) < _FEWEST_TELLING:
            break
        whole = np.rint(steps)
        is_on_the_grid = np.abs(steps - whole).max() <= DOUBLE.slack_of_a_sum(np.abs(steps).max())
        if is_on_the_grid and np.count_nonzero(whole) >= _FEWEST_TELLING:
            return float(np.gcd.reduce(whole.astype(np.int64)) / 10.0**decimals)
    return 0.0


def _lie_on(values: Floats, name: str) -> bool:
    precision = Precision.of("float64", name)
    unit = precision.unit(values)
    errors = np.abs(np.rint(values / unit) * unit - values)
    return bool((errors <= 2 * DOUBLE.slack(values)).all() and np.abs(values).max() <= precision.largest)


def ties(values: Floats) -> str:
    """How many of the values differ, and which comes up most."""
    distinct, counts = np.unique(values, return_counts=True)
    commonest = f"{distinct[counts.argmax()] + 0.0:.10g}"
    if len(distinct) == 1:
        return f"all draws are {commonest}"
    return f"only {len(distinct):,} of {len(values):,} draws are distinct, and {counts.max():,} are exactly {commonest}"

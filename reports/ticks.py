"""Round numbers for an axis. Matplotlib has these too, but takes longer to import than a small report to write."""

import math

_MOST_STEPS = 5
_MOST_DECADES = 6


def even(low: float, high: float) -> list[float]:
    """The multiples of a round step that cover the range."""
    least = (high - low) / _MOST_STEPS
    if not 0 < least < math.inf:
        return [low]
    unit = 10.0 ** math.floor(math.log10(least))
    step = next((each * unit for each in (1, 2, 2.5, 5) if each * unit >= least), 10 * unit)
    return [count * step for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def by_decade(low: float, high: float) -> list[float]:
    """For a logarithmic axis: powers of ten, and more between them where those are few."""
    first, last = math.log10(low), math.log10(high)
    if last - first < 0.9:
        return even(low, high)
    multiples = (1, 2, 5) if last - first < 2.3 else (1,)
    stride = math.ceil((last - first) / _MOST_DECADES)
    powers = [power for power in range(math.floor(first), math.ceil(last) + 1) if not power % stride]
    return [float(f"{multiple}e{power}") for power in powers for multiple in multiples]
